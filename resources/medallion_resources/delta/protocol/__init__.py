"""The parts of a Delta table as they are stored: data files, log entries, table features and our own manifests."""
