"""Data quality on Spark DataFrames: rules, contracts, type conversion, profiling and change data capture.

Nothing here knows about Dagster or storage.
"""
