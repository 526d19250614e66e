"""Alterations: renaming and widening the columns of a stored table, in a commit of their own before its update."""
