"""Kafka as a source: a load takes the messages that are there at its start, and commits its offsets with the rows."""

import contextlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa
from pydantic import JsonValue

from medallion_assets.catalog.layout.sidecar_fields import StartingOffset
from medallion_assets.catalog.layout.state_fields import Loads, State
from medallion_assets.catalog.sidecars import STARTING_OFFSET
from medallion_assets.ingest.kafka.staging import StagedMessages, TableColumns
from medallion_assets.ingest.sources.source import Batch, Load, NothingNew, Sample, SourceBacklog, SourceReader
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import Update
from medallion_resources.errors import ResourceError, UnreadableFile
from medallion_resources.sources.column_names import LAYOUT
from medallion_resources.sources.kafka.columns import message_columns, read_values
from medallion_resources.sources.kafka.offsets import (
    Partition,
    PartitionKey,
    Position,
    ReadPlan,
    first_positions,
    plan_read,
)
from medallion_resources.sources.kafka.settings import KafkaSettings

if TYPE_CHECKING:
    from medallion_resources.sources.kafka.cluster import Cluster

_LOOK_SECONDS = 5
_SAMPLED_OFFSETS = 1000
_MOST_LOSSES_SHOWN = 3


class KafkaReader(SourceReader):
    """Reads the topics that `settings` describe. Its offset is a list with the `Position` in each partition."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings

    def read(self, load: Load) -> Batch | NothingNew:
        name, before = load.node.name, load.state.loads
        # In continuous mode, all other tables would wait with this one for a broker that is down.
        cluster = self._cluster(self.settings.timeout, patient=not load.run.is_continuous)
        if before.has_ledger and not load.is_full_refresh:
            raise Refused(f"has rows from files, and its source is now Kafka. {rebuild_remedy(name)}")
        partitions = cluster.partitions()
        stored = self._stored_positions(load.run.lake, name, before)
        # The messages that a full refresh has to find again.
        loaded = [each for each in stored or () if load.is_full_refresh and self.settings.reads_partition(*each.key)]
        if stored is None:
            stored = first_positions(partitions, cluster.starting_offsets(partitions))
        elif load.is_full_refresh:
            stored = _positions_for_reload(loaded, partitions, cluster.starting_offsets(partitions))
        plan = plan_read(self.settings, stored, partitions)
        self._require_no_loss(plan)

        kept = Loads() if load.is_full_refresh else before
        columns = TableColumns(self.settings, kept)
        staged = StagedMessages(
            load, self.settings, columns, {key[0]: each.topic_id for key, each in partitions.items()}
        )
        try:
            counts = _stage(cluster, plan, staged, loaded)
        finally:
            rows, malformed = staged.close()

        offset: JsonValue = [asdict(each) for each in plan.positions_after(counts)]
        notes = [f"Messages may be missing: {_summary(plan.losses)}."] if plan.losses else []
        if not (staged.count or load.is_full_refresh or self._lacks_columns(before)):
            if load.update.before is None:
                STARTING_OFFSET.write(load.run.lake, name, StartingOffset(str(self.settings.start), offset))
            message = "" if load.update.before else f"no messages yet in {self.settings.path}"
            moved = replace(before, offset=offset) if offset != before.offset else None
            return NothingNew(Outcome(name, "unchanged", message=message, notes=notes), moved)
        return Batch(
            rows=rows,
            malformed=malformed,
            loads=replace(kept, offset=offset, last_batch=staged.batch, headers=columns.headers, columns=columns.names),
            newest=staged.ingested_at if staged.count else load.state.newest,
            report=Outcome(name, "updated", notes=notes),
            replaces_table=load.is_full_refresh,
            remedy="A message cannot be corrected, so take strict=True off the source to quarantine it",
        )

    def backlog(self, lake: Lake, node: Node, state: State) -> SourceBacklog:
        """The rows are counted as offsets, so transactions and compaction make them seem more than they are."""
        partitions = self._cluster_for_a_look().partitions()
        stored = self._stored_positions(lake, node.name, state.loads)
        detail = f"{state.loads.last_batch} {sum(each.end for each in partitions.values())}"
        if stored is None:
            return SourceBacklog(f"{detail} new", other="it has not read its topic yet")
        plan = plan_read(self.settings, stored, partitions)
        if plan.losses:
            return SourceBacklog(f"{detail} lost", other=_summary(plan.losses))
        other = "its columns have changed" if self._lacks_columns(state.loads) else ""
        return SourceBacklog(detail, rows=sum(map(len, plan.ranges.values())), other=other)

    def sample(self, loads: Loads) -> Sample:
        """Read the last messages of each partition. Only JSON needs any, since its columns depend on them."""
        columns, problem = TableColumns(self.settings, loads), None
        values: dict[str, list[str]] = {}
        try:
            if self.settings.format == "json":
                values = self._sampled_values(columns)
        except ResourceError as error:
            problem = str(error).partition("\n")[0].rstrip(".")
        if self.settings.format == "json" and not (values or loads.columns):
            return Sample(columns.headers, {}, problem or f"there are no messages yet in {self.settings.path}")
        return Sample(columns.headers, {name: values.get(name, []) for name in columns.names}, problem)

    def parse_corrected(
        self, update: Update, loads: Loads, record: Mapping[str, Any], text: str
    ) -> dict[str, str | None]:
        """Read the text as the value of the record's message, which keeps its key, its offset and its timestamp."""
        columns, values = TableColumns(self.settings, loads), {}
        for records in read_values(pa.array([text.encode()]), self.settings.format):
            if records.malformed:
                raise UnreadableFile(records.malformed[0].reason)
            if len(records.numbers):
                names = columns.of_value(records.headers)
                values = {name: column[0].as_py() for name, column in zip(names, records.columns, strict=True)}
        if unknown := [name for name in values if name not in loads.columns]:
            raise UnreadableFile(f"the table has no column for {unknown[0]!r}")
        of_message = json.loads(record[LAYOUT])
        return values | {name: value for name, value in of_message.items() if name in loads.columns}

    def _cluster_for_a_look(self) -> "Cluster":
        """The cluster for a backlog or a sample, which must not keep a sensor or a command waiting."""
        return self._cluster(min(self.settings.timeout, _LOOK_SECONDS), patient=False)

    def _cluster(self, timeout: float, patient: bool) -> "Cluster":
        try:
            from medallion_resources.sources.kafka.cluster import Cluster
        except ImportError as error:
            raise ResourceError(
                "Kafka's client, confluent-kafka, is not installed. Install medallion-assets with the extra [kafka]."
            ) from error
        return Cluster(self.settings, timeout, patient)

    def _stored_positions(self, lake: Lake, table: str, loads: Loads) -> list[Position] | None:
        """Where the table is, or None before its first run.

        A table of JSON is created by its first message. Until then, a sidecar keeps the offsets of its first run, so
        that `start="latest"` does not move on with every run.
        """
        offset = loads.offset
        if offset is None and not loads.table_number:
            waiting = STARTING_OFFSET.read(lake, table)
            offset = waiting.offset if waiting and waiting.start == str(self.settings.start) else None
        return None if offset is None else [Position(**each) for each in cast(list[dict[str, Any]], offset)]

    def _lacks_columns(self, loads: Loads) -> bool:
        """Whether the table has to be written even without messages, for columns that its settings alone give it."""
        if self.settings.format == "json" and not loads.columns:
            return False
        return not set(TableColumns(self.settings, loads).names) <= set(loads.columns)

    def _require_no_loss(self, plan: ReadPlan) -> None:
        if plan.losses and self.settings.on_data_loss == "fail":
            raise Refused(
                f"may have missed messages: {_summary(plan.losses)}.\n  Nothing was written. To go on with the "
                "messages that Kafka still has, run once with on_data_loss='continue' "
                "(in Lakeflow, failOnDataLoss false)."
            )

    def _sampled_values(self, columns: TableColumns) -> dict[str, list[str]]:
        cluster = self._cluster_for_a_look()
        values: dict[str, list[str]] = {}
        offsets = {key: range(each.low, each.end) for key, each in cluster.partitions().items() if each.end > each.low}
        for messages in cluster.messages({key: each[-_SAMPLED_OFFSETS:] for key, each in offsets.items()}):
            texts = message_columns(messages)
            for records in read_values(messages.values, self.settings.format):
                texts |= zip(columns.of_value(records.headers), records.columns, strict=True)
            values |= {name: column[:_SAMPLED_OFFSETS].drop_null().to_pylist() for name, column in texts.items()}
        return values


