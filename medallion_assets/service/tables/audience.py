"""Who a table's page is for, and so what it may show."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from medallion_assets.service.health.table_health import TableHealth
from medallion_assets.service.status import TableStatus


@dataclass(frozen=True)
class Audience:
    """The readers of a page. By default, they see no value from any row.

    A report can be limited to a *selection* of tables (`only`), to be sent to one supplier. It then names no other
    table, and shows no row that may be another supplier's. With `samples`, readers may see values from rows. Sensitive
    values are masked all the same, unless `show_sensitive` is set too.
    """

    only: Sequence[str] = ()
    samples: bool = False
    show_sensitive: bool = False

    @property
    def sees_quotes(self) -> bool:
        """Whether errors, anomalies and profiles may quote values. Nothing says which supplier those are from."""
        return self.samples and not self.only

    def sees_table(self, name: str) -> bool:
        return not self.only or name in self.only

    def without_other_tables(self, text: str, tables: Iterable[str]) -> str:
        """The text with "another table" in place of each of these `tables` that is outside the selection."""
        for name in sorted((name for name in tables if not self.sees_table(name)), key=len, reverse=True):
            text = re.sub(rf"(the table )?(?<![\w.]){re.escape(name)}(?!\w)", "another table", text)
        return text

    def shown_health(self, health: TableHealth) -> TableHealth:
        """A table's health as these readers may see it."""
        freshness = health.node.table.freshness
        if freshness and freshness.column and not self.sees_quotes:
            health = replace(health, newest=None)  # It is a value of that column.
        if not self.sees_quotes:
            health = replace(health, status=_without_quotes(health.status))
        if not self.only:
            return health
        blocker = health.blocker
        if blocker and not self.sees_table(blocker.table):
            blocker = replace(blocker, table="a table upstream")
        return replace(
            health,
            blocker=blocker,
            refusal=health.refusal and "Another pipeline owns this table.",
            missing_input=health.missing_input and "it reads a table that does not exist.",
            read_error=health.read_error and "A file of this table, or of one upstream, is missing or damaged.",
        )


def _without_quotes(status: TableStatus) -> TableStatus:
    """The status with no value from any row. A message or a reason that may quote a row is left empty."""
    failure = status.failure
    if failure:
        stopped_by = [result.without_values() for result in failure.stopped_by]
        failure = replace(failure, message="", stopped_by=stopped_by, quotes=[])
    return replace(
        status,
        failure=failure,
        held_back_files=[replace(file, reason="") for file in status.held_back_files],
        anomalies=[delivery.masked(lambda _: True) for delivery in status.anomalies],
    )
