"""Reading the entries of `quality` as rules.

An entry that allows no bad row, such as `nullValues` with `mustBe: 0`, becomes a rule on each row. An entry with any
other threshold says nothing about a single row, and becomes a rule on the whole table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types as T

from medallion_assets.analysis.sql.untrusted import require_safe
from medallion_assets.frontends.odcs.limits import matching, one_of
from medallion_assets.frontends.odcs.parts import VENDOR, Part
from medallion_assets.frontends.odcs.queries import read_query
from medallion_assets.frontends.odcs.values import read_value
from medallion_assets.model.tables import qualified
from medallion_quality.contracts.contract import Column, absent, unconverted
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.rules.expectations import ColumnRule, Expectation
from medallion_quality.rules.rule import Action, Rule, Tolerance, require_action
from medallion_quality.rules.table_rules import TableRule
from medallion_quality.rules.unique import Unique
from medallion_quality.rules.value_checks import is_in
from medallion_quality.spelling import identifier, literal

_DESCRIPTIVE = ("businessImpact", "dimension", "method", "schedule", "scheduler")
_SIGNS = {
    "mustBe": "=",
    "mustNotBe": "!=",
    "mustBeGreaterThan": ">",
    "mustBeGreaterOrEqualTo": ">=",
    "mustBeLessThan": "<",
    "mustBeLessOrEqualTo": "<=",
    "mustBeBetween": "BETWEEN",
    "mustNotBeBetween": "NOT BETWEEN",
}
# What version 3.0 calls some metrics. Without a threshold, these allow no bad row.
_OLD_METRICS = {"nullCheck": "nullValues", "duplicateCount": "duplicateValues", "validValues": "invalidValues"}
_WARNING_SEVERITIES = ("info", "warn", "warning")
_ERROR_SEVERITIES = ("error", "critical", "fatal", "blocker")


@dataclass(frozen=True)
class Subject:
    """What a list of quality entries is about: a table with these `columns`, or the `column` among them.

    `names` are what a query may call the table. `action` is taken on a bad row unless an entry says otherwise.
    `tables` has the pipeline's name for each other table that the document names.
    """

    names: Sequence[str]
    columns: Sequence[Column]
    action: Action
    tables: Mapping[str, str]
    column: Column | None = None

    def column_named(self, name: object) -> str:
        names = [column.name for column in self.columns]
        if name not in names:
            raise DefinitionError(f"There is no property {name!r}. {nearest(str(name), names)}")
        return str(name)


def not_null_rule(subject: Subject, column: Column, **enforcement: Any) -> ColumnRule:
    """The rule that a column has a value. Text that does not convert is left to the type rule, if that is as strict."""
    position = subject.columns.index(column)
    conditions = [f"{identifier(column.name)} IS NOT NULL"]
    if subject.action != "warn" or enforcement["action"] == "warn":
        conditions.append(f"{unconverted(position)} IS NOT NULL")
    if not column.required and enforcement["action"] == "warn":
        conditions.append(absent(position))
    text = f"{column.name} IS NOT NULL"
    return ColumnRule(text=text, condition=" OR ".join(conditions), column=column.name, kind="not_null", **enforcement)


def read_enforcement(settings: Part, action: Action) -> dict[str, Any]:
    """The `action` and `tolerance` in a rule's custom property. `action` is the one to take if it has none."""
    action = settings.get("on_violation", str) or action
    require_action(action)
    return {"action": action, "tolerance": Tolerance.parse(settings.get("tolerance"))}


def read_quality(holder: Part, subject: Subject) -> list[Rule]:
    """The rules in the `quality` of a schema object or a property."""
    rules = []
    for entry in holder.parts("quality"):
        with entry.refusing():
            if rule := _Entry(entry, subject).read():
                rules.append(rule)
    return rules


