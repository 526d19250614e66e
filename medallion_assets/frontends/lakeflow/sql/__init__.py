"""Lakeflow's SQL: reading its statements, and running its queries."""
