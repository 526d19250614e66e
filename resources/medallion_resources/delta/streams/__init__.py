"""Reading a table commit by commit: its change data feed, or its new rows without the commits that change rows."""
