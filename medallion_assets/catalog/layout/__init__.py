"""The layout of what we store: the fields of a table's state, and the columns that we add to tables."""
