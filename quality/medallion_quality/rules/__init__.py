"""Rules: their types, and how rows and tables are validated against them."""
