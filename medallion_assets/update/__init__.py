"""The update pipeline of silver and gold tables: read, transform, validate, write, commit. Start at `pipeline.py`."""
