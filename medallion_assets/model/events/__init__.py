"""How a query names an event log."""
