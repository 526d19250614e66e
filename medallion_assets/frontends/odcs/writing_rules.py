"""Writing rules in the standard's words: as options of a type, as quality entries, and as relationships."""

import re
from collections.abc import Mapping
from typing import Any

from open_data_contract_standard.model import CustomProperty, DataQuality, Relationship
from pyspark.sql import types as T

from medallion_assets.frontends.odcs.limits import BOUNDS
from medallion_assets.frontends.odcs.parts import VENDOR
from medallion_assets.frontends.odcs.queries import query_for_rows, query_for_table
from medallion_assets.frontends.odcs.values import written_value
from medallion_quality.contracts.contract import Column
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Action, Rule, Tolerance
from medallion_quality.rules.value_checks import ValueCheck, pattern_to_find

# The names that the standard allows in a reference such as `customers.id`.
_NAME_IN_REFERENCE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


def own_property(settings: Mapping[str, Any]) -> list[CustomProperty] | None:
    """Our custom property, with those of the settings that have a value."""
    given = {
        key: [*value] if isinstance(value, tuple) else value for key, value in settings.items() if value is not None
    }
    return [CustomProperty(property=VENDOR, value=given)] if given else None


def written_tolerance(tolerance: Tolerance | None) -> int | float | str | None:
    """A tolerance as `tolerance=` takes it: a number of rows, or a percentage if that is exact."""
    if tolerance is None:
        return None
    is_percentage = isinstance(tolerance.limit, float) and re.fullmatch(r"[\d.]+%", str(tolerance))
    return str(tolerance) if is_percentage and Tolerance.parse(str(tolerance)) == tolerance else tolerance.limit


def type_options(check: ValueCheck, column: Column) -> dict[str, Any] | None:
    """The `logicalTypeOptions` that mean the same as the check, or None if there are none."""
    given = check.arguments
    if isinstance(column.kind, T.StringType):
        if check.name in ("str_matches", "str_contains"):
            return {"pattern": pattern_to_find(given["pattern"], anchored=check.name == "str_matches")}
        if check.name == "str_length":
            exact = given["exact_value"]
            ends = (given["min_value"], given["max_value"]) if exact is None else (exact, exact)
            return {key: end for key, end in zip(("minLength", "maxLength"), ends, strict=True) if end is not None}
    if not isinstance(column.kind, T.NumericType | T.DateType | T.TimestampType | T.TimestampNTZType):
        return None
    bounds = {key: given[argument] for key, (name, argument) in BOUNDS.items() if name == check.name}
    if check.name == "in_range":
        bounds["minimum" if given["include_min"] else "exclusiveMinimum"] = given["min_value"]
        bounds["maximum" if given["include_max"] else "exclusiveMaximum"] = given["max_value"]
    written = {key: _written(value, column) for key, value in bounds.items()}
    return written if written and None not in written.values() else None


def column_quality(rule: ColumnRule, column: Column, usual_action: Action) -> DataQuality:
    """The quality entry for a rule of a column: a library metric if one means the same, and otherwise SQL."""
    if rule.kind == "not_null":
        return _entry(rule, usual_action, type="library", metric="nullValues", mustBe=0)
    check, arguments = rule.check, None
    if check and check.name in ("isin", "unique_values_eq", "equal_to"):
        (given,) = check.arguments.values()
        listed = [given] if check.name == "equal_to" else [each for each in given if each is not None]
        values: list[Any] = [_written(each, column) for each in listed]
        if values and None not in values:
            arguments = {"validValues": sorted(values, key=lambda each: (isinstance(each, str), each))}
    elif check and "pattern" in (options := type_options(check, column) or {}):
        arguments = options
    if arguments:
        return _entry(rule, usual_action, type="library", metric="invalidValues", arguments=arguments, mustBe=0)
    query = query_for_rows(rule.condition)
    return _entry(rule, usual_action, description=rule.text, type="sql", query=query, mustBe=0)


def table_quality(rule: Rule, usual_action: Action) -> DataQuality | None:
    """The quality entry for a rule of the table, or None if the standard cannot hold it."""
    match rule.definition():
        case {"condition": condition}:
            return _entry(rule, usual_action, type="sql", query=query_for_rows(condition), mustBe=0)
        case {"unique": columns}:
            arguments = {"properties": [*columns]}
            return _entry(rule, usual_action, type="library", metric="duplicateValues", arguments=arguments, mustBe=0)
        case {"aggregate": {"own": own, "table": None}}:
            return _entry(rule, "fail", type="sql", query=query_for_table(own), mustBe=0)
        case {"aggregate": {"own": own, "table": table, "other": other}}:
            match = {"aggregate": own, "table": table, "to": other or own}
            return _entry(rule, "fail", description=rule.text, type="custom", engine=VENDOR, implementation=match)
    return None


def relationship(rule: Rule, own_name: str, columns: list[str], usual_action: Action) -> Relationship | None:
    """The relationship for a rule that looks up `columns` in another table, or None if a name cannot be in one."""
    other = str(rule.other_table).rpartition(".")[2]
    if not all(map(_NAME_IN_REFERENCE.fullmatch, [own_name, other, *columns, *rule.referenced_columns])):
        return None
    settings = {
        "name": rule.name,
        "table": rule.other_table,
        "on_violation": None if rule.action == usual_action else rule.action,
        "tolerance": written_tolerance(rule.tolerance),
    }
    ends: dict[str, Any] = {
        "from": [f"{own_name}.{column}" for column in columns],
        "to": [f"{other}.{column}" for column in rule.referenced_columns],
    }
    return Relationship(type="foreignKey", **ends, customProperties=own_property(settings))


def _written(value: object, column: Column) -> object | None:
    return written_value(value, column.kind, column.options.timezone)


def _entry(rule: Rule, usual_action: Action, **fields: Any) -> DataQuality:
    """A quality entry. The standard's severity cannot tell dropping from failing, so the unusual one is spelled out."""
    action_of_error = "fail" if usual_action == "fail" else "drop"
    settings = {
        "on_violation": None if rule.action in ("warn", action_of_error) else rule.action,
        "tolerance": written_tolerance(rule.tolerance),
    }
    severity = "warning" if rule.action == "warn" else "error"
    return DataQuality(name=rule.name, severity=severity, customProperties=own_property(settings), **fields)
