"""Finding the type of each column of a Lakeflow read of files, whose bronze table holds the files as text.

A column's type is given by the file's format, as in Parquet, or inferred from its values. The type is then kept in the
state of the table that reads the files, so that later files cannot change a stream's columns. Types are Spark's, as
JSON. In each function, `spec` has the options of the read.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.catalog.layout.state_fields import Progress
from medallion_assets.catalog.state import state_of
from medallion_assets.model.tables import FileTypes
from medallion_quality.conversion.readers.json_parts import CONTAINERS
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.profiling.inference import common_type, inferred_type, settled
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import INGESTED_AT, clean_name
from medallion_resources.sources.files.selection import folder_columns

# A stream infers the fields of a column of JSON objects from about this many values, because each has to be parsed.
_SAMPLED_OBJECTS = 100_000


@dataclass(frozen=True)
class FoundColumns:
    """The columns of some files: their `names`, the column of each of their `headers`, and what else is known.

    `given_types` are those that the files' format states. `from_folders` come from folders such as `day=2026-01-01`.
    """

    names: Collection[str]
    headers: Mapping[str, str]
    given_types: Mapping[str, Any]
    from_folders: Collection[str]


def infer(spec: FileTypes, bronze: TableVersion, known: dict[str, Any]) -> dict[str, Any]:
    """The type of each column: the `known` types, and one for each column that is new in bronze."""
    loads = state_of(bronze).loads
    names = loads.first_columns if spec.frozen else loads.columns
    found = FoundColumns(names, loads.headers, loads.given_types, columns_from_folders(bronze))
    return _with_new_columns(spec, found, known, lambda readers: _stored_types(spec, bronze, readers))


def kept_types(progress: Progress, name: str, bronze: TableVersion | None) -> dict[str, Any]:
    """The types that a table with this `progress` has given the columns of the bronze table `name`.

    A table that has read the files and has no types for them has stored their text.
    """
    if name in progress.file_types or name not in progress.inputs:
        return progress.file_types.get(name, {})
    return dict.fromkeys(state_of(bronze).loads.columns, T.StringType().jsonValue())


def infer_from_sample(
    spec: FileTypes, found: FoundColumns, values: Mapping[str, list[str]], known: dict[str, Any]
) -> dict[str, Any]:
    """Like `infer`, for files that are not loaded yet. `values` has some values of each column."""

    def sampled_types(readers: Mapping[str, Reader]) -> dict[str, T.DataType]:
        return {name: inferred_type(pa.array(values[name], pa.string()), reader) for name, reader in readers.items()}

    return _with_new_columns(spec, found, known, sampled_types)


def columns_from_folders(bronze: TableVersion | None) -> list[str]:
    """The columns of a bronze table that come from the names of folders."""
    loads = state_of(bronze).loads
    from_folders = set(loads.from_folders)
    if loads.options_digest is None:  # The table was loaded by our own rules, under which every such folder counts.
        from_folders = {clean_name(name) for each in loads.deliveries for name, _ in folder_columns(each.key)}
    return [name for name in loads.columns if name in from_folders]


def _with_new_columns(
    spec: FileTypes,
    found: FoundColumns,
    known: dict[str, Any],
    types_of_values: Callable[[Mapping[str, Reader]], Mapping[str, T.DataType]],
) -> dict[str, Any]:
    """The `known` types, and those of the other columns. `types_of_values` infers the columns that it is given."""
    new = [name for name in found.names if name not in known]
    if spec.json:  # Spark orders the columns of JSON by their names, and puts those from folders last.
        header_of = resolver_for(found.headers).header_of
        new.sort(key=lambda name: (True, "") if name in found.from_folders else (False, header_of(name)))
    declared = {clean_name(name) for name in spec.declared.names}
    has_hinted_field = {clean_name(path[0]) for path, _ in spec.field_hints}

    given, readers = {}, {}
    for name in new:
        if name in found.from_folders:
            if spec.infer or spec.types_folder_columns:
                readers[name] = Reader()
        elif spec.infer and found.given_types.get(name):
            given[name] = found.given_types[name]
        elif (spec.infer or name in has_hinted_field) and not spec.only_declared and name not in declared:
            readers[name] = spec.reader

    inferred = types_of_values(readers)
    types = dict(known)
    for name in new:
        kind = inferred.get(name, T.NullType())
        # Spark never takes the value in a folder's name for a boolean.
        as_text = isinstance(kind, T.BooleanType) if name in found.from_folders else not spec.infer
        types[name] = given.get(name) or settled(kind, as_text).jsonValue()
    return types


def _stored_types(spec: FileTypes, bronze: TableVersion, readers: Mapping[str, Reader]) -> dict[str, T.DataType]:
    """The type of each column in `readers`, by its values in all loads or in the first load in which it has any.

    All rows of one load have the same time of ingestion, and that time identifies the load.
    """
    if not readers:
        return {}
    # For each column: the time of the earliest load so far in which it has a value, and the type of those values.
    first_load: dict[str, int] = {}
    types: dict[str, T.DataType] = {}
    values_seen: Counter[str] = Counter()
    loaded_at = {delivery.batch: delivery.loaded_at for delivery in state_of(bronze).loads.deliveries}
    files = [(loaded_at.get(lowest_batch, 0), file) for file, lowest_batch, _ in bronze.bounds(BATCH)]

    def add(name: str, texts: Any) -> None:
        kind = types.get(name, T.NullType())
        has_enough = isinstance(kind, CONTAINERS) and values_seen[name] > _SAMPLED_OBJECTS
        if not isinstance(kind, T.StringType) and (spec.infers_from_all_loads or not has_enough):
            types[name] = common_type(kind, inferred_type(texts, readers[name]))
            values_seen[name] += len(texts)

    for file_starts_at, data_file in sorted(files, key=lambda pair: pair[0]):
        # A column is done if it has values from before the oldest row of this file.
        unfinished = [name for name in readers if first_load.get(name, file_starts_at) >= file_starts_at]
        if not unfinished:
            break
        file = StagedFile.at(bronze.locate(data_file))
        in_file = file.footer.schema.to_arrow_schema().names
        to_read = [name for name in unfinished if name in in_file]
        if not to_read:
            continue
        for batch in file.batches([INGESTED_AT, *to_read]):
            for name in to_read:
                if spec.infers_from_all_loads:
                    add(name, batch[name])
                    continue
                filled = batch.select([INGESTED_AT, name]).filter(pc.is_valid(batch[name]))
                times = filled[INGESTED_AT].cast("int64")
                earliest = pc.min(times).as_py()
                if earliest is None or earliest > first_load.get(name, earliest):
                    continue
                if earliest != first_load.get(name):
                    first_load[name], types[name], values_seen[name] = earliest, T.NullType(), 0
                add(name, filled[name].filter(pc.equal(times, earliest)))
    return types
