"""Running a table's flows: from its inputs, through views and queries, to rows that are ready to validate."""
