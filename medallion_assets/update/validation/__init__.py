"""Validating rows against their table's rules, and counting the results."""
