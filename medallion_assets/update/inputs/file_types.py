"""The types of `read_files` columns: inferred from the files of the first load that has each, and kept from then on."""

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
    """`known`, which holds types as JSON, with the columns that it lacks."""
    declared = {clean_name(name) for name in spec.declared.names}
    loads = state_of(bronze).loads
    new = [name for name in (loads.first_columns if spec.frozen else loads.columns) if name not in known]
    given = {name: kind for name in new if spec.infer and (kind := loads.given_types.get(name))}
    wanted = [name for name in new if spec.infer and not spec.only_declared and name not in {*declared, *given}]
    values = _first_values(bronze, wanted)
    return known | {name: given.get(name) or type_of(values.get(name, ()), spec).jsonValue() for name in new}


def type_of(values: Iterable[str], spec: FileTypes) -> T.DataType:
    kind = plain_type(values, nested=spec.json)
    return T.LongType() if spec.json and kind == T.IntegerType() else kind


def contract(spec: FileTypes, types: dict[str, Any], name: str) -> Contract:
    """One rule, which has this `name`, covers all columns, because checks are declared before any file is seen."""
    inferred = [T.StructField.fromJson({"name": name, "type": kind}) for name, kind in types.items()]
    declared = {clean_name(field.name): field for field in spec.declared}
    fields = [] if spec.only_declared else [declared.pop(field.name, field) for field in inferred]
    columns = [Column(field.name, field.dataType, required=False) for field in [*fields, *declared.values()]]
    rule = replace(spec.rule, name=name)
    condition = " AND ".join(f"{unconverted(n)} IS NULL" for n in range(len(columns))) or "TRUE"
    names = {column.name for column in columns}
    own = [Column(each, None) for each in (spec.rescued_in, *PROVENANCE) if each and each not in names]
    own += [Column(each, T.LongType(), required=False) for each in FILE_DETAILS if spec.details]
    return Contract((*columns, *own), (replace(rule, condition=condition),), trim=False)


def with_rescued(frame: DataFrame, spec: FileTypes, kept: Contract, resolver: Resolver) -> DataFrame:
    """The rows, with the values that the contract has no column for as JSON, under their headers."""
    if not spec.rescued_in:
        return frame
    columns = visible(frame.columns)
    taken = {resolver.find_source(name, columns) for name in kept.names}
    values = {resolver.header_of(name): F.col(identifier(name)) for name in columns if name not in taken}
    rescued = F.lit(None).cast("string")
    if values:
        members = [*(value.alias(header) for header, value in values.items()), F.col(FILE_PATH).alias("_file_path")]
        rescued = F.when(F.coalesce(*values.values()).isNotNull(), F.to_json(F.struct(*members)))
    return frame.withColumn(spec.rescued_in, rescued)


def with_details(rows: DataFrame, bronze: TableVersion) -> DataFrame:
    """Bronze's rows, with the size of each one's file and its index there."""
    deliveries = state_of(bronze).loads.deliveries
    sizes = rows.sparkSession.createDataFrame(
        [(each.batch, each.size) for each in deliveries], f"{BATCH} BIGINT, {FILE_SIZE} BIGINT"
    )
    return rows.join(sizes, BATCH, "left").withColumn(ROW_INDEX, F.col(ROW) - 1)


def _first_values(bronze: TableVersion, names: Sequence[str]) -> dict[str, set[str]]:
    """For each column, its values in the first load in which it has any. All files of a load share their time."""
    first: dict[str, int] = {}
    values: dict[str, set[str]] = {}
    loaded_at = {delivery.batch: delivery.loaded_at for delivery in state_of(bronze).loads.deliveries}
    files = [(loaded_at.get(low, 0), file) for file, low, _ in bronze.bounds(BATCH)] if names else []
    for lowest, data_file in sorted(files, key=lambda pair: pair[0]):
        if all(first.get(name, lowest) < lowest for name in names):
            break
        file = StagedFile.at(bronze.locate(data_file))
        stored = file.footer.schema.to_arrow_schema().names
        open_names = [name for name in names if name in stored and first.get(name, lowest) >= lowest]
        for batch in file.batches([INGESTED_AT, *open_names]) if open_names else ():
            for name in open_names:
                filled = batch.filter(pc.is_valid(batch[name]))
                times = filled[INGESTED_AT].cast("int64")
                earliest = pc.min(times).as_py()
                if earliest is None or earliest > first.get(name, earliest):
                    continue
                if earliest != first.get(name):
                    first[name], values[name] = earliest, set()
                if len(values[name]) < _DISTINCT_VALUES:
                    values[name].update(filled[name].filter(pc.equal(times, earliest)).unique().to_pylist())
    return values
