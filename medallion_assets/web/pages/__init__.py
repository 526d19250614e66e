"""One module for each page: a function that asks the service, and returns a frozen value to render."""
