"""The command `python -m medallion_resources.make_class_archive`, which makes Spark start faster."""
