"""What is known about the Databricks bundle that some tables were loaded from."""
