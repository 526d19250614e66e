"""Expectations, contracts, conversion and judging. Nothing here knows about Dagster or storage."""
