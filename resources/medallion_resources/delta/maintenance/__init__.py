"""Looking after a Delta table: compacting its files, and deleting its old versions."""
