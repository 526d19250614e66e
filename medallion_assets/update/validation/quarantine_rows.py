"""Turning the rows that rules have rejected into the rows of a quarantine table.

Where possible, quarantine stores a rejected row's *source row*: the input row as it was before the query, so that a
replay can run the query on it again. If there is no single source row, as after an explode, it stores the query's
output.

So one quarantine can hold rows with different columns. Each such layout is a *quarantine schema*, which also says where
a replay puts the row back into its flow. The table's state lists these schemas, and each row has the number of its own.

A *stage* is the validated rows of one view or of the table. A *branch* is those of its rows that entered the flow from
one input.
"""

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import Branch, storable
from medallion_assets.analysis.trace import FILE, POSITION, SOURCE_ID
from medallion_assets.catalog.layout.columns import own_field
from medallion_assets.catalog.layout.quarantine_columns import (
    BROKEN_RULES,
    ENTRY,
    LANDED_FILE,
    QUARANTINED_AT,
    REJECT_FIELDS,
    RUN_ID,
    SCHEMA_NUMBER,
    key_column_name,
)
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.model.run import Run
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.validation.quarantine_ids import with_row_ids
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_quality.spelling import identifier
from medallion_resources.delta.protocol.row_ids import ROW_ID, SOURCE_ROW
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update
from medallion_resources.engines.frames import union


