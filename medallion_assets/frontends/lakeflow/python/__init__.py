"""Loads and runs the Python files of a Lakeflow project.

The files run twice. The first run has no engine, and only finds the tables and what each of them reads. In that run a
DataFrame is a `SymbolicDataFrame`, which records its steps and has no rows, and a Column is Spark Connect's, which
needs no session. The second run has the engine, and happens when a table has rows to work on.

Start with program.py, which runs the files. describing.py turns the first run into declarations, and query.py calls a
table's function in the second.
"""
