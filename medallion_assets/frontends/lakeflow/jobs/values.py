"""Reading a job's settings as the types that they must have. A variable may have left a number as text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from medallion_assets.model.bundles.bundle import Unresolved, required
from medallion_quality.errors import DefinitionError

Settings = Mapping[str, Any]


def mapping(value: Any, name: str) -> Settings:
    """Return the value, which has to be a YAML mapping. A missing value gives an empty one."""
    if isinstance(value, Unresolved):
        raise DefinitionError(value.problem)
    if value is not None and not isinstance(value, Mapping):
        raise DefinitionError(f"{name} takes keys with values, and is {value!r}.")
    return value or {}


def items(settings: Settings, key: str) -> list[Any]:
    value = settings.get(key)
    if isinstance(value, Unresolved):
        raise DefinitionError(value.problem)
    if value is not None and not isinstance(value, list):
        raise DefinitionError(f"{key} takes a list, and is {value!r}.")
    return value or []


def text(settings: Settings, key: str) -> str:
    value = required(settings.get(key))
    if value in (None, ""):
        raise DefinitionError(f"{key} is missing.")
    return str(value)


def whole_number(settings: Settings, key: str, default: int, least: int = 0) -> int:
    value = required(settings.get(key))
    if value is None:
        return default
    if not re.fullmatch("-?[0-9]+", str(value)) or int(value) < least:
        raise DefinitionError(f"{key} takes a whole number from {least}, and is {value!r}.")
    return int(value)


def choice(settings: Settings, key: str, choices: Sequence[str]) -> str:
    """One of the `choices`, in any case. The first is the default."""
    value = required(settings.get(key))
    if value in (None, ""):
        return choices[0]
    for each in choices:
        if each.lower() == str(value).lower():
            return each
    raise DefinitionError(f"{key} takes {' or '.join(choices)}, and is {value!r}.")


def flag(settings: Settings, key: str) -> bool:
    return choice(settings, key, ["false", "true"]) == "true"
