"""The output of single commands, as text and as JSON."""
