"""The decorators that put rules on a table or view. They work above or below its own decorator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from medallion_assets.model.source_location import caller
from medallion_assets.model.tables import Flow, Table, View, qualified
from medallion_quality.conversion.options import words
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.conditions import require_text
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.reference import Reference
from medallion_quality.rules.rule import Action, Rule, Tolerance
from medallion_quality.rules.table_rules import TableRule
from medallion_quality.rules.unique import Unique

Target = TypeVar("Target", bound=Callable[..., Any])
Decorator = Callable[[Target], Target]
Limit = int | float | str | None


@dataclass(frozen=True)
class Ruled:
    """A function with rules, waiting for the decorator that makes it a table."""

    function: Callable[..., Any]
    rules: tuple[Rule, ...] = ()
    needs: tuple[Table, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def expect(name: str, condition: str, *, tolerance: Limit = None) -> Decorator[Target]:
    """Count and report the rows for which `condition` is not TRUE, and write them."""
    return _expect({name: condition}, "warn", tolerance)


def expect_or_drop(name: str, condition: str, *, tolerance: Limit = None) -> Decorator[Target]:
    """Send the rows for which `condition` is not TRUE to quarantine."""
    return _expect({name: condition}, "drop", tolerance)


def expect_or_fail(name: str, condition: str) -> Decorator[Target]:
    """Write nothing if `condition` is not TRUE for every row."""
    return _expect({name: condition}, "fail", None)


def expect_all(conditions: Mapping[str, str], *, tolerance: Limit = None) -> Decorator[Target]:
    """`expect` for each name and condition."""
    return _expect(conditions, "warn", tolerance)


def expect_all_or_drop(conditions: Mapping[str, str], *, tolerance: Limit = None) -> Decorator[Target]:
    """`expect_or_drop` for each name and condition."""
    return _expect(conditions, "drop", tolerance)


def expect_all_or_fail(conditions: Mapping[str, str]) -> Decorator[Target]:
    """`expect_or_fail` for each name and condition."""
    return _expect(conditions, "fail", None)


def expect_unique(
    name: str, columns: str | Sequence[str], *, on_violation: Action = "warn", tolerance: Limit = None
) -> Decorator[Target]:
    """No two rows of the whole table share these columns. The first to arrive is the good one; NULL passes."""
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
    """These columns' values exist in `table`, in the columns `to` (by default of the same names). NULL passes."""
    key, targets, other = _columns(name, columns), words(to or columns), _name(table)
    if len(key) != len(targets):
        raise DefinitionError(f"The expectation {name!r} ({caller()}) refers {len(key)} columns to {len(targets)}.")
    text = f"{', '.join(key)} exists in {other} ({', '.join(targets)})"
    rule = Reference(
        name=name, text=text, columns=key, table=other, to=targets, **_enforcement(on_violation, tolerance)
    )
    return _attach([rule], table)


def expect_table(name: str, condition: str, *, on_violation: Action = "warn") -> Decorator[Target]:
    """A condition on aggregates, such as `count(*) > 0`, holds for the table as it would be after the update."""
    require_text(f"The expectation {name!r} ({caller()})", condition)
    return _attach([TableRule(name=name, text=condition, aggregate=condition, **_enforcement(on_violation, None))])


def expect_match(
    name: str, aggregate: str, table: Table | str, to: str | None = None, *, on_violation: Action = "warn"
) -> Decorator[Target]:
    """An aggregate of this table equals the aggregate `to` (by default the same) of another."""
    for text in (aggregate, to or aggregate):
        require_text(f"The expectation {name!r} ({caller()})", text)
    rule = TableRule(
        name=name,
        text=f"{aggregate} equals {to or aggregate} of {_name(table)}",
        aggregate=aggregate,
        table=_name(table),
        other_aggregate=to,
        **_enforcement(on_violation, None),
    )
    return _attach([rule], table)


def _expect(conditions: Mapping[str, str], action: Action, tolerance: Limit) -> Decorator[Target]:
    if not isinstance(conditions, Mapping):
        raise DefinitionError(f"expect_all ({caller()}) takes a dict of names and conditions.")
    shared = _enforcement(action, tolerance)
    for name, condition in conditions.items():
        require_text(f"The expectation {name!r} ({shared['where']})", condition)
    return _attach([Expectation(name=name, text=sql, condition=sql, **shared) for name, sql in conditions.items()])


def _enforcement(action: Action, tolerance: Limit) -> dict[str, Any]:
    return {"action": action, "tolerance": Tolerance.parse(tolerance), "where": str(caller())}


def _columns(name: str, columns: str | Sequence[str]) -> tuple[str, ...]:
    if not columns:
        raise DefinitionError(f"The expectation {name!r} ({caller()}) needs at least one column.")
    return words(columns)


def _name(table: Table | str) -> str:
    if not isinstance(table, Table | str):
        raise DefinitionError(f"A rule ({caller()}) can refer to a table or a table's name, not to {table!r}.")
    return table.name if isinstance(table, Table) else qualified(table, "default")


def _attach(rules: Sequence[Rule], other: Table | str = "") -> Decorator[Target]:
    needs = (other,) if isinstance(other, Table) else ()

    def decorate(target: Target) -> Target:
        if isinstance(target, Flow) or (isinstance(target, Table) and not target.flows):
            raise DefinitionError(f"{caller()}: rules go on silver and gold tables and views, not on {target.name}.")
        if isinstance(target, View):
            return cast(Target, replace(target, rules=(*rules, *target.rules)))
        holder = target if isinstance(target, Table | Ruled) else Ruled(target)
        return cast(Target, replace(holder, rules=(*rules, *holder.rules), needs=(*needs, *holder.needs)))

    return decorate
