"""Loading a source into a bronze table.

`source.py` is the interface of a source, and `bronze.py` is the step that commits what any source has read. The modules
named `file_*` and `short_files.py` are the source for landed files. `records.py` has helpers for writing another one.
"""
