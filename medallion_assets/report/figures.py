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
from medallion_assets.refresh.state import state_of
from medallion_quality.rules import Notice, Reference, TableRule
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.errors import WrongSetting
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
    def in_other_files(self) -> int:
        """The rows in quarantine that `files` leaves out."""
        return self.quarantined - sum(rows for _, rows, _ in self.files)

    @property
    def rows_in(self) -> int:
        return self.kept + self.superseded + self.quarantined


def table_figures(pipeline: Pipeline, lake: Lake, only: Sequence[str], samples: bool) -> Iterator[TableFigures]:
    if not any(map(lake.has_log, [RULE_RESULTS, *pipeline.nodes])):
        raise WrongSetting(f"The lake {lake.root} has none of the pipeline's tables. Check --lake, or run it first.")
    results = lake.open(RULE_RESULTS)
    for node in (node for name, node in pipeline.nodes.items() if not only or name in only):
        require_intact(lake, node)
        figures = TableFigures(node.name, node.table.layer, node.table.comment)
        if snapshot := lake.open(node.name):
            figures.kept = snapshot.rows
            figures.superseded = strategy_of(node).rows_superseded(lake)
        if held := lake.open(node.quarantine_name):
            shapes = state_of(snapshot).progress.shapes
            # A selection is sent to one supplier, and the rows of a view that is joined in may be another's.
            withheld = [number for number, shape in enumerate(shapes) if shape.whole] if only else []
            dropping = {name for name, rule in node.checks.items() if rule.action == "drop"}
            _add_quarantine(figures, held, withheld, dropping, samples)
        rows = results.dataset().to_table(filter=pc.field("table_name") == node.name) if results else None
        _add_rules(figures, node, rows.sort_by("updated_at").to_pylist() if rows else [], only)
        yield figures


def _add_rules(figures: TableFigures, node: Node, history: list[dict[str, Any]], only: Sequence[str]) -> None:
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
            other = rule.table if isinstance(rule, Reference | TableRule) else None
            text = rule.text.replace(other, "another table") if other and only and other not in only else rule.text
            figures.rules.append(RuleFigures(name, rule.action, text, points[name], counted))
    figures.rules.sort(key=lambda rule: (-rule.failed, -sum(point.failed for point in rule.history)))


def _add_quarantine(
    figures: TableFigures, held: Snapshot, withheld: list[int], dropping: set[str], samples: bool
) -> None:
    """Rows of the `withheld` shapes are only counted. `dropping` are the rules that put a row in quarantine."""
    dataset, waiting = held.dataset(), pc.field(quarantine.RELEASED_AT).is_null()
    figures.quarantined = dataset.count_rows(filter=waiting)
    figures.released = held.rows - figures.quarantined
    if withheld:
        waiting &= ~pc.field(quarantine.SHAPE).isin(withheld)
    rows: Counter[str] = Counter()
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    if FILE_PATH in held.schema.names:
        for batch in dataset.to_batches([FILE_PATH, quarantine.BROKEN_RULES], waiting):
            for file, rules in zip(*batch.to_pydict().values(), strict=True):
                rows[file] += 1
                reasons[file].update([rule for rule in rules if rule in dropping] or rules)
    figures.files = [
        (file, count, reasons[file].most_common(1)[0][0]) for file, count in rows.most_common(_FILES) if file
    ]
    if samples:
        left_out = {FILE_MODIFIED_AT, INGESTED_AT, quarantine.QUARANTINED_AT, quarantine.RUN_ID, quarantine.RELEASED_AT}
        columns = [name for name in shown(held.schema).names if name not in left_out]
        first = dataset.head(_SAMPLES, columns=columns, filter=waiting)
        if withheld:  # Their columns are empty here, but the names would show.
            first = first.select([name for name in columns if first[name].null_count < len(first)])
        figures.samples = [plain(python_value(row)) for row in first.to_struct_array()] if len(first) else []
