"""Spark, the Delta lake and landing files. Nothing here knows about rules."""
