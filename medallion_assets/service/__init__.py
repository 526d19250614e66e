"""The service layer: every operation on a pipeline, for the command line and for Dagster to call.

Nothing here prints, or imports Dagster. A caller starts from a `Project` (project.py), which knows the pipeline and
where its lake is, and gives the project's `Run` to a `Runner` (runner.py), which updates tables in order.
"""
