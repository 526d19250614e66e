"""Reading the jobs of a bundle: their tasks, schedules and other triggers."""
