"""Delta tables: the engine reads and writes their Parquet files, and delta-rs commits them."""
