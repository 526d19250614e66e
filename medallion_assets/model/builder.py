"""The arguments that every kind of table takes."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from medallion_assets.model.tables import Freshness, Table
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.rules import Tolerance

RESET_PROPERTY = "pipelines.reset.allowed"
_APPLIED_PROPERTY = re.compile(
    r"delta\.(appendOnly|enableChangeDataFeed|checkpointInterval|dataSkipping\w+|\w+RetentionDuration|targetFileSize)"
)


class TableArguments(TypedDict, total=False):
    description: str
    properties: Mapping[str, str]
    tolerance: int | float | str
    freshness: dt.timedelta
    freshness_column: str
    allow_full_refresh: bool
    # Dagster's own, passed through.
    owners: Sequence[str]
    tags: Mapping[str, str]
    deps: Iterable[Any]
    group_name: str
    metadata: Mapping[str, Any]
    kinds: set[str]
    code_version: str
    automation_condition: Any
    freshness_policy: Any
    op_tags: Mapping[str, Any]
    retry_policy: Any
    pool: str


def table_fields(arguments: Mapping[str, Any], needs: Sequence[Table] = ()) -> dict[str, Any]:
    """Check `TableArguments`, and turn them into fields of a `Table`."""
    given = dict(arguments)
    for name in given.keys() - TableArguments.__annotations__.keys():
        raise DefinitionError(f"there is no argument {name!r}. {nearest(name, TableArguments.__annotations__)}")
    max_age, column = given.pop("freshness", None), given.pop("freshness_column", None)
    if (max_age is not None or column) and not isinstance(max_age, dt.timedelta):
        raise DefinitionError("freshness= takes a datetime.timedelta, such as timedelta(hours=26).")
    properties = {_property_name(key): str(value) for key, value in given.pop("properties", {}).items()}
    forbidden = properties.get(RESET_PROPERTY, "").lower() == "false"
    given["deps"] = list(given.get("deps", ()))
    return {
        "description": given.pop("description", None),
        "properties": properties,
        "tolerance": Tolerance.parse(given.pop("tolerance", None)),
        "freshness": None if max_age is None else Freshness(max_age, column),
        "allow_full_refresh": given.pop("allow_full_refresh", True) and not forbidden,
        "asset_arguments": given,
        "needs": (*needs, *[dep for dep in given["deps"] if isinstance(dep, Table)]),
    }


def _property_name(key: str) -> str:
    """Other Delta properties change how files are written, not which rows; they are recorded without effect."""
    if key.startswith("delta.constraints."):
        raise DefinitionError(f"add the constraint {key} with: medallion sql 'ALTER TABLE … ADD CONSTRAINT …'.")
    applied = not key.startswith("delta.") or (_APPLIED_PROPERTY.fullmatch(key) and "Transaction" not in key)
    return key if applied else f"medallion.unapplied.{key}"
