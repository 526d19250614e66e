"""How each kind of table is kept."""
