"""Bringing one table up to date. Python and SQL tables, runs and recoveries all go through here."""
