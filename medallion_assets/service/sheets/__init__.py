"""Sheets: held rows as an .xlsx or .csv file in which a person fixes or dismisses them.

The command line and the web page share all of this, and none of it needs an engine. `export.py` makes a sheet, and
`returned.py` works out what a sheet that has come back asks for. `columns.py` describes the format.
"""
