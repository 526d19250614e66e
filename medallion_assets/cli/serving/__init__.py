"""Keeping the server of `medallion dev` running, and up to date with the code."""
