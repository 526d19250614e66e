"""Reading SQL text, as tokens and as a syntax tree."""
