"""Giving types to the columns of a Lakeflow `read_files(...)`.

The files are loaded into a bronze table as text, and `read_files` becomes a view that converts that text. A column's
type is declared by the user, given by the file's format (as in Parquet), or inferred from its values in the first load
that has any. The type is then kept in the state of the table that reads the view, so later files cannot change it.

In each function, `spec` has the options that the user gave to `read_files`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.catalog.state import state_of
from medallion_assets.model.tables import FileTypes
from medallion_quality.contracts.contract import Column, Contract, unconverted
from medallion_quality.profiling.inference import plain_type
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import identifier, visible
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ROW
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import (
    FILE_DETAILS,
    FILE_PATH,
    FILE_SIZE,
    INGESTED_AT,
    PROVENANCE,
    ROW_INDEX,
    clean_name,
)

_DISTINCT_VALUES = 100_000


def infer(spec: FileTypes, bronze: TableVersion, known: dict[str, Any]) -> dict[str, Any]:
    """The Spark type of each column, as JSON: the `known` types, and one for each column that is new in bronze."""
    declared = {clean_name(name) for name in spec.declared.names}
    loads = state_of(bronze).loads
    columns = loads.first_columns if spec.frozen else loads.columns
    new = [name for name in columns if name not in known]

    given_by_format = {}
    to_infer = []
    if spec.infer:
        for name in new:
            if loads.given_types.get(name):
                given_by_format[name] = loads.given_types[name]
            elif not spec.only_declared and name not in declared:
                to_infer.append(name)

    values = _values_of_first_load(bronze, to_infer)
    types = dict(known)
    for name in new:
        types[name] = given_by_format.get(name) or type_of(values.get(name, ()), spec).jsonValue()
    return types


def type_of(values: Iterable[str], spec: FileTypes) -> T.DataType:
    """The type that these texts stand for. Integers in JSON files are always BIGINT."""
    kind = plain_type(values, nested=spec.json)
    return T.LongType() if spec.json and kind == T.IntegerType() else kind


def contract(spec: FileTypes, types: dict[str, Any], name: str) -> Contract:
    """The contract that converts bronze's text to these `types`, or to the types that the user has declared.

    One rule, which has this `name`, covers all columns, because checks are declared before any file is seen.
    """
    inferred = [T.StructField.fromJson({"name": name, "type": kind}) for name, kind in types.items()]
    declared = {clean_name(field.name): field for field in spec.declared}
    fields = [] if spec.only_declared else [declared.pop(field.name, field) for field in inferred]
    columns = [Column(field.name, field.dataType, required=False) for field in [*fields, *declared.values()]]
    rule = replace(spec.rule, name=name)
    condition = " AND ".join(f"{unconverted(position)} IS NULL" for position in range(len(columns))) or "TRUE"
    names = {column.name for column in columns}
    added_columns = [Column(each, None) for each in (spec.rescued_in, *PROVENANCE) if each and each not in names]
    added_columns += [Column(each, T.LongType(), required=False) for each in FILE_DETAILS if spec.details]
    return Contract((*columns, *added_columns), (replace(rule, condition=condition),), trim=False)


def with_rescued(frame: DataFrame, spec: FileTypes, converting: Contract, resolver: Resolver) -> DataFrame:
    """The rows with a rescued-data column, if `spec` asks for one.

    That column has the values which the `converting` contract has no column for, as a JSON object by their headers in
    the file. It is NULL for a row that has no such value.
    """
    if not spec.rescued_in:
        return frame
    columns = visible(frame.columns)
    converted = {resolver.find_source(name, columns) for name in converting.names}
    values = {resolver.header_of(name): F.col(identifier(name)) for name in columns if name not in converted}
    rescued = F.lit(None).cast("string")
    if values:
        members = [*(value.alias(header) for header, value in values.items()), F.col(FILE_PATH).alias("_file_path")]
        rescued = F.when(F.coalesce(*values.values()).isNotNull(), F.to_json(F.struct(*members)))
    return frame.withColumn(spec.rescued_in, rescued)


def with_details(rows: DataFrame, bronze: TableVersion) -> DataFrame:
    """Bronze's rows with two more columns: the size of the row's file, and the row's index in that file."""
    deliveries = state_of(bronze).loads.deliveries
    sizes = rows.sparkSession.createDataFrame(
        [(each.batch, each.size) for each in deliveries], f"{BATCH} BIGINT, {FILE_SIZE} BIGINT"
    )
    return rows.join(sizes, BATCH, "left").withColumn(ROW_INDEX, F.col(ROW) - 1)


def _values_of_first_load(bronze: TableVersion, names: Sequence[str]) -> dict[str, set[str]]:
    """For each of these columns, its distinct values in the first load in which it has any.

    A load is told by its time, which all of its rows share.
    """
    if not names:
        return {}
    # For each column: the time of the earliest load so far in which it has a value, and its values in that load.
    first_load: dict[str, int] = {}
    values: dict[str, set[str]] = {}
    loaded_at = {delivery.batch: delivery.loaded_at for delivery in state_of(bronze).loads.deliveries}
    files = [(loaded_at.get(lowest_batch, 0), file) for file, lowest_batch, _ in bronze.bounds(BATCH)]

    for file_starts_at, data_file in sorted(files, key=lambda pair: pair[0]):
        # A column is done if it has values from before the oldest row of this file.
        unfinished = [name for name in names if first_load.get(name, file_starts_at) >= file_starts_at]
        if not unfinished:
            break
        file = StagedFile.at(bronze.locate(data_file))
        in_file = file.footer.schema.to_arrow_schema().names
        to_read = [name for name in unfinished if name in in_file]
        if not to_read:
            continue
        for batch in file.batches([INGESTED_AT, *to_read]):
            for name in to_read:
                filled = batch.filter(pc.is_valid(batch[name]))
                times = filled[INGESTED_AT].cast("int64")
                earliest = pc.min(times).as_py()
                if earliest is None or earliest > first_load.get(name, earliest):
                    continue
                if earliest != first_load.get(name):
                    first_load[name], values[name] = earliest, set()
                if len(values[name]) < _DISTINCT_VALUES:
                    values[name].update(filled[name].filter(pc.equal(times, earliest)).unique().to_pylist())
    return values
