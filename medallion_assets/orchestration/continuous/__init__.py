"""Continuous mode in Dagster: a run that does not end, and the sensor that keeps one such run alive."""
