"""A Lakeflow project as its files describe it: its bundle, its source files, and what those declare."""
