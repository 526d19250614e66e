"""Browsing quarantines and the history of decisions, without an engine. Start at `browser.py`."""
