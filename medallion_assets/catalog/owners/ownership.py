"""Which pipeline owns a table. A table's *owner* is the one pipeline that may write it."""

from medallion_assets.model.graph import Pipeline
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.record import LakeRecord


def describe_owner(record: LakeRecord, owner: str) -> str:
    """The owner for a message, as in "the pipeline 'sales' (last run from /srv/sales/pipeline.py on etl-1)"."""
    latest = record.pipelines[owner].latest
    who = f"the pipeline {latest.name!r}" if latest.name else "a pipeline with the default name"
    return f"{who} (last run from {latest.path} on {latest.host})"


def other_owner(lake: Lake, pipeline: Pipeline, table: str) -> str | None:
    """The id of the pipeline that owns the table of this local name, unless that is `pipeline` itself or nobody."""
    entry = lake.record.tables.get(lake.names.full_name(table))
    if entry is None or entry.owner is None or pipeline.identity is None:
        return None
    latest = lake.record.pipelines[entry.owner].latest
    return None if (latest.name, latest.path) == (pipeline.identity.name, str(pipeline.identity.path)) else entry.owner
