"""Converting text to typed values, in Spark SQL that gives NULL wherever it would have to guess.

The functions here build SQL as strings. A parameter such as `text` is itself SQL, like the name of a column, and a
docstring that starts with "SQL:" describes the value of the expression that is returned. Start with columns.py.
"""
