"""Turning rejected rows into quarantine rows.

One quarantine can hold rows of several shapes: the source rows of each stream, and a query's output where no single
source row stands behind it. Each row names its shape, which says where it enters the flow again on a replay.
"""

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import Branch, storable
from medallion_assets.analysis.identity import bronze_row_id, derived_row_id
from medallion_assets.analysis.trace import FILE, POSITION, SOURCE_ID
from medallion_assets.catalog.layout.columns import own_field
from medallion_assets.catalog.layout.quarantine_columns import (
    BROKEN_RULES,
    ENTRY,
    LANDED_FILE,
    QUARANTINED_AT,
    REJECT_FIELDS,
    RUN_ID,
    SHAPE,
    key_column_name,
)
from medallion_assets.catalog.layout.state_fields import QuarantineSchema
from medallion_assets.model.run import Run
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.validation.validated_rows import StagedRows, Validation
from medallion_quality.spelling import identifier
from medallion_resources.delta.protocol.row_ids import ORIGIN, ROW_ID
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.frames import union


class QuarantineRows:
    """Makes one update's quarantine rows. `quarantine_schemas` are the stored ones, and those that it has added.

    A row that is rejected at the end of its flow also keeps the values that it was judged with in the `noted` columns.
    """

    def __init__(
        self,
        run: Run,
        inputs: StoredInputs,
        update: int,
        stored: Sequence[QuarantineSchema],
        noted: Sequence[T.StructField],
    ) -> None:
        self._run, self._inputs, self._noted = run, inputs, noted
        self._update = update
        self.quarantine_schemas = list(stored)

    @property
    def schema(self) -> T.StructType:
        kinds = {stored: kind for shape in self.quarantine_schemas for _, stored, kind in shape.columns}
        noted = [
            own_field(key_column_name(f.name), f.dataType, f"{f.name}, as judged", hidden=True) for f in self._noted
        ]
        return T.StructType(
            [*(T.StructField.fromJson({"name": n, "type": k}) for n, k in kinds.items()), *REJECT_FIELDS, *noted]
        )

    def rows(self, judgement: Validation, held: TableVersion | None) -> DataFrame | None:
        """The new quarantine rows, if there are any. `held` is the quarantine, if its rows stay."""
        frames = []
        for stage in judgement.stages:
            for branch in stage.validated.branches:
                self._shape(stage, branch, branch.holds_source)  # So that the table has its columns before any row.
                if not stage.rejected:
                    continue
                rejected = self._rejected(judgement, stage, branch)
                shared = self._shared_ids(judgement, stage, branch) if branch.holds_source else None
                if shared is not None:
                    same = branch.source_id == F.col(SOURCE_ID)
                    frames.append(self._shaped(rejected.join(shared, same, "left_semi"), stage, branch, False, held))
                    rejected = rejected.join(shared, same, "left_anti")
                frames.append(self._shaped(rejected, stage, branch, branch.holds_source, held))
        return self.complete(self._inputs.corrections.with_dismissals(union(frames))) if frames else None

    def rejected_siblings(self, judgement: Validation, released: DataFrame) -> DataFrame | None:
        """The rejected rows that a join made of source rows that a replay releases, each as the query's output."""
        frames = []
        for stage in judgement.stages:
            for branch in stage.validated.branches:
                if stage.rejected and branch.may_hold_output and not branch.is_static:
                    rejected = self._rejected(judgement, stage, branch)
                    siblings = rejected.join(released, branch.source_id == F.col(SOURCE_ID), "left_semi")
                    frames.append(self._shaped(siblings, stage, branch, False, None))
        return union(frames) if frames else None

    def complete(self, frame: DataFrame) -> DataFrame:
        """The rows, with NULL in the quarantine's columns that they lack."""
        present = set(frame.columns)
        values = [(F.col(identifier(f.name)) if f.name in present else F.lit(None), f) for f in self.schema]
        return frame.select(*[value.cast(f.dataType).alias(f.name) for value, f in values])

    def _rejected(self, judgement: Validation, stage: StagedRows, branch: Branch) -> DataFrame:
        rows = stage.of_branch(self._run.engine, branch, stage.rejected)
        values = {f.name: F.col(identifier(f.name)) if stage is judgement.table else F.lit(None) for f in self._noted}
        noted = {key_column_name(f.name): values[f.name].cast(f.dataType) for f in self._noted}
        return rows.withColumns(noted) if noted else rows

    def _shared_ids(self, judgement: Validation, own: StagedRows, branch: Branch) -> DataFrame | None:
        """Source rows that a join made several rows of. Replaying one as a source row would double its siblings."""
        if not branch.effects.joins:
            return None
        ids = judgement.source_ids(self._run.engine, branch, own if branch.is_static else None)
        shared = ids.groupBy(SOURCE_ID).count().filter("count > 1").select(SOURCE_ID)
        return shared if shared.dropna().limit(1).count() else None

    def _shaped(
        self, rows: DataFrame, stage: StagedRows, branch: Branch, as_source: bool, held: TableVersion | None
    ) -> DataFrame:
        number = self._shape(stage, branch, as_source)
        columns = self.quarantine_schemas[number].columns
        row = branch.source_row.unpack(F.col(branch.source)) if as_source else F.col(branch.output)
        arrival = F.col(POSITION).cast("string") if POSITION in stage.schema.names else F.lit("")
        entry = [F.lit(str(self._update)), F.lpad(F.coalesce(arrival, F.lit("")), 19, "0"), F.lit(str(branch.number))]
        origin = [F.col(name) for name in ORIGIN]
        if as_source and self._inputs.is_bronze(branch.source_name):
            row_id = bronze_row_id(origin)
        else:
            fields = [T.StructField.fromJson({"name": name, "type": kind}) for name, _, kind in columns]
            row_id = derived_row_id(origin, [(field, row[field.name]) for field in fields])
        frame = rows.select(
            row_id.alias(ROW_ID),
            *origin,
            *[row[name].alias(stored) for name, stored, _ in columns],
            F.expr(stage.validated.rule_results.broken_names).alias(BROKEN_RULES),
            F.lit(dt.datetime.now(dt.UTC)).alias(QUARANTINED_AT),
            F.lit(self._run.id).alias(RUN_ID),
            F.lit(number).alias(SHAPE),
            F.concat_ws("-", *entry, F.lit(str(number)), F.monotonically_increasing_id().cast("string")).alias(ENTRY),
            (F.col(FILE) if FILE in stage.schema.names else F.lit(None).cast("string")).alias(LANDED_FILE),
            *[key_column_name(field.name) for field in self._noted],
        )
        names = [stored for _, stored, _ in columns]
        if branch.is_static and held and set(names) <= set(held.schema.names):
            # A whole view is judged again in each update, and its rows belong in quarantine once.
            content = F.to_json(F.struct(*map(identifier, names)))
            before = held.read(self._run.engine).filter(F.col(SHAPE) == number).select(content.alias(SOURCE_ID))
            frame = frame.join(before, content == F.col(SOURCE_ID), "left_anti")
        return frame

    def _shape(self, stage: StagedRows, branch: Branch, as_source: bool) -> int:
        row = T.StructType([*branch.source_row.fields]) if as_source else stage.schema[branch.output].dataType
        assert isinstance(row, T.StructType)
        # Shapes share a column where its name and type agree. No type equals that given to our own columns here.
        taken = {field.name.lower(): (field.name, field.dataType.jsonValue()) for field in self.schema}
        taken |= {field.name: (field.name, "") for field in REJECT_FIELDS}
        columns = []
        for field in row:
            kind, name, number = storable(field).jsonValue(), field.name, 1
            while taken.setdefault(name.lower(), (name, kind))[1] != kind:
                number += 1
                name = f"{field.name}__{number}"
            columns.append((field.name, taken[name.lower()][0], kind))
        key = branch.source_key if as_source and branch.source_key else branch.output_key
        shape = QuarantineSchema(branch.flow, key, not as_source, branch.is_static, columns)
        if shape not in self.quarantine_schemas:
            self.quarantine_schemas.append(shape)
        return self.quarantine_schemas.index(shape)
