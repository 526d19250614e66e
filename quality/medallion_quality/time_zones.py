"""Time zones by their names."""

import zoneinfo


def is_known_zone(name: str) -> bool:
    """Whether the name is in the time zone database, as `Europe/Oslo` and `UTC` are."""
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True
