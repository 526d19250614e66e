"""Sources: the places from which bronze tables get their rows."""
