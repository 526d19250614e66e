"""Converting text to typed values, in Spark SQL that gives NULL wherever it would have to guess."""
