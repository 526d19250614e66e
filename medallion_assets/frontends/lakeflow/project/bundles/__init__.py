"""Reading a Databricks bundle as the Databricks CLI does. `reading.py` has the steps in order."""
