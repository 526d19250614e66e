"""Running the tasks of a bundle's jobs, and saying what about them cannot be done here."""
