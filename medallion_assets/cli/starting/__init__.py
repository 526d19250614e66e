"""`medallion init`: starting a project from a sample file."""
