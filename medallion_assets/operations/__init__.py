"""What is done to a lake beside refreshing it."""