def _stage(
    cluster: "Cluster", plan: ReadPlan, staged: StagedMessages, loaded: Sequence[Position]
) -> dict[PartitionKey, int]:
    """Stage the plan's messages, and return their number by partition.

    Refuse if fewer than were `loaded` are found again. Compaction takes messages out of the middle of a partition.
    """
    counts: Counter[PartitionKey] = Counter()
    missing = {each.key: each.messages for each in loaded}
    earlier = {each.key: each for each in loaded}
    with contextlib.closing(cluster.messages(plan.ranges)) as chunks:
        for messages in chunks:
            staged.add(messages)
            for key, indices in messages.indices_by_partition().items():
                counts[key] += len(indices)
                if key in earlier:
                    offsets = messages.offsets.to_numpy()[indices]
                    missing[key] -= int(((offsets >= earlier[key].first) & (offsets < earlier[key].next)).sum())
    if counts:
        topic_ids = cluster.topic_ids()
        if replaced := [topic for topic, n in counts if topic_ids.get((topic, n)) != plan.positions[topic, n].topic_id]:
            raise Refused(
                f"is left as it was: the topic {replaced[0]} was deleted while it was being loaded. Run again."
            )
    for key, count in missing.items():
        if count > 0:
            raise _would_lose_rows(earlier[key])
    return counts


def _positions_for_reload(
    loaded: Sequence[Position], partitions: Mapping[PartitionKey, Partition], starts: Mapping[PartitionKey, int]
) -> list[Position]:
    """Where a full refresh starts: at the source's `start`, but no later than the first message that was `loaded`."""
    offsets = {key: partition.low for key, partition in partitions.items()}
    for position in loaded:
        key, partition = position.key, partitions.get(position.key)
        if partition and partition.topic_id == position.topic_id and partition.low <= position.first:
            offsets[key] = max(partition.low, min(starts[key], position.first))
        elif position.messages:
            raise _would_lose_rows(position)
    return first_positions(partitions, offsets)


def _would_lose_rows(position: Position) -> Refused:
    return Refused(
        f"keeps its rows, because {position} no longer has all the messages that it loaded, and a full refresh would "
        "lose those.\n  To rebuild the tables downstream, give only those a full refresh. To give up the rows, run "
        "DROP TABLE … PURGE on this table in medallion sql, and then the pipeline."
    )


def _summary(losses: Sequence[str]) -> str:
    more = len(losses) - _MOST_LOSSES_SHOWN
    return "; ".join(losses[:_MOST_LOSSES_SHOWN]) + (f"; and {more:,} more" if more > 0 else "")
