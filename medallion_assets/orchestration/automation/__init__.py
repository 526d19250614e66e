"""The sensors and schedules, which launch runs without a person."""