class _Entry:
    """One quality entry, while it is read."""

    def __init__(self, entry: Part, subject: Subject) -> None:
        self._entry, self._subject = entry, subject
        self._settings, self._arguments = entry.own_settings(), entry.part("arguments")
        self._threshold = {key: value for key in _SIGNS if (value := entry.get(key)) is not None}
        self._unit = entry.get("unit", str) or "rows"

    def read(self) -> Rule | None:
        """The entry's rule, or None if it only describes the data."""
        entry = self._entry
        metric = entry.get("metric", str) or entry.get("rule", str)
        kind = entry.get("type", str) or ("sql" if "query" in entry.fields else "library" if metric else "text")
        rule = None
        if kind == "library":
            rule = self._library_rule(metric)
        elif kind == "sql":
            rule = self._sql_rule()
        elif kind == "custom":
            rule = self._custom_rule()
        elif kind != "text" or metric or self._threshold:
            raise DefinitionError("It must be a library metric, a SQL query, or text with no threshold.")
        for part in (self._settings, self._arguments):
            part.finish()
        entry.finish((*_DESCRIPTIVE, "name", "severity"))
        return rule

    def _library_rule(self, metric: str | None) -> Rule:
        if metric in _OLD_METRICS:
            metric, self._threshold = _OLD_METRICS[metric], self._threshold or {"mustBe": 0}
        column = self._subject.column
        if metric == "rowCount":
            return self._table_rule("row_count", "count(*)")
        if metric == "duplicateValues":
            return self._duplicates_rule()
        if metric not in ("nullValues", "missingValues", "invalidValues"):
            raise DefinitionError(f"The standard's library has no metric {metric!r}.")
        if column is None:
            raise DefinitionError(f"{metric} belongs in the quality of a property.")
        value, check = identifier(column.name), None
        if metric == "nullValues":
            name, passes = "not_null", f"{value} IS NOT NULL"
            if self._allows_none:
                return not_null_rule(self._subject, column, **self._enforcement(name))
        elif metric == "missingValues":
            name, passes = "not_missing", f"{value} IS NOT NULL AND NOT ({is_in(value, self._missing_values(column))})"
        else:
            listed = self._arguments.get("validValues", list) or self._entry.get("validValues", list)
            checks = [one_of(listed, column.kind, column.options.timezone)] if listed else []
            if pattern := self._arguments.get("pattern", str):
                checks.append(matching(pattern, column.kind))
            if not checks:
                raise DefinitionError("invalidValues needs the argument validValues or pattern.")
            name, check = checks[0].name, None if checks[1:] else checks[0]
            passes = f"{value} IS NULL OR ({' AND '.join(each.condition(value) for each in checks)})"
        if not self._allows_none:
            return self._table_rule(name, f"count(CASE WHEN NOT ({passes}) THEN 1 END)")
        text = f"{column.name}: no {metric} {dict(self._arguments.fields) or ''}".strip()
        enforcement = self._enforcement(name)
        return ColumnRule(text=text, condition=passes, column=column.name, kind="value", check=check, **enforcement)

    def _missing_values(self, column: Column) -> list[object]:
        """The values that count as missing besides NULL. A word such as N/A in a column of numbers is NULL already."""
        values = []
        for given in self._arguments.get("missingValues", list) or []:
            try:
                values.append(None if given is None else read_value(given, column.kind, column.options.timezone))
            except DefinitionError:
                if isinstance(column.kind, T.StringType) or not isinstance(given, str):
                    raise
        return values

    def _duplicates_rule(self) -> Rule:
        column = self._subject.column
        key = (
            [column.name]
            if column
            else [*map(self._subject.column_named, self._arguments.get("properties", list) or [])]
        )
        if not key:
            raise DefinitionError("duplicateValues needs the argument properties.")
        name = "unique" if column else f"{'_'.join(key)}_unique"
        if self._allows_none:
            return Unique(text=f"{', '.join(key)} is unique", columns=tuple(key), **self._enforcement(name))
        has_key = " AND ".join(f"{identifier(each)} IS NOT NULL" for each in key)
        keys = f"CASE WHEN {has_key} THEN struct({', '.join(map(identifier, key))}) END"
        return self._table_rule(name, f"(count({keys}) - count(DISTINCT {keys}))")

    def _sql_rule(self) -> Rule:
        column = self._subject.column
        query = read_query(self._entry.get("query", str) or "", self._subject.names, column.name if column else None)
        if query.passes and self._allows_none:
            return Expectation(text=query.passes, condition=query.passes, **self._enforcement("sql"))
        self._unit = "rows"  # A query computes its own percentage.
        return self._table_rule("sql", query.aggregate)

    def _custom_rule(self) -> Rule:
        """Our own engine has one kind of entry, which is `ma.expect_match`."""
        engine = self._entry.get("engine", str)
        if engine != VENDOR:
            raise DefinitionError(f"It is written for the engine {engine!r}. Write it as a library metric or in SQL.")
        given = self._entry.part("implementation")
        own, table, other = given.get("aggregate", str), given.get("table", str), given.get("to", str)
        if not own or not table or self._threshold:
            description = self._entry.get("description", str) or "It needs an aggregate and a table, and no threshold."
            raise DefinitionError(description)
        given.finish()
        for aggregate in (own, other or own):
            require_safe(aggregate)
        table = self._subject.tables.get(table) or qualified(table, "default")
        enforcement = self._enforcement("match", is_about_table=True)
        text = f"{own} equals {other or own} of {table}"
        return TableRule(text=text, aggregate=own, table=table, other_aggregate=other, **enforcement)

    @property
    def _allows_none(self) -> bool:
        less_than_one_row = self._threshold == {"mustBeLessThan": 1} and self._unit == "rows"
        return less_than_one_row or self._threshold in ({"mustBe": 0}, {"mustBeLessOrEqualTo": 0})

    def _table_rule(self, name: str, measure: str) -> TableRule:
        """The rule that an aggregate of the whole table is within the entry's threshold."""
        if self._unit not in ("rows", "percent"):
            raise DefinitionError(f"Its unit must be rows or percent, and is {self._unit!r}.")
        if not self._threshold:
            raise DefinitionError("It needs a threshold, such as mustBe: 0.")
        if self._unit == "percent":
            measure = f"CAST({measure} AS DOUBLE) * 100 / greatest(count(*), 1)"
        comparisons = []
        for key, given in self._threshold.items():
            is_range = key.endswith("Between")
            ends = given if is_range and isinstance(given, list) else [given]
            if len(ends) != (2 if is_range else 1) or not all(isinstance(end, int | float) for end in ends):
                raise DefinitionError(f"{key} takes {'two numbers' if is_range else 'a number'}, and has {given!r}.")
            comparisons.append(f"{measure} {_SIGNS[key]} {' AND '.join(map(literal, ends))}")
        aggregate = " AND ".join(comparisons)
        return TableRule(text=aggregate, aggregate=aggregate, **self._enforcement(name, is_about_table=True))

    def _enforcement(self, usual_name: str, is_about_table: bool = False) -> dict[str, Any]:
        """The arguments that every rule takes. A rule on the whole table has no row to drop, so an error fails."""
        entry, subject = self._entry, self._subject
        severity = (entry.get("severity", str) or "").lower()
        if severity and severity not in _WARNING_SEVERITIES + _ERROR_SEVERITIES:
            raise DefinitionError(f"Its severity must be info, warning or error, and is {severity!r}.")
        action = subject.action
        if severity in _WARNING_SEVERITIES:
            action = "warn"
        elif severity or action != "warn":
            action = "fail" if is_about_table or action == "fail" else "drop"
        prefix = f"{subject.column.name}_" if subject.column else ""
        name = entry.get("name", str) or entry.get("id", str) or prefix + usual_name
        return {"name": name, "where": entry.where(), **read_enforcement(self._settings, action)}
