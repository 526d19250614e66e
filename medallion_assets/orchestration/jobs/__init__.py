"""The Dagster jobs: those that update tables, the one for maintenance, and one with a form for each recovery."""
