"""Fixing quarantined rows, and undoing fixes."""
