"""Working out from a column's values which type and settings would convert them."""
