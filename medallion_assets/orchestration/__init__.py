"""Tables as Dagster assets, and the jobs, sensors and alerts around them."""
