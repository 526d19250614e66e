"""Which input columns each column of a query is made from, by the engine's plan."""
