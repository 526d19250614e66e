"""What a query does to rows: where each row came from, whether the query is incremental, and its grouping keys.

`operations` and `joins` alone decide whether a step of a query can be run on new rows only. SQL text, DataFrame methods
and the engines' plans are each translated into their terms.

What the engines' printed plans look like is known to `plan_tree` (the steps) and `plan_columns` (their columns).
"""
