"""Landed files: finding the new ones, and reading them as text."""
