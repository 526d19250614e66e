"""The setting `pipelines.trigger.interval`: the least time between two updates of a table in continuous mode."""

import re

from medallion_quality.errors import DefinitionError

TRIGGER_INTERVAL = "pipelines.trigger.interval"
_SECONDS_IN = {"millisecond": 0.001, "second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_PART = rf"(\d+(?:\.\d+)?)\s*({'|'.join(_SECONDS_IN)})s?\s*"


def interval_seconds(text: str) -> float:
    """The seconds in a value such as `10 seconds` or `1 hour 30 minutes`."""
    parts = text.strip().lower().removeprefix("interval ").lstrip()
    if not re.fullmatch(f"(?:{_PART})+", parts):
        raise DefinitionError(
            f"{TRIGGER_INTERVAL} is {text!r}. Write a number of seconds, minutes, hours or days, such as '30 seconds'."
        )
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_PART, parts))
