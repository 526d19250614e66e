"""The check `no_anomalies`, with the settings that `expect_stable` or a table's properties give it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, cast

from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Action, Notice
from medallion_quality.stability.history import HISTORY_LENGTH
from medallion_quality.stability.settings import KINDS, AnomalyKind, Stability

NO_ANOMALIES = "no_anomalies"
# The table properties that start with this stand for the arguments of `expect_stable`.
STABLE_PROPERTY = "medallion.expectStable."
_ARGUMENT_OF_PROPERTY = {
    "onViolation": "on_violation",
    "sensitivity": "sensitivity",
    "columns": "columns",
    "ignore": "ignore",
    "skip": "skip",
    "minHistory": "min_history",
    "enabled": "enabled",
}
_ARGUMENTS = list(_ARGUMENT_OF_PROPERTY.values())
_LEAST_HISTORY = 3


@dataclass(frozen=True, kw_only=True)
class Stable(Notice):
    """The expectation that each delivery is like the table's earlier ones. `Stable()` is the built-in warning.

    It counts deliveries and not rows. If there are `columns`, only those are compared. It is no part of a table's
    definition, so editing it needs no full refresh.
    """

    name: str = NO_ANOMALIES
    action: Action = "warn"
    text: str = "each delivery is like the earlier ones"
    settings: Stability = field(default_factory=Stability)
    columns: tuple[str, ...] = ()
    enabled: bool = True

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], where: str) -> Self:
        """The rule for the arguments of `expect_stable`. Raises `DefinitionError` for a wrong one."""
        for unknown in (name for name in arguments if name not in _ARGUMENTS):
            raise DefinitionError(f"there is no argument {unknown!r}. The arguments are: {', '.join(_ARGUMENTS)}.")
        action = arguments.get("on_violation", "warn")
        if action not in ("warn", "fail"):
            raise DefinitionError(f"on_violation={action!r} is neither 'warn' nor 'fail'.")
        enabled = arguments.get("enabled", True)
        if not isinstance(enabled, bool):
            raise DefinitionError(f"enabled={enabled!r} is neither true nor false.")
        columns = _names("columns", arguments.get("columns", ()))
        return cls(action=action, settings=_settings(arguments), columns=columns, enabled=enabled, where=where)

    @classmethod
    def from_properties(cls, properties: Mapping[str, str], where: str) -> Self | None:
        """The rule that a table's properties describe, or None if they say nothing about it."""
        known = {f"{STABLE_PROPERTY}{name}": argument for name, argument in _ARGUMENT_OF_PROPERTY.items()}
        arguments = {}
        for key, text in properties.items():
            if key in known:
                arguments[known[key]] = _value_of_property(known[key], text)
            elif key.lower().startswith(STABLE_PROPERTY.lower().removesuffix(".")):
                raise DefinitionError(f"there is no table property {key!r}. {nearest(key, known)}")
        try:
            return cls.from_arguments(arguments, where) if arguments else None
        except DefinitionError as error:
            raise DefinitionError(f"in its properties {STABLE_PROPERTY}*, {error}") from None

    def __str__(self) -> str:
        return f"expect_stable ({self.where})" if self.where else f"the check {self.name!r}"

    def settings_for(self, resolver: Resolver, columns: Sequence[str]) -> Stability:
        """The settings for a table with these columns. Raises `DefinitionError` if they name a column that it lacks."""
        ignored = resolver.require(self.settings.ignore, columns, self)
        chosen = resolver.require(self.columns, columns, self) or columns
        return replace(self.settings, ignore=tuple(name for name in columns if name in ignored or name not in chosen))

    @property
    def comparison(self) -> str:
        """The settings that decide which deliveries have anomalies, as a text to store. It is empty by default."""
        defaults = asdict(Stability()) | {"columns": ()}
        given = asdict(self.settings) | {"columns": self.columns}
        return ", ".join(f"{name}={value}" for name, value in given.items() if value != defaults[name])


def _settings(arguments: Mapping[str, Any]) -> Stability:
    sensitivity = arguments.get("sensitivity", 1)
    if type(sensitivity) not in (int, float) or not 0 < sensitivity < math.inf:
        raise DefinitionError(f"sensitivity={sensitivity!r} is not a number above 0, such as 0.5 or 2.")
    min_history = arguments.get("min_history", Stability.min_history)
    if type(min_history) is not int or not _LEAST_HISTORY <= min_history <= HISTORY_LENGTH:
        raise DefinitionError(
            f"min_history={min_history!r} is not a number of deliveries from {_LEAST_HISTORY} to {HISTORY_LENGTH}."
        )
    skip = _names("skip", arguments.get("skip", ()))
    for unknown in (kind for kind in skip if kind not in KINDS):
        raise DefinitionError(f"skip has {unknown!r}, which is no kind of anomaly. The kinds are: {', '.join(KINDS)}.")
    return Stability(
        tolerance=1 / sensitivity,
        ignore=_names("ignore", arguments.get("ignore", ())),
        skip=cast(tuple[AnomalyKind, ...], skip),
        min_history=min_history,
    )


def _names(argument: str, given: object) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise DefinitionError(f"{argument}={given!r} is neither a name nor a list of names.")
    return tuple(names)


def _value_of_property(argument: str, text: str) -> object:
    """The property's text as a value of the argument's type. A text that is no such value is returned as it is."""
    if argument in ("columns", "ignore", "skip"):
        return [name.strip() for name in text.split(",") if name.strip()]
    if argument == "enabled":
        return {"true": True, "false": False}.get(text.lower(), text)
    try:
        return int(text) if argument == "min_history" else float(text)
    except ValueError:
        return text.lower()
