"""What those who deliver files need: a guide to the file, and a way to try one against the rules."""
