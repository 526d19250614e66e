"""The numbers behind the report, read from the lake without Spark."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from medallion_assets.model.graph import Node, Pipeline
from medallion_assets.quarantine import table as quarantine
from medallion_assets.refresh.columns import shown
from medallion_assets.refresh.history import RULE_RESULTS
from medallion_assets.refresh.integrity import require_intact
from medallion_assets.refresh.kinds import strategy_of
from medallion_assets.refresh.samples import plain, python_value
from medallion_quality.rules import Notice
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.landing.names import FILE_MODIFIED_AT, FILE_PATH, INGESTED_AT

_FILES, _SAMPLES = 10, 10


@dataclass(frozen=True)
class Point:
    """One rule in one update."""

    when: dt.datetime
    rows: int
    failed: int
    committed: bool

    @property
    def share(self) -> float:
        return self.failed / self.rows


@dataclass(frozen=True)
class RuleFigures:
    """One rule's results. `counted` are the updates whose rows the table still holds, so no row is counted twice."""

    name: str
    action: str
    text: str
    history: list[Point]
    counted: list[Point]

    @property
    def rows(self) -> int:
        return sum(point.rows for point in self.counted)

    @property
    def failed(self) -> int:
        return sum(point.failed for point in self.counted)

    @property
    def stopped(self) -> int:
        """The rows that broke it in the latest update, if that failed."""
        return self.history[-1].failed if self.history and not self.history[-1].committed else 0

    @property
    def ever_broken(self) -> bool:
        return any(point.failed for point in self.history)


@dataclass
class TableFigures:
    """One table's part of the report. `files` are (file, rows in quarantine, the rule that most of them broke)."""

    name: str
    layer: str
    description: str | None
    kept: int = 0
    superseded: int = 0
    quarantined: int = 0
    released: int = 0
    last_failed: bool = False
    rules: list[RuleFigures] = field(default_factory=list)
    files: list[tuple[str, int, str]] = field(default_factory=list)
    samples: list[dict[str, Any]] = field(default_factory=list)

    @property
    def rows_in(self) -> int:
        return self.kept + self.superseded + self.quarantined


def table_figures(pipeline: Pipeline, lake: Lake, only: Sequence[str], samples: bool) -> Iterator[TableFigures]:
    results = lake.open(RULE_RESULTS)
    for node in (node for name, node in pipeline.nodes.items() if not only or name in only):
        require_intact(lake, node)
        figures = TableFigures(node.name, node.table.layer, node.table.comment)
        if snapshot := lake.open(node.name):
            figures.kept = snapshot.rows
            figures.superseded = strategy_of(node).rows_superseded(lake)
        if held := lake.open(node.quarantine_name):
            _add_quarantine(figures, held, samples)
        rows = results.dataset().to_table(filter=pc.field("table_name") == node.name) if results else None
        _add_rules(figures, node, rows.sort_by("updated_at").to_pylist() if rows else [])
        yield figures


def _add_rules(figures: TableFigures, node: Node, history: list[dict[str, Any]]) -> None:
    figures.last_failed = bool(history) and history[-1]["status"] == "failed"
    updates = [row for row in history if row["operation"] != "replay"]
    points: dict[str, list[Point]] = defaultdict(list)
    rebuilt_at = None
    for row in updates:
        committed = row["status"] != "failed"
        if committed and (row["operation"] == "full_refresh" or not node.table.kind.is_incremental):
            rebuilt_at = row["updated_at"]
        if rows := row["passed"] + row["failed"]:
            points[row["rule_name"]].append(Point(row["updated_at"], rows, row["failed"], committed))
    for name, rule in node.checks.items():
        if not isinstance(rule, Notice):
            counted = [p for p in points[name] if p.committed and (rebuilt_at is None or p.when >= rebuilt_at)]
            figures.rules.append(RuleFigures(name, rule.action, rule.text, points[name], counted))
    figures.rules.sort(key=lambda rule: (-rule.failed, -sum(point.failed for point in rule.history)))


def _add_quarantine(figures: TableFigures, held: Snapshot, samples: bool) -> None:
    dataset, waiting = held.dataset(), pc.field(quarantine.RELEASED_AT).is_null()
    figures.quarantined = dataset.count_rows(filter=waiting)
    figures.released = held.rows - figures.quarantined
    rows: Counter[str] = Counter()
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    if FILE_PATH in held.schema.names:
        for batch in dataset.to_batches([FILE_PATH, quarantine.BROKEN_RULES], waiting):
            for file, rules in zip(*batch.to_pydict().values(), strict=True):
                rows[file] += 1
                reasons[file].update(rules)
    figures.files = [
        (file, count, reasons[file].most_common(1)[0][0]) for file, count in rows.most_common(_FILES) if file
    ]
    if samples:
        left_out = {FILE_MODIFIED_AT, INGESTED_AT, quarantine.QUARANTINED_AT, quarantine.RUN_ID, quarantine.RELEASED_AT}
        columns = [name for name in shown(held.schema).names if name not in left_out]
        first = dataset.head(_SAMPLES, columns=columns, filter=waiting)
        figures.samples = [plain(python_value(row)) for row in first.to_struct_array()]
