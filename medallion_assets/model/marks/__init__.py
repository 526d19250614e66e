"""Marks on sensitive columns: those that are declared, and the set of columns that count as sensitive."""
