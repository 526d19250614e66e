"""Kafka as the source of a bronze table. `reader.py` decides what to load, and `staging.py` writes the rows."""
