"""A bundle's jobs as Dagster jobs, with their schedules, their triggers and their mail."""
