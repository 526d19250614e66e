"""What a query does to rows: where each row came from, whether the query is incremental, and its grouping keys."""
