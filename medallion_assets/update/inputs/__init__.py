"""Reading a table's inputs, with the fixes and dismissals that apply to their rows."""
