"""What the lake records about each table beside its rows: state, quarantine, corrections and rule history."""
