"""Loading a source into a bronze table."""
