"""Landed files as a source: listing them, telling the new ones from those already loaded, and loading them."""
