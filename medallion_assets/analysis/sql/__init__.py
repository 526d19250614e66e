"""Reading SQL text. The front ends ask their questions about a query here, and do not use sqlglot themselves.

A query is never printed from its syntax tree. The tree only says where its parts are, and changes are made in the
user's own text, so that the engine gets what the user wrote.
"""
