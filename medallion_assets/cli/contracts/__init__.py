"""The commands that share a table's contract with those who supply its data."""
