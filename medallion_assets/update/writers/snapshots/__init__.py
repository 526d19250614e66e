"""Which snapshots a keyed table has, and which of them are known to be whole."""
