"""Change data: deriving each key's latest row or history from changes, and the changes from full snapshots."""
