"""Which source row an output row came from, and what a query's plan does to rows."""
