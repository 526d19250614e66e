"""Lakeflow's Python.

A project's files run twice. To find its tables and what they read, they run with no engine: a DataFrame is a
`SymbolicDataFrame`, and a Column is Spark Connect's, which needs no session. They run again, with the engine, when a
table has rows to work on.
"""
