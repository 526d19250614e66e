"""Making the profiles of an update's deliveries, and keeping the stored ones in step with the table."""
