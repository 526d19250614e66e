"""The stored profiles of a table's deliveries."""
