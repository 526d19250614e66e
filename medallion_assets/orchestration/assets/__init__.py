"""Tables as Dagster assets, their rules as asset checks, and how they relate to the user's own assets."""
