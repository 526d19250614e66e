"""Readers of the formats whose values have types: Parquet, ORC and Avro."""
