"""The parts of a table's status that are read from its stored rows: examples, and the files behind its held rows."""
