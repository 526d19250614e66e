"""Recomputing only the groups of a table that a change of its input has touched."""
