"""The numbers, rules, columns and examples of one table, as its audience may see them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from medallion_assets.catalog.integrity import require_intact
from medallion_assets.catalog.state import state_of
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.service.browsing.results import Page, Paging
from medallion_assets.service.figures.held_rows import first_held_rows, held_rows_by_file, held_rows_filter
from medallion_assets.service.health.reading import HealthReader
from medallion_assets.service.health.table_health import TableHealth
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.status import Corrections, TableStatus, require_used
from medallion_assets.service.tables.audience import Audience
from medallion_assets.service.tables.columns import TableColumn, columns_of
from medallion_assets.service.tables.deliveries import ShownDelivery, deliveries_of
from medallion_assets.service.tables.rules import RuleFigures, rule_figures
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import FILE_PATH

NEWEST_DELIVERIES = Paging(limit=10)


@dataclass(frozen=True)
class TableFigures:
    """All that is shown of one table. Nothing in it has to be kept from the audience that it was read for.

    `files` has the landed files with held rows, the worst first, each as (path, held rows, the rule that most of them
    broke). Only a report has `samples`, which are some held rows. A refused or unreadable table has only its `health`.
    """

    health: TableHealth
    rules: Sequence[RuleFigures] = ()
    columns: Sequence[TableColumn] = ()
    deliveries: Page[ShownDelivery] = field(default_factory=Page)
    files: Sequence[tuple[str, int, str]] = ()
    samples: Sequence[dict[str, Any]] = ()
    description: str = ""

    @property
    def node(self) -> Node:
        return self.health.node

    @property
    def name(self) -> str:
        return self.health.name

    @property
    def status(self) -> TableStatus:
        return self.health.status

    @property
    def corrections(self) -> Corrections:
        return self.health.corrections

    @property
    def kept(self) -> int:
        return self.status.rows or 0

    @property
    def blocking_files(self) -> list[str]:
        """The landed files of the example rows that made the last update fail. Other files may have such rows too."""
        results = self.status.failure.stopped_by if self.status.failure else []
        files = [sample.get("file") or sample.get(FILE_PATH) for result in results for sample in result.samples]
        return list(dict.fromkeys(filter(None, files)))

    @property
    def named_files(self) -> set[str]:
        """The deliveries and the files that a steward may want to withdraw."""
        names = {each.name for each in self.deliveries.items} | {each.name for each in self.status.anomalies}
        return names | {*self.blocking_files, *(each.file for each in self.status.held_back_files)}

    @property
    def in_other_files(self) -> int:
        """The held rows whose landed file is not known, or may not be shown."""
        return self.status.held - sum(rows for _, rows, _ in self.files)


def table_figures(
    pipeline: Pipeline,
    lake: Lake,
    only: Sequence[str],
    samples: bool,
    show_sensitive: bool = False,
    made_elsewhere: Collection[str] = (),
) -> Iterator[TableFigures]:
    """The figures for a report on the tables in `only`, or on all if that is empty.

    `Audience` and `HealthReader` explain the options. A damaged table raises `DamagedTable`.
    """
    require_used(pipeline, lake)
    audience = Audience(only, samples, show_sensitive)
    reader = HealthReader(pipeline, lake, made_elsewhere, show_sensitive, own_rows_only=bool(only))
    for node in pipeline.nodes.values():
        if audience.sees_table(node.name):
            require_intact(lake, node)
            figures = figures_of(pipeline, lake, reader.health_of(node), audience)
            yield replace(figures, samples=_samples(lake, node, audience)) if figures.status.held else figures


def figures_of(
    pipeline: Pipeline, lake: Lake, health: TableHealth, audience: Audience, paging: Paging = NEWEST_DELIVERIES
) -> TableFigures:
    """The figures of the table that has this health, with the page of its deliveries that `paging` says."""
    node = health.node
    health = audience.shown_health(health)
    if not health.has_counts:
        return TableFigures(health)
    table, quarantine = lake.open(node.name), lake.open(node.quarantine_name)
    files = []
    if health.status.held and quarantine:
        files = held_rows_by_file(node, quarantine, _private_schemas(table, audience))
    rules = rule_figures(lake, node, health.status, audience)
    deliveries = deliveries_of(lake, node, audience, paging)
    figures = TableFigures(
        health, rules, columns_of(lake, node), deliveries, files, description=node.table.comment or ""
    )
    if not audience.only:
        return figures
    return _without_other_tables(figures, audience, {*pipeline.nodes, *node.inputs, *state_of(table).progress.upstream})


def _private_schemas(table: TableVersion | None, audience: Audience) -> list[int]:
    """The quarantine schemas whose rows a selection leaves out. A view that is joined in may be another supplier's."""
    schemas = state_of(table).progress.quarantine_schemas
    return [number for number, schema in enumerate(schemas) if audience.only and schema.is_static]


def _samples(lake: Lake, node: Node, audience: Audience) -> list[dict[str, Any]]:
    quarantine = lake.open(node.quarantine_name)
    if quarantine is None or not audience.samples:
        return []
    private_schemas = _private_schemas(lake.open(node.name), audience)
    mask = mask_of(lake, node, audience.show_sensitive)
    return first_held_rows(quarantine, held_rows_filter(quarantine, private_schemas), mask, bool(private_schemas))


def _without_other_tables(figures: TableFigures, audience: Audience, tables: set[str]) -> TableFigures:
    """The figures with no name of a table outside the selection. A load from Kafka, for example, is named after one."""

    def shown(text: str) -> str:
        return audience.without_other_tables(text, tables)

    anomalous = []
    for delivery in figures.status.anomalies:
        anomalies = tuple(replace(each, sentence=shown(each.sentence)) for each in delivery.anomalies)
        anomalous.append(replace(delivery, name=shown(delivery.name), anomalies=anomalies))
    deliveries = [
        replace(each, name=shown(each.name), anomalies=tuple(map(shown, each.anomalies)))
        for each in figures.deliveries.items
    ]
    return replace(
        figures,
        health=replace(figures.health, status=replace(figures.status, anomalies=anomalous)),
        description=shown(figures.description),
        rules=[replace(rule, words=shown(rule.words)) for rule in figures.rules],
        columns=[replace(column, comment=shown(column.comment)) for column in figures.columns],
        deliveries=replace(figures.deliveries, items=tuple(deliveries)),
    )
