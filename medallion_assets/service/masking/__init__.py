"""Keeping the values of sensitive columns out of what the service hands to a screen, a log or a file."""
