"""`medallion dev`: a pipeline in Dagster's UI, with its sensors and schedules running."""
