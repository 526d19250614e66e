"""Turning a Pandera model or schema into a `Contract`, with each Pandera check as a SQL condition.

Pandera is used only to declare the contract. Its own validation on Spark does not say which rows failed.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import types as T

from medallion_quality.contracts.column_patterns import MATCHED_UNCONVERTED, MATCHED_VALUE
from medallion_quality.contracts.contract import Column, Contract, absent, unconverted
from medallion_quality.contracts.pandera_internals import annotated_type, is_for_pyspark
from medallion_quality.conversion.options import METADATA_KEY, Options
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Action, Rule
from medallion_quality.rules.table_rules import TableRule
from medallion_quality.rules.unique import Unique
from medallion_quality.rules.value_checks import SQL_FOR_CHECK, ValueCheck, is_in
from medallion_quality.spelling import identifier, type_name


@dataclass(frozen=True)
class _ColumnSql:
    """How a rule's SQL refers to a column: its value, its text if conversion failed, and whether the input lacks it."""

    value: str
    unconverted: str
    is_absent: str | None


def compile_pandera(declared: Any, action: Action, where: str) -> Contract:
    """The contract for a Pandera `DataFrameModel` or `DataFrameSchema`.

    `action` applies to the rules of every column that sets no `on_violation`. `where` is the file and line that
    declared the contract.
    """
    # Not at the top, so that a pipeline without Pandera does not wait for its import.
    import medallion_quality.contracts.pandera_struct  # noqa: F401

    try:
        schema = declared.to_schema() if hasattr(declared, "to_schema") else declared
    except Exception as error:
        raise DefinitionError(f"Pandera refuses its contract: {error}") from error
    if not is_for_pyspark(schema):
        raise DefinitionError(
            "schema= takes a model or schema from pandera.pyspark, a string of column definitions, "
            "or the result of ma.load_contract."
        )
    if schema.checks or schema.parsers:
        raise _cannot_compile((schema.checks or schema.parsers)[0], "the whole DataFrame")
    columns: list[Column] = []
    patterns: list[Column] = []
    rules: list[Rule] = []
    unique_keys = [[name] for name, declared_column in schema.columns.items() if declared_column.unique]
    for name, declared_column in schema.columns.items():
        column = _column(name, declared_column, action)
        if column.kind == T.FloatType() and _may_be_bare_float(declared, name):
            column = replace(column, kind=T.DoubleType(), is_bare_float=True)
        if declared_column.regex:
            _require_usable_pattern(column, declared_column)
            column_sql = _ColumnSql(MATCHED_VALUE, MATCHED_UNCONVERTED, is_absent=None)
            # Stored as nullable, because a later file may bring a new matching column, which the stored rows lack.
            patterns.append(replace(column, nullable=True))
        else:
            position = len(columns)
            column_sql = _ColumnSql(
                identifier(name), unconverted(position), None if column.required else absent(position)
            )
            columns.append(column)
        rules += _rules(column, column_sql, declared_column, column.options.on_violation or action, where)
    if schema.unique:
        unique_keys += [schema.unique] if isinstance(schema.unique[0], str) else schema.unique
    actions = {column.name: column.options.on_violation for column in columns}
    for key in unique_keys:
        own_action = actions.get(key[0]) if len(key) == 1 else None
        text = f"{', '.join(key)} is unique"
        rules.append(Unique(name=f"{'_'.join(key)}_unique", action=own_action or action, text=text, columns=tuple(key)))
    numbered = tuple(replace(rule, where=where) for rule in with_unique_names(rules))
    return Contract(tuple(columns), numbered, patterns=tuple(patterns), description=schema.description)


def _column(name: str, declared: Any, action: Action) -> Column:
    unsupported = {"default": declared.default is not None, "parsers": declared.parsers}
    for setting, given in unsupported.items():
        if given:
            raise DefinitionError(f"The column {name!r} sets {setting}, which a contract does not support.")
    options = (declared.metadata or {}).get(METADATA_KEY, Options())
    nullable = declared.nullable or not declared.required or (options.on_violation or action) == "warn"
    kind = declared.dtype.type if declared.dtype else None
    return Column(name, kind, nullable, declared.required, options, declared.description or declared.title)


def _may_be_bare_float(declared: Any, name: str) -> bool:
    """Whether a column that Pandera takes for a FLOAT may have been written as Python's `float`, which has 64 bits.

    A model keeps its annotations. A `DataFrameSchema` does not, so there the type that loses no digit is chosen.
    """
    if not hasattr(declared, "to_schema"):
        return True
    return annotated_type(declared, name) is float


