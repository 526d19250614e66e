"""Deciding from the Delta logs alone what a table has to read."""
