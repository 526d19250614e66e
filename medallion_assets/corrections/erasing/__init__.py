"""Erasing rows from the whole lake, and finding out whether that is finished."""
