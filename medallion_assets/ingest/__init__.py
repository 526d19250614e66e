"""Loading a source into a bronze table.

`bronze.py` is the step that commits what any source has read, and `readers.py` finds the reader of a table's source.
`sources/` has the interface that every source implements, and `files/` is the source for landed files.
"""
