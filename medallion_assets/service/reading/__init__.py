"""Reading the lake with no pipeline file: what `ma.read_table` and `medallion sql` share."""
