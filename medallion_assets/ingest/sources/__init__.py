"""What all sources share: the interface that they implement (`source.py`), and helpers that stage their records."""
