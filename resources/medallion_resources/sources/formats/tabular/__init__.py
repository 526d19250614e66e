"""The readers of CSV files and spreadsheets, which have to find the header among a file's rows."""
