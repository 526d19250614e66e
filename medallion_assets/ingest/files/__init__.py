"""The source for landed files: which files are new, loading them, and the ledger of those that were loaded."""
