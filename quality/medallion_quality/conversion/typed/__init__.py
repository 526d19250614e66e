"""Converting values that a query has already given a type."""