def _require_usable_pattern(column: Column, declared: Any) -> None:
    """Refuse a column pattern that is no regular expression, or that has a setting which needs a single column."""
    try:
        re.compile(column.name)
    except re.error as error:
        raise DefinitionError(f"The column pattern {column.name!r} is not a regular expression: {error}.") from None
    for_one_column = {
        "source": column.options.source,
        "renamed_from": column.options.renamed_from,
        "unique": declared.unique,
        "unique_values_eq": any(check.name == "unique_values_eq" for check in declared.checks),
    }
    for setting, given in for_one_column.items():
        if given:
            raise DefinitionError(f"{column.name!r} is a pattern, and {setting} needs a column that is named in full.")


def _rules(column: Column, column_sql: _ColumnSql, declared: Any, action: Action, where: str) -> Iterator[Rule]:
    """The rules of one column: its type rule, NOT NULL if it is declared so, and a rule for each Pandera check."""
    value = column_sql.value
    yield column.type_rule(column_sql.unconverted, action, where)
    if not declared.nullable:
        # An optional column only warns about NULL. Rows from a file that lacks the column show as NULL in it only when
        # they are loaded with a file that has it, so dropping them would depend on how files are batched.
        or_is_absent = f" OR {column_sql.is_absent}" if column_sql.is_absent else ""
        yield ColumnRule(
            name=f"{column.name}_not_null",
            action=action if column.required else "warn",
            text=f"{column.name} IS NOT NULL",
            condition=f"{value} IS NOT NULL OR {column_sql.unconverted} IS NOT NULL{or_is_absent}",
            column=column.name,
            kind="not_null",
        )
    for check in declared.checks:
        check_action = "warn" if check.raise_warning else action
        name = f"{column.name}_{check.name}"
        yield ColumnRule(
            name=name,
            action=check_action,
            text=f"{column.name}: {check.error or check.name}",
            condition=f"{value} IS NULL OR ({_condition(column, value, check)})",
            column=column.name,
            kind="value",
            check=ValueCheck(check.name, check.statistics),
        )
        if check.name == "unique_values_eq":  # That every listed value occurs can be tested only on the whole table.
            wanted = {item for item in check.statistics["values"] if item is not None}
            yield TableRule(
                name=f"{name}_all_present",
                action="fail" if check_action == "fail" else "warn",
                text=f"{column.name} takes every one of its {len(wanted)} values",
                aggregate=f"count(DISTINCT CASE WHEN {is_in(value, wanted)} THEN {value} END) = {len(wanted)}",
            )


def with_unique_names(rules: list[Rule]) -> Iterator[Rule]:
    """The rules, with a number added to each repeated name: `code_isin`, `code_isin_2` and so on."""
    taken: set[str] = set()
    for rule in rules:
        name, number = rule.name, 1
        while name in taken:
            number += 1
            name = f"{rule.name}_{number}"
        taken.add(name)
        yield replace(rule, name=name)


def _condition(column: Column, value: str, check: Any) -> str:
    """The SQL condition for one Pandera check. Raises if the check is Python code or does not suit the type."""
    if check.name not in SQL_FOR_CHECK or not check.statistics or check.groupby:
        raise _cannot_compile(check, f"the column {column.name!r}")
    is_text = isinstance(column.kind, T.StringType)
    values: list[object] = []
    for argument in check.statistics.values():
        values.extend(argument if _is_collection(argument) else [argument])
    if check.name.startswith("str_"):
        fits = is_text or column.kind is None
    else:
        fits = not is_text or all(isinstance(each, str | bool | None) for each in values)
    if column.kind and not fits:
        raise DefinitionError(
            f"The check {check.error} cannot apply to {column.name!r}, which is {type_name(column.kind)}."
        )
    try:
        return ValueCheck(check.name, check.statistics).condition(value)
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"The check {check.name!r} on {column.name!r} cannot be compiled: {error}.") from error


def _cannot_compile(check: Any, subject: str) -> DefinitionError:
    return DefinitionError(
        f"The check {check.name!r} on {subject} is Python code, which cannot be compiled to Spark. "
        "Write it as a SQL condition with @ma.expect, @ma.expect_or_drop or @ma.expect_or_fail."
    )


def _is_collection(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes)
