"""Previewing, confirming, performing and undoing what a steward decides on a page. Start at `desk.py`."""
