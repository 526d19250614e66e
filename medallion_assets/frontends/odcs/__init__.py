"""Contracts as documents in the Open Data Contract Standard (ODCS): writing ours, and reading anyone's."""
