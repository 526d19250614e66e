"""Converting text as Spark's own file readers do, for the reads of files in a Lakeflow project.

A contract refuses every value that it would have to guess at. A Lakeflow project gets Databricks' rows instead, so here
`1.239` is the DECIMAL(5,2) 1.24, and `yes` is no boolean. Start with columns.py.
"""
