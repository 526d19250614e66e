"""Spark SQL that reads text as a value, a module for each family of types."""
