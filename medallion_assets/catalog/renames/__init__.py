"""Renaming stored tables, and refusing what would lose a table that was renamed."""