class QuarantineRows:
    """Makes the quarantine rows of one update.

    `quarantine_schemas` starts as the stored list, and grows when rows have a new layout.

    `key_columns` are the table's columns that its writer has to know for each rejected row, such as a snapshot's keys.
    Quarantine keeps their validated values in hidden columns, which are NULL for a row that a view rejected.
    """

    def __init__(
        self,
        run: Run,
        inputs: StoredInputs,
        update: Update,
        stored_schemas: Sequence[QuarantineSchema],
        key_columns: Sequence[T.StructField],
    ) -> None:
        self._run, self._inputs, self._key_columns = run, inputs, key_columns
        self._update = update
        self.quarantine_schemas = list(stored_schemas)

    @property
    def schema(self) -> T.StructType:
        """The quarantine's columns: those of all quarantine schemas so far, then our own, then the key columns."""
        types = {}
        for schema in self.quarantine_schemas:
            for _, stored_name, type_json in schema.columns:
                types[stored_name] = type_json
        row_fields = [T.StructField.fromJson({"name": name, "type": type_json}) for name, type_json in types.items()]
        key_fields = [
            own_field(key_column_name(field.name), field.dataType, f"{field.name}, as judged", hidden=True)
            for field in self._key_columns
        ]
        return T.StructType([*row_fields, *REJECT_FIELDS, *key_fields])

    def rows(self, validation: Validation, stored: TableVersion | None) -> DataFrame | None:
        """The new quarantine rows, or None if no row was rejected. `stored` is the quarantine, if its rows stay."""
        frames = []
        for stage in validation.stages:
            for branch in stage.validated.branches:
                # Register the schema in any case, so that the quarantine has its columns before it has a row.
                self._schema_number(stage, branch, as_source=branch.holds_source)
                if not stage.rejected:
                    continue
                rejected = self._rejected_rows(validation, stage, branch)
                multiplied = self._multiplied_source_ids(validation, stage, branch) if branch.holds_source else None
                if multiplied is not None:
                    same_source = branch.source_id == F.col(SOURCE_ID)
                    siblings = rejected.join(multiplied, same_source, "left_semi")
                    frames.append(self._as_quarantine_rows(siblings, stage, branch, stored, as_source=False))
                    rejected = rejected.join(multiplied, same_source, "left_anti")
                frames.append(self._as_quarantine_rows(rejected, stage, branch, stored, as_source=branch.holds_source))
        if not frames:
            return None
        return self.complete(self._inputs.corrections.with_dismissals(union(frames)))

    def rejected_siblings(self, validation: Validation, released: DataFrame) -> DataFrame | None:
        """The new quarantine rows of a replay, or None. `released` has the ids of the held rows that it releases.

        A join may make several rows of one replayed source row. If the table keeps any of them, the source row is
        released. Its rejected *siblings* must not be lost, so they go to quarantine as the query's output.
        """
        frames = []
        for stage in validation.stages:
            for branch in stage.validated.branches:
                if stage.rejected and branch.may_hold_output and not branch.is_static:
                    rejected = self._rejected_rows(validation, stage, branch)
                    siblings = rejected.join(released, branch.source_id == F.col(SOURCE_ID), "left_semi")
                    frames.append(self._as_quarantine_rows(siblings, stage, branch, stored=None, as_source=False))
        return union(frames) if frames else None

    def complete(self, frame: DataFrame) -> DataFrame:
        """The rows in exactly the quarantine's columns, with NULL in those that they lack."""
        present = set(frame.columns)
        columns = []
        for field in self.schema:
            value = F.col(identifier(field.name)) if field.name in present else F.lit(None)
            columns.append(value.cast(field.dataType).alias(field.name))
        return frame.select(*columns)

    def _rejected_rows(self, validation: Validation, stage: StagedRows, branch: Branch) -> DataFrame:
        """The branch's rejected rows, read from the staged files, with the hidden key columns added."""
        rows = stage.of_branch(self._run.engine, branch, stage.rejected)
        keys = {}
        for field in self._key_columns:
            value = F.col(identifier(field.name)) if stage is validation.table else F.lit(None)
            keys[key_column_name(field.name)] = value.cast(field.dataType)
        return rows.withColumns(keys) if keys else rows

    def _multiplied_source_ids(self, validation: Validation, stage: StagedRows, branch: Branch) -> DataFrame | None:
        """The ids of the source rows of which a join has made several rows, or None if there are none.

        Quarantine must not store such a source row: a replay would make all of its rows again, also those that the
        table has already.
        """
        if not branch.effects.joins:
            return None
        ids = validation.source_ids(self._run.engine, branch, stage if branch.is_static else None)
        multiplied = ids.groupBy(SOURCE_ID).count().filter("count > 1").select(SOURCE_ID)
        return multiplied if multiplied.dropna().limit(1).count() else None

    def _as_quarantine_rows(
        self, rows: DataFrame, stage: StagedRows, branch: Branch, stored: TableVersion | None, as_source: bool
    ) -> DataFrame:
        """Rejected rows in the quarantine's columns: their source rows if `as_source`, or else the query's output."""
        number = self._schema_number(stage, branch, as_source)
        columns = self.quarantine_schemas[number].columns
        row = branch.source_row.unpack(F.col(branch.source)) if as_source else F.col(branch.output)
        bronze_row = [F.col(name) for name in SOURCE_ROW]
        values = None
        if not (as_source and self._inputs.is_bronze(branch.source_name)):
            fields = [T.StructField.fromJson({"name": name, "type": type_json}) for name, _, type_json in columns]
            values = [(field, row[field.name]) for field in fields]
        corrections = self._inputs.corrections
        rows = with_row_ids(self._update, self._run.engine, corrections.bronze_ids, rows, stage.rejected, values)
        rows = corrections.with_decided_ids(rows, values)
        landed_file = F.col(FILE) if FILE in stage.schema.names else F.lit(None).cast("string")

        frame = rows.select(
            ROW_ID,
            *bronze_row,
            *[row[name].alias(stored_name) for name, stored_name, _ in columns],
            F.expr(stage.validated.rule_results.broken_names).alias(BROKEN_RULES),
            F.lit(dt.datetime.now(dt.UTC)).alias(QUARANTINED_AT),
            F.lit(self._run.id).alias(RUN_ID),
            F.lit(number).alias(SCHEMA_NUMBER),
            self._entry_id(stage, branch, number).alias(ENTRY),
            landed_file.alias(LANDED_FILE),
            *[key_column_name(field.name) for field in self._key_columns],
        )
        names = [stored_name for _, stored_name, _ in columns]
        if branch.is_static and stored and set(names) <= set(stored.schema.names):
            # A view that is a static input is validated again in each update. Leave out the rows that are stored.
            content = F.to_json(F.struct(*map(identifier, names)))
            before = (
                stored.read(self._run.engine).filter(F.col(SCHEMA_NUMBER) == number).select(content.alias(SOURCE_ID))
            )
            frame = frame.join(before, content == F.col(SOURCE_ID), "left_anti")
        return frame

    def _entry_id(self, stage: StagedRows, branch: Branch, schema_number: int) -> Column:
        """A text that sorts the rows in their order of arrival. With the row's id, it makes the `replay_key`.

        A replay reads its first two parts back: the update's id, and the row's position padded to 19 digits.
        """
        position = F.col(POSITION).cast("string") if POSITION in stage.schema.names else F.lit("")
        return F.concat_ws(
            "-",
            F.lit(str(self._update.id)),
            F.lpad(F.coalesce(position, F.lit("")), 19, "0"),
            F.lit(str(branch.number)),
            F.lit(str(schema_number)),
            F.monotonically_increasing_id().cast("string"),
        )

    def _schema_number(self, stage: StagedRows, branch: Branch, as_source: bool) -> int:
        """The number of the quarantine schema for a branch's rows. A new schema is added to `quarantine_schemas`.

        Two schemas share a column if its name and its type agree. Otherwise the later one gets a suffix: if `amount` is
        stored as text already, a decimal `amount` is stored as `amount__2`.
        """
        row = T.StructType([*branch.source_row.fields]) if as_source else stage.schema[branch.output].dataType
        assert isinstance(row, T.StructType)
        # By each name in lower case: its stored spelling and type. Our own columns get the type "", so none is shared.
        taken = {field.name.lower(): (field.name, field.dataType.jsonValue()) for field in self.schema}
        taken |= {field.name: (field.name, "") for field in REJECT_FIELDS}
        columns = []
        for field in row:
            type_json, name, suffix = storable(field).jsonValue(), field.name, 1
            while taken.setdefault(name.lower(), (name, type_json))[1] != type_json:
                suffix += 1
                name = f"{field.name}__{suffix}"
            columns.append((field.name, taken[name.lower()][0], type_json))
        key = branch.source_key if as_source and branch.source_key else branch.output_key
        schema = QuarantineSchema(branch.flow, key, not as_source, branch.is_static, columns)
        if schema not in self.quarantine_schemas:
            self.quarantine_schemas.append(schema)
        return self.quarantine_schemas.index(schema)
