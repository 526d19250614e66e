"""The migration of a quarantine from format 1, which had no row ids and no dismissals.

Reading needs no rewrite: the missing columns are NULL. The ids are stored when someone first decides about a held row.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.identity import address_of
from medallion_assets.analysis.trace import TRACE, traced_bronze
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.quarantine_columns import (
    DISMISSED_AT,
    ENTRY,
    RELEASED_AT,
    SCHEMA_NUMBER,
    own_fields,
    table_of_quarantine,
)
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.catalog.migrations.row_ids_format_2 import number_from_name, old_derived_id
from medallion_assets.model.run import Run
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ROW_ID, SOURCE_ROW
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.frames import union
from medallion_resources.sources.column_names import ROW_NUMBER

_CONTENT, _COPY = f"{INTERNAL}content", f"{INTERNAL}copy"


def missing_fields(quarantine: TableVersion) -> list[T.StructField]:
    """The columns that we give a quarantine today, and that this one was stored without."""
    return [field for field in own_fields(quarantine) if field.name not in quarantine.schema.names]


def with_malformed_ids(rows: DataFrame, quarantine: TableVersion) -> DataFrame:
    """The rows of a bronze table's quarantine, each with an id. A malformed record has all that its id is made of."""
    table = F.lit(number_from_name(table_of_quarantine(quarantine.name)))
    made = F.concat_ws("-", *[part.cast("string") for part in (table, F.col(BATCH), F.col(ROW_NUMBER))])
    return rows.withColumn(ROW_ID, F.coalesce(F.col(ROW_ID), made))


def malformed_ids(quarantine: TableVersion, batches: Any, row_numbers: Any) -> Any:
    """The ids that `with_malformed_ids` makes, from Arrow arrays."""
    table = str(number_from_name(table_of_quarantine(quarantine.name)))
    return pc.binary_join_element_wise(table, batches.cast("string"), row_numbers.cast("string"), "-")


def may_lack_ids(quarantine: TableVersion) -> bool:
    """Whether the quarantine of a silver or gold table has rows without an id. Only the files' footers are read."""
    if SCHEMA_NUMBER not in quarantine.schema.names:
        return False
    return any(StagedFile.at(quarantine.locate(file)).nulls(ROW_ID) for file in quarantine.files)


def with_missing_ids(
    run: Run, rows: DataFrame, schemas: Sequence[QuarantineSchema], table_numbers: Mapping[str, int]
) -> DataFrame | None:
    """All rows of a quarantine, with an id for each held row. None if every held row has one already.

    `table_numbers` has the number of each bronze table, by its name.
    """
    is_held = F.col(RELEASED_AT).isNull() & F.col(DISMISSED_AT).isNull()
    lacks_id = F.col(ROW_ID).isNull() & is_held & F.col(SCHEMA_NUMBER).isNotNull()
    numbers = [number for (number,) in rows.filter(lacks_id).select(SCHEMA_NUMBER).distinct().collect()]
    if not numbers:
        return None
    parts = [
        _with_ids(run, rows.filter(lacks_id & (F.col(SCHEMA_NUMBER) == number)), schemas[number], table_numbers)
        for number in numbers
    ]
    return union([rows.filter(~lacks_id), *parts])


def _with_ids(run: Run, rows: DataFrame, schema: QuarantineSchema, table_numbers: Mapping[str, int]) -> DataFrame:
    """The rows of one quarantine schema, with their ids.

    A row from bronze is looked up there by its values, and gets the id of that bronze row. If bronze has several equal
    rows, the last of them are taken for the held ones. Any other row gets an id that is a digest of its values.
    """
    no_bronze_row = [F.lit(None), F.lit(None)]
    values = []
    for input_name, stored_name, _ in schema.columns:
        values.append((T.StructField(input_name, rows.schema[stored_name].dataType), F.col(identifier(stored_name))))
    source = schema.key.partition("#")[0]
    bronze = run.lake.open(source) if source in run.pipeline.bronze and not schema.output else None
    if bronze is None:
        return rows.withColumn(ROW_ID, old_derived_id(no_bronze_row, values))

    # On both sides, `_CONTENT` is a digest of a row's values, and `_COPY` numbers equal rows from the last one.
    columns = shown(bronze.schema)
    equal_rows = Window.partitionBy(_CONTENT)
    held_values = [(field, value) for field, value in values if field.name in columns.names]
    rows = rows.withColumn(_CONTENT, old_derived_id(no_bronze_row, held_values))
    rows = rows.withColumn(_COPY, F.row_number().over(equal_rows.orderBy(F.desc(ENTRY))))
    bronze_values = [(field, F.col(identifier(field.name))) for field in columns]
    sources = traced_bronze(table_numbers[source], bronze.read(run.engine), columns.names).select(
        old_derived_id(no_bronze_row, bronze_values).alias(_CONTENT),
        *[F.col(TRACE)[part].alias(part) for part in SOURCE_ROW],
    )
    sources = sources.join(rows.select(_CONTENT), _CONTENT, "left_semi")
    sources = sources.withColumn(_COPY, F.row_number().over(equal_rows.orderBy(F.desc(SOURCE_ROW[1]))))

    found = rows.drop(*SOURCE_ROW).join(sources, [_CONTENT, _COPY], "left")
    row_id = F.when(F.col(SOURCE_ROW[0]).isNotNull(), address_of([F.col(part) for part in SOURCE_ROW]))
    return found.withColumn(ROW_ID, F.coalesce(row_id, F.col(_CONTENT))).drop(_CONTENT, _COPY)
