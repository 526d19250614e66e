"""A pipeline's event log, as Databricks has one. It is derived from the lake's history each time that it is read."""
