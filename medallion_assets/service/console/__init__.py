"""`medallion sql`: running SQL statements on a lake, outside any pipeline."""
