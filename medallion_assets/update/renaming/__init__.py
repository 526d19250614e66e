"""Bringing the state of a table up to date after the table, or one of its inputs, has got another name."""
