"""Reading a table for a person: its rows without an engine, and the commits in its log."""
