"""Converting the text of a Lakeflow read of files to typed rows, and rescuing the values that do not fit.

The files are loaded into a bronze table as text, and the read becomes a view that converts that text. The types that
the user has not declared come from file_inference.py. In each function, `spec` has the options of the read.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.catalog.state import state_of
from medallion_assets.model.tables import FileTypes
from medallion_quality.contracts.contract import Column, Contract, unconverted
from medallion_quality.conversion.readers.json_parts import CONTAINERS
from medallion_quality.conversion.readers.json_text import as_json, json_object, json_string, member
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import INTERNAL, identifier, visible
from medallion_resources.delta.protocol.row_ids import BATCH, ROW
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import (
    FILE_DETAILS,
    FILE_PATH,
    FILE_SIZE,
    PROVENANCE,
    ROW_INDEX,
    clean_name,
)
from medallion_resources.sources.spark_rules import RECORD_TEXT

# The values of a row's columns that the read leaves out, as members of a JSON object.
_LEFT_OUT = f"{INTERNAL}left_out"


def contract(spec: FileTypes, types: dict[str, Any], from_folders: Collection[str], name: str) -> Contract:
    """The contract that converts bronze's text to these `types`, or to the types that the user has declared.

    One rule, which has this `name`, covers all columns, because checks are declared before any file is seen.
    """
    columns = []
    for field in _fields(spec, types, from_folders):
        reader = Reader() if clean_name(field.name) in from_folders else spec.reader
        columns.append(Column(field.name, field.dataType, required=False, reader=reader))
    condition = _all_fit(columns)
    names = {column.name for column in columns}
    if spec.rescued_in and spec.rescued_in not in names:
        columns.append(Column(spec.rescued_in, T.StringType(), required=False))
    if spec.corrupt_in:
        columns.append(Column(RECORD_TEXT, T.StringType(), required=False))
    columns += [Column(each, None) for each in PROVENANCE if each not in names]
    columns += [Column(each, T.LongType(), required=False) for each in FILE_DETAILS if spec.details]
    return Contract(tuple(columns), (replace(spec.rule, name=name, condition=condition),), trim=False)


def _all_fit(columns: Sequence[Column]) -> str:
    """SQL: whether each of a row's values from its file has been converted. Those are the columns with a reader."""
    fits = [f"{unconverted(position)} IS NULL" for position, column in enumerate(columns) if column.reader]
    return " AND ".join(fits) or "TRUE"


def _fields(spec: FileTypes, types: dict[str, Any], from_folders: Collection[str]) -> list[T.StructField]:
    """The columns that the read gives, in order."""
    inferred = {name: T.StructField.fromJson({"name": name, "type": kind}) for name, kind in types.items()}
    declared = {clean_name(field.name): field for field in spec.declared}
    if spec.only_declared:
        of_folders = {
            name: field for name, field in inferred.items() if spec.types_folder_columns and name in from_folders
        }
        # Spark puts the columns from folders last, also those that the schema has.
        of_files = [field for name, field in declared.items() if name not in of_folders]
        return [*of_files, *(declared.get(name, field) for name, field in of_folders.items())]
    fields = inferred | declared
    for (column, *path), hinted in spec.field_hints:
        field = fields.get(clean_name(column), T.StructField(column, T.StringType()))
        fields[clean_name(column)] = T.StructField(field.name, _with_hint(field.dataType, path, hinted))
    return list(fields.values())


def _with_hint(kind: T.DataType, path: Sequence[str], hinted: T.DataType) -> T.DataType:
    """The type with `hinted` at this path inside it. An array has the part `element`, and a map `key` and `value`."""
    if not path:
        return hinted
    step, rest = path[0].lower(), path[1:]
    if isinstance(kind, T.MapType) and step == "key":
        return T.MapType(_with_hint(kind.keyType, rest, hinted), kind.valueType)
    if isinstance(kind, T.MapType) and step == "value":
        return T.MapType(kind.keyType, _with_hint(kind.valueType, rest, hinted))
    if step == "element" and not isinstance(kind, T.StructType):
        element = kind.elementType if isinstance(kind, T.ArrayType) else T.StringType()
        return T.ArrayType(_with_hint(element, rest, hinted))
    members = {field.name: field.dataType for field in kind} if isinstance(kind, T.StructType) else {}
    name = next((each for each in members if each.lower() == step), path[0])
    members[name] = _with_hint(members.get(name, T.StringType()), rest, hinted)
    return T.StructType([T.StructField(each, its_type) for each, its_type in members.items()])


def with_left_out(frame: DataFrame, spec: FileTypes, converting: Contract, resolver: Resolver) -> DataFrame:
    """Bronze's rows, with an internal column that keeps what the `converting` contract has no column for."""
    if not spec.rescued_in:
        return frame
    columns = visible(frame.columns)
    converted = {resolver.find_source(name, columns) for name in converting.names}
    left_out = [name for name in columns if name not in converted]
    members = [member(resolver.header_of(name), _as_json(identifier(name), spec)) for name in left_out]
    joined = f"nullif(concat_ws(',', {', '.join(members)}), '')" if members else "CAST(NULL AS STRING)"
    return frame.withColumn(_LEFT_OUT, F.expr(joined))


def with_rescued(converted: DataFrame, spec: FileTypes, converting: Contract, resolver: Resolver) -> DataFrame:
    """The converted rows with their rescued-data column filled, if `spec` has one.

    That column is a JSON object with the values that did not fit or were left out, by their headers in the file, and
    with the file's path. It is NULL for a row that has no such value.
    """
    if not spec.rescued_in:
        return converted
    members, lost_values = [], [_LEFT_OUT]
    for position, column in enumerate(converting.columns):
        if column.reader and not isinstance(column.kind, T.StringType):
            lost = unconverted(position)
            json = lost if isinstance(column.kind, CONTAINERS) else _as_json(lost, spec)
            members.append(member(resolver.header_of(column.name), json))
            lost_values.append(lost)
    rescued = json_object([*members, _LEFT_OUT, member("_file_path", json_string(FILE_PATH))])
    has_any = f"coalesce({', '.join(lost_values)}, NULL) IS NOT NULL"
    return converted.withColumn(spec.rescued_in, F.expr(f"CASE WHEN {has_any} THEN {rescued} END"))


def with_corrupt_records(converted: DataFrame, spec: FileTypes, converting: Contract) -> DataFrame:
    """The converted rows, with the record's text in the column `corrupt_in` wherever a value did not fit."""
    if not spec.corrupt_in:
        return converted
    all_fit = F.expr(_all_fit(converting.columns))
    text = F.coalesce(F.col(identifier(spec.corrupt_in)), F.when(~all_fit, F.col(RECORD_TEXT)))
    return converted.withColumn(spec.corrupt_in, text)


def _as_json(text: str, spec: FileTypes) -> str:
    """SQL: a text of bronze as a JSON value. Every value of a CSV file is a string."""
    return json_string(text) if spec.reader.format == "csv" else as_json(text)


def with_details(rows: DataFrame, bronze: TableVersion) -> DataFrame:
    """Bronze's rows with two more columns: the size of the row's file, and the row's index in that file."""
    deliveries = state_of(bronze).loads.deliveries
    sizes = rows.sparkSession.createDataFrame(
        [(each.batch, each.size) for each in deliveries], f"{BATCH} BIGINT, {FILE_SIZE} BIGINT"
    )
    return rows.join(sizes, BATCH, "left").withColumn(ROW_INDEX, F.col(ROW) - 1)
