"""The comparison of Sail with Spark: sample rows, the expressions to evaluate on them, and each engine's answers."""
