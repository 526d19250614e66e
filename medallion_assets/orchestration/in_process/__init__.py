"""Starting a Dagster run in this process and waiting for it, as the command line does."""
