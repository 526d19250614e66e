"""Continuous mode: one warm engine that updates tables as their data arrives. `loop.py` is the way in."""
