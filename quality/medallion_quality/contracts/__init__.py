"""Contracts: a table's declared columns, with their types and rules."""
