"""The quality report: one HTML page that works offline."""
