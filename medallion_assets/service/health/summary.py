"""The health of many tables at a glance: their totals, and the order in which they need attention."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from medallion_assets.service.health.table_health import TableHealth


@dataclass(frozen=True)
class Totals:
    """Sums over some tables. Those that are `uncounted`, as they are unreadable or refused, add no rows or files."""

    tables: int
    healthy: int
    with_serious_problem: int
    uncounted: int
    held_rows: int
    with_held_rows: int
    held_back_files: int
    anomalous_deliveries: int


def totals_of(tables: Sequence[TableHealth]) -> Totals:
    return Totals(
        tables=len(tables),
        healthy=sum(not table.problems for table in tables),
        with_serious_problem=sum(table.has_serious_problem for table in tables),
        uncounted=sum(not table.has_counts for table in tables),
        held_rows=sum(table.status.held for table in tables),
        with_held_rows=sum(table.status.held > 0 for table in tables),
        held_back_files=sum(len(table.status.held_back_files) for table in tables),
        anomalous_deliveries=sum(len(table.status.anomalies) for table in tables),
    )


def worst_first(tables: Iterable[TableHealth]) -> list[TableHealth]:
    """The tables by their worst problem, and then by their held rows. The healthy ones come last, by name."""

    def rank(table: TableHealth) -> tuple[float, int, str]:
        worst_problem = min(table.problems, default=math.inf)
        return worst_problem, -table.status.held, table.name

    return sorted(tables, key=rank)
