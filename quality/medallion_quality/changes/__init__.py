"""Change data capture: deriving each key's latest row or history from changes, and changes from full snapshots."""
