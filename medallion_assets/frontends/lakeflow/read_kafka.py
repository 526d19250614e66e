"""Lakeflow's reads of Kafka, `read_kafka(…)` and `format("kafka")`, as inputs of a table.

Each read becomes a bronze table that loads the messages as text, and a view that gives them Databricks' columns.
"""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.frontends.lakeflow.project.declarations import Reference
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.sql.query import SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import PLACEHOLDER
from medallion_assets.model.builder import build_table
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.tables import Flow, Input, View
from medallion_resources.sources.column_names import FILE_MODIFIED_AT
from medallion_resources.sources.kafka import columns
from medallion_resources.sources.kafka.settings import Connection


def _binary(text: str, base64: str) -> str:
    """SQL: the bytes that bronze has in one of two columns."""
    return f"coalesce(CAST({text} AS BINARY), unbase64({base64}))"


_COLUMNS = {
    "key": _binary(columns.KEY, columns.KEY_BASE64),
    "value": _binary(columns.VALUE, columns.VALUE_BASE64),
    "topic": columns.TOPIC,
    "partition": f"CAST({columns.PARTITION} AS INT)",
    "offset": f"CAST({columns.OFFSET} AS BIGINT)",
    "timestamp": FILE_MODIFIED_AT,
    "timestampType": f"CAST({columns.TIMESTAMP_TYPE} AS INT)",
}
# The array is parsed within an object, because Sail's `from_json` takes no other JSON.
_HEADERS = (
    f"transform(from_json(concat('{{\"list\": ', {columns.HEADERS}, '}}'), "
    "'list ARRAY<STRUCT<key: STRING, value: STRING, value_base64: STRING>>').list, "
    f"header -> named_struct('key', header.key, 'value', {_binary('header.value', 'header.value_base64')}))"
)


def written_topics(reference: Reference, all_reads: Sequence[Reference]) -> str:
    """Return what tells this read from the others of its query: its topics, and its brokers only if that is needed."""
    source = reference.kafka
    assert source
    has_namesake = any(each.kafka and each.kafka != source and each.kafka.path == source.path for each in all_reads)
    servers = source.connection.options["bootstrap.servers"]
    return f"{source.path} {source.partitions} {servers}" if has_namesake else source.path


def kafka_input(reference: Reference, names: Sequence[str], catalog: str | None, reader: str, paths: Paths) -> Input:
    """Return the input through which the table `reader` reads these messages.

    `names` are the name of their bronze table, which is in `catalog`, and then any that it had before.
    """
    source, source_location, stream = reference.kafka, reference.source_location, reference.stream
    assert source
    if isinstance(certificates := source.connection.options.get("ssl.ca.location"), str):
        located = {"ssl.ca.location": paths.locate(certificates).address}
        source = replace(source, connection=Connection({**source.connection.options, **located}))
    bronze = build_table(
        names[0], "bronze", source_location, Loaded(source), {"renamed_from": names[1:]}, loads_for=reader
    )
    selected = _COLUMNS | {"headers": _HEADERS} if source.headers else _COLUMNS
    select_list = ", ".join(f"{value} AS `{name}`" for name, value in selected.items())
    query = SqlQuery(f"SELECT {select_list} FROM {PLACEHOLDER}0", source_location)
    flow = Flow("messages", (Input(replace(bronze, catalog=catalog), stream),), query, source_location)
    return Input(View(f"{bronze.name}_typed", flow), stream)
