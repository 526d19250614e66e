"""Keeping the lake's record of sensitive columns up to date while tables are updated."""
