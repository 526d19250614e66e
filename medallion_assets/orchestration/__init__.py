"""The Dagster layer on top of `service/`: tables as assets, and the jobs, sensors and alerts around them.

`definitions.py` puts the parts together. Each folder imports only from those that are listed before it:
`runtime/`, `assets/`, `jobs/`, `automation/`, `alerts/` and `in_process/`.
"""
