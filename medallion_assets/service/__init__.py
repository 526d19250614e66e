"""The operations that the command line and Dagster call. Nothing here depends on Dagster."""
