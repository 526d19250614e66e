"""The parts of the snapshot writer: which snapshots a table has, which are complete, and what changes between them."""
