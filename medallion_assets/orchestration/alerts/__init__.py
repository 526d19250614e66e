"""Alerts: finding what needs attention in finished runs, and delivering messages about it."""
