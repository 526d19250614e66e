"""Readers that split text files into the records that Spark's reader gives, for sources that have `SparkRules`."""
