"""Entering a pipeline's tables in the lake's record, before any of them is written.

The record says what each table has ever read, and where it has stored rows. Erasure, withdrawal and maintenance follow
it, and not today's definitions, which may have been edited since.
"""

from dataclasses import replace

from medallion_assets.catalog.owners.ownership import ownership_of
from medallion_assets.model.events.names import published_log
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.record import LakeRecord, TableRecord


def record_table(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Make sure that the record describes this table, which is about to be written.

    Usually it does, and this only reads. Otherwise all tables of the pipeline are entered, in one write.
    """
    if not _is_described(lake, pipeline, node):
        lake.amend_record(lambda _: _with_pipeline(lake, pipeline))


def _is_described(lake: Lake, pipeline: Pipeline, node: Node) -> bool:
    record, ownership = lake.record, ownership_of(lake, pipeline)
    has_entry = record.tables.get(lake.names.full_name(node.name)) == _table_record(lake, record, node)
    return ownership.is_recorded(node) and (has_entry or node.name in ownership.refused)


def _with_pipeline(lake: Lake, pipeline: Pipeline) -> LakeRecord:
    """The lake's record with the pipeline and its tables. The entries of other pipelines' tables stay as they are."""
    ownership = ownership_of(lake, pipeline)
    own = {name: node for name, node in pipeline.nodes.items() if name not in ownership.refused}
    record = ownership.claiming(own)
    entries = {lake.names.full_name(name): _table_record(lake, record, node) for name, node in own.items()}
    return replace(record, tables=record.tables | entries)


def _table_record(lake: Lake, record: LakeRecord, node: Node) -> TableRecord:
    """The table's entry in the record, with today's inputs and stores added to those that it had before."""
    full_name = lake.names.full_name
    known = record.tables.get(full_name(node.name), TableRecord())
    origin = node.table.loaded_from
    event_log = published_log(origin.bundle, origin.key) if origin and origin.bundle and origin.key else None
    return replace(
        known.with_marks(node.marks),
        reads=sorted({*known.reads, *map(full_name, node.data_inputs)}),
        stores=sorted({*known.stores, *map(full_name, [*node.stores, node.fixes_name])}),
        joins=sorted({*known.joins, *map(full_name, node.joined_inputs)}),
        needs_arrival_order=node.needs_arrival_order,
        is_made_by_sql=False,
        event_log=event_log and full_name(event_log),
    )
