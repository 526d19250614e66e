"""`medallion check`, and the committed columns with which it works where there is no data."""
