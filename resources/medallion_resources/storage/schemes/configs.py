"""The settings that the user has given for single buckets and accounts, in place of the environment's.

They are kept for the whole process, as the environment is. A `Location` can thus stay a plain address, which is safe to
store and to log.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from medallion_resources.errors import WrongSetting


@dataclass(frozen=True)
class Variable:
    """A value that is read from this environment variable when it is needed."""

    name: str


@dataclass(frozen=True)
class StorageConfig:
    """The settings of one place, such as `s3://bucket`, under the names that dagster-deltalake's configs give them."""

    place: str
    settings: Mapping[str, str | Variable] = field(repr=False)

    def values(self) -> dict[str, str]:
        values = {}
        for name, value in self.settings.items():
            if isinstance(value, Variable) and not os.environ.get(value.name):
                raise WrongSetting(
                    f"{name}= for {self.place} names the environment variable {value.name}, which is not set."
                )
            values[name] = os.environ[value.name] if isinstance(value, Variable) else value
        return values


_BY_PLACE: dict[str, StorageConfig] = {}


def register(config: StorageConfig) -> None:
    if _BY_PLACE.setdefault(config.place, config) != config:
        raise WrongSetting(
            f"{config.place} has two different configs, and a process can use only one. Use the same config everywhere."
        )


def registered() -> list[StorageConfig]:
    return list(_BY_PLACE.values())


def values_for(place: str) -> dict[str, str]:
    """The settings of a place. They are empty if it has no config."""
    return _BY_PLACE[place].values() if place in _BY_PLACE else {}
