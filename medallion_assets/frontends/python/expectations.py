"""The decorators that put rules on a table or a view. They work above or below `@ma.silver` and its like."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Never, TypedDict, TypeVar, Unpack, cast

from medallion_assets.model.builder import blaming, only_stable
from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.source_location import caller
from medallion_assets.model.tables import Flow, Table, View, qualified
from medallion_quality.conversion.options import words
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.conditions import require_text
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.reference import Reference
from medallion_quality.rules.rule import Action, Rule, Tolerance
from medallion_quality.rules.stable import Stable
from medallion_quality.rules.table_rules import TableRule
from medallion_quality.rules.unique import Unique
from medallion_quality.stability.settings import AnomalyKind

Target = TypeVar("Target", bound=Callable[..., Any])
Decorator = Callable[[Target], Target]
# A tolerance: a number of rows, or a share such as "5%".
Limit = int | float | str | None


@dataclass(frozen=True)
class Ruled:
    """A function with its rules, before `@ma.silver`, `@ma.gold` or `@ma.view` has made a table or a view of it."""

    function: Callable[..., Any]
    rules: tuple[Rule, ...] = ()
    # The tables that the rules refer to. They have to be in the same pipeline.
    needs: tuple[Table, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def expect(name: str, condition: str, *, tolerance: Limit = None) -> Decorator[Target]:
    """Warn about the rows for which the SQL `condition` is FALSE or NULL. They are counted, and still written.

        @ma.expect("has_email", "email IS NOT NULL", tolerance="5%")

    Args:
        name: The rule's name, which is unique within its table and may hold any letters and spaces.
        condition: A Spark SQL condition on one row.
        tolerance: Fail the update if more than this count (`100`) or share (`"5%"`) of its rows break the rule.
    """
    return _expect({name: condition}, "warn", tolerance)


def expect_or_drop(name: str, condition: str, *, tolerance: Limit = None) -> Decorator[Target]:
    """Send the rows for which the SQL `condition` is FALSE or NULL to quarantine, and write the other rows.

        @ma.expect_or_drop("positive_amount", "amount > 0")

    `name` and `tolerance` are as for `ma.expect`.
    """
    return _expect({name: condition}, "drop", tolerance)


def expect_or_fail(name: str, condition: str) -> Decorator[Target]:
    """Fail the update, and write nothing, if the SQL `condition` is FALSE or NULL for any row.

        @ma.expect_or_fail("has_id", "id IS NOT NULL")

    Use it for a fault which shows that the whole delivery, or the code, is wrong. `name` is as for `ma.expect`.
    """
    return _expect({name: condition}, "fail", None)


def expect_all(conditions: Mapping[str, str], *, tolerance: Limit = None) -> Decorator[Target]:
    """Add several `expect` rules at once. Rows that break them are counted, and still written.

        @ma.expect_all({"has_email": "email IS NOT NULL", "adult": "age >= 18"})

    `conditions` has each rule's condition by its name. `tolerance` applies to each rule on its own.
    """
    return _expect(conditions, "warn", tolerance)


def expect_all_or_drop(conditions: Mapping[str, str], *, tolerance: Limit = None) -> Decorator[Target]:
    """Add several `expect_or_drop` rules at once. A row that breaks any of them goes to quarantine.

        @ma.expect_all_or_drop({"positive_amount": "amount > 0", "has_shop": "shop IS NOT NULL"})

    `conditions` has each rule's condition by its name. `tolerance` applies to each rule on its own.
    """
    return _expect(conditions, "drop", tolerance)


def expect_all_or_fail(conditions: Mapping[str, str]) -> Decorator[Target]:
    """Add several `expect_or_fail` rules at once. If a row breaks any of them, the update writes nothing.

        @ma.expect_all_or_fail({"has_id": "id IS NOT NULL", "has_day": "day IS NOT NULL"})

    `conditions` has each rule's condition by its name.
    """
    return _expect(conditions, "fail", None)


def expect_unique(
    name: str, columns: str | Sequence[str], *, on_violation: Action = "warn", tolerance: Limit = None
) -> Decorator[Target]:
    """Expect that no two rows of the table have the same values in `columns`, even if they arrive in different runs.

        @ma.expect_unique("one_row_per_order", "order_id", on_violation="drop")

    The row that arrived first passes, and later rows break the rule. A row with a NULL key passes.

    Args:
        name: The rule's name.
        columns: The column or columns of the key.
        on_violation: Whether a row that breaks the rule is only counted, goes to quarantine, or fails the update.
        tolerance: Fail the update if more than this count (`100`) or share (`"5%"`) of its rows break the rule.
    """
    key = _columns(name, columns)
    text = f"{', '.join(key)} is unique"
    return _attach([Unique(name=name, text=text, columns=key, **_enforcement(on_violation, tolerance))])


def expect_reference(
    name: str,
    columns: str | Sequence[str],
    table: Table | str,
    to: str | Sequence[str] | None = None,
    *,
    on_violation: Action = "warn",
    tolerance: Limit = None,
) -> Decorator[Target]:
    """Expect that each row's values in `columns` exist in another table, as a foreign key does.

        @ma.expect_reference("known_customer", "customer_id", customers, to="id", on_violation="drop")

    Args:
        name: The rule's name.
        columns: The column or columns of the foreign key. A row with a NULL key passes.
        table: The other table, or its name.
        to: The columns of the other table. By default they have the same names as `columns`.
        on_violation: Whether a row that breaks the rule is only counted, goes to quarantine, or fails the update.
        tolerance: Fail the update if more than this count (`100`) or share (`"5%"`) of its rows break the rule.
    """
    key = _columns(name, columns)
    targets = words(to or columns)
    other = _table_name(table)
    if len(key) != len(targets):
        raise DefinitionError(
            f"The expectation {name!r} ({caller()}) refers {len(key)} columns to {len(targets)}.", has_location=True
        )
    text = f"{', '.join(key)} exists in {other} ({', '.join(targets)})"
    rule = Reference(
        name=name, text=text, columns=key, table=other, to=targets, **_enforcement(on_violation, tolerance)
    )
    return _attach([rule], table)


def expect_table(name: str, condition: str, *, on_violation: Action = "warn") -> Decorator[Target]:
    """Expect that a SQL condition on aggregates holds for all rows of the table, as it would be after the update.

        @ma.expect_table("not_empty", "count(*) > 0", on_violation="fail")

    `name` is the rule's name, and `condition` that SQL. `on_violation` is "warn" or "fail".
    """
    require_text(f"The expectation {name!r} ({caller()})", condition)
    return _attach([TableRule(name=name, text=condition, aggregate=condition, **_enforcement(on_violation, None))])


def expect_match(
    name: str, aggregate: str, table: Table | str, to: str | None = None, *, on_violation: Action = "warn"
) -> Decorator[Target]:
    """Expect that an aggregate of this table equals an aggregate of another table.

        @ma.expect_match("every_order_counted", "sum(orders)", orders, to="count(*)")

    `name` is the rule's name. `to` is the aggregate of the other `table`, and is by default the same as `aggregate`.
    `on_violation` is "warn" or "fail".
    """
    for text in (aggregate, to or aggregate):
        require_text(f"The expectation {name!r} ({caller()})", text)
    rule = TableRule(
        name=name,
        text=f"{aggregate} equals {to or aggregate} of {_table_name(table)}",
        aggregate=aggregate,
        table=_table_name(table),
        other_aggregate=to,
        **_enforcement(on_violation, None),
    )
    return _attach([rule], table)


class StableArguments(TypedDict, total=False):
    """The keyword arguments of `expect_stable`."""

    on_violation: Literal["warn", "fail"]
    sensitivity: float
    columns: str | Sequence[str]
    ignore: str | Sequence[str]
    skip: AnomalyKind | Sequence[AnomalyKind]
    min_history: int
    enabled: bool


def expect_stable(*positional: Never, **arguments: Unpack[StableArguments]) -> Decorator[Target]:
    """Tune the built-in check `no_anomalies`, which compares each delivery to a silver table with the earlier ones.

        @ma.expect_stable(on_violation="fail", ignore=["comment"], skip=["rows"])

    - `on_violation` is "warn" or "fail". With "fail", a delivery with an anomaly is not published until it is accepted.
    - `sensitivity` is 1 by default. With 0.5, a delivery may be twice as far from the usual, and with 2 half as far.
    - `columns` are the only columns to compare, and `ignore` are columns to leave out.
    - `skip` are kinds of anomaly not to look for, such as "rows" or "nulls".
    - `min_history` is how many deliveries there must be before a new one is compared with them.
      The default is 5.
    - `enabled=False` turns the check off.
    """
    location = caller()
    with blaming("ma.expect_stable", location):
        if positional:
            raise DefinitionError('it takes only keyword arguments, as in @ma.expect_stable(on_violation="fail").')
        rule = Stable.from_arguments(arguments, str(location))

    def decorate(target: Target) -> Target:
        if not (isinstance(target, Table) and target.flows):
            attach: Decorator[Target] = _attach([rule])
            return attach(target)
        with blaming(target.name, location):
            return cast(Target, replace(target, stable=only_stable(rule, target.stable)))

    return decorate


def _expect(conditions: Mapping[str, str], action: Action, tolerance: Limit) -> Decorator[Target]:
    if not isinstance(conditions, Mapping):
        raise DefinitionError(f"expect_all ({caller()}) takes a dict of names and conditions.", has_location=True)
    enforcement = _enforcement(action, tolerance)
    for name, condition in conditions.items():
        require_text(f"The expectation {name!r} ({enforcement['where']})", condition)
    return _attach([Expectation(name=name, text=sql, condition=sql, **enforcement) for name, sql in conditions.items()])


def _enforcement(action: Action, tolerance: Limit) -> dict[str, Any]:
    """Return the arguments that every type of rule takes: its action, its tolerance, and the line that declared it."""
    return {"action": action, "tolerance": Tolerance.parse(tolerance), "where": str(caller())}


def _columns(name: str, columns: str | Sequence[str]) -> tuple[str, ...]:
    if not columns:
        raise DefinitionError(f"The expectation {name!r} ({caller()}) needs at least one column.", has_location=True)
    return words(columns)


def _table_name(table: Table | str) -> str:
    if not isinstance(table, Table | str):
        raise DefinitionError(
            f"A rule ({caller()}) can refer to a table or a table's name, not to {table!r}.", has_location=True
        )
    return table.name if isinstance(table, Table) else qualified(table, "default")


def _attach(rules: Sequence[Rule], other: Table | str = "") -> Decorator[Target]:
    """Return a decorator that adds `rules` to a function, a view or a table. `other` is the table that they refer to.

    Python applies decorators from the bottom up, so new rules go first. The rules then stay in the order of the file.
    """
    needs = (other,) if isinstance(other, Table) else ()

    def decorate(target: Target) -> Target:
        if isinstance(target, Flow) or (isinstance(target, Table) and not target.flows):
            raise ErrorAtLine(caller(), f"rules go on silver and gold tables and views, not on {target.name}.")
        if isinstance(target, View):
            return cast(Target, replace(target, rules=(*rules, *target.rules)))
        holder = target if isinstance(target, Table | Ruled) else Ruled(target)
        return cast(Target, replace(holder, rules=(*rules, *holder.rules), needs=(*needs, *holder.needs)))

    return decorate
