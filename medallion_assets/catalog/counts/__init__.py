"""Counting the rows that are stored now, without an engine: those in quarantine, and those that broke a warning."""
