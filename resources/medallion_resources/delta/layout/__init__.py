"""How a lake is laid out: its record, the names of its tables, and the folders that they are in."""
