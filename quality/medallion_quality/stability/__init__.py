"""Profiles of deliveries, and the anomalies that comparing a profile with earlier ones shows."""
