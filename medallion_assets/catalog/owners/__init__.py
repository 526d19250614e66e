"""Which pipeline keeps each table of a lake."""
