"""Entering a pipeline's tables in the lake's record, before any of them is written.

The record says what each table has ever read, and where it has stored rows. Erasure, withdrawal and maintenance follow
it, and not today's definitions, which may have been edited since.
"""

from dataclasses import replace

from medallion_assets.catalog.catalogs import record_catalogs
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.record import LakeRecord, TableRecord


def register(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Make sure that the record describes this table, which is about to be written.

    Usually it does, and this only reads. Otherwise all tables of the pipeline are entered, in one write.
    """
    record_catalogs(lake, node.name)
    record = lake.record
    is_described = record.tables.get(lake.names.full_name(node.name)) == _table_record(lake, record, node)
    if not is_described:
        lake.amend_record(lambda latest: _with_pipeline(lake, latest, pipeline))


def _with_pipeline(lake: Lake, record: LakeRecord, pipeline: Pipeline) -> LakeRecord:
    entries = {lake.names.full_name(name): _table_record(lake, record, node) for name, node in pipeline.nodes.items()}
    return replace(
        record,
        layout_format=lake.layout_format,
        tables=record.tables | entries,
    )


def _table_record(lake: Lake, record: LakeRecord, node: Node) -> TableRecord:
    """The table's entry in the record, with today's inputs and stores added to those that it had before."""
    full_name = lake.names.full_name
    known = record.tables.get(full_name(node.name), TableRecord())
    return replace(
        known,
        reads=sorted({*known.reads, *map(full_name, node.data_inputs)}),
        stores=sorted({*known.stores, *map(full_name, [*node.stores, node.fixes_name])}),
    )
