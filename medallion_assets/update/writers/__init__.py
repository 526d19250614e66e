"""Writers, which decide how a table stores its valid rows: append, replace, merge or snapshot."""
