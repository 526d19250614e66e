"""Turning rejected rows into quarantine rows.

One quarantine can hold rows of several shapes: the source rows of each stream, and a query's output where no single
source row stands behind it. Each row names its shape, which says where it enters the flow again on a replay.
"""

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.lineage.branches import BRANCH, Branch, storable
from medallion_assets.model.graph import Node
from medallion_assets.refresh.inputs import own_field
from medallion_assets.refresh.judgement import Stage
from medallion_assets.refresh.outcome import Refused, Run
from medallion_assets.refresh.state import Shape
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.delta.files import StagedFile
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.snapshot import Snapshot
from medallion_resources.delta.update import Write
from medallion_resources.frames import union

BROKEN_RULES, QUARANTINED_AT, RUN_ID, RELEASED_AT = "_broken_rules", "_quarantined_at", "_run_id", "_released_at"
SHAPE, ENTRY = "_shape", "_entry"
VERDICT_FIELDS = [
    own_field(BROKEN_RULES, T.ArrayType(T.StringType()), "Every rule that the row broke"),
    own_field(QUARANTINED_AT, T.TimestampType(), "When it was judged"),
    own_field(RUN_ID, T.StringType(), "The Dagster run that judged it"),
    own_field(RELEASED_AT, T.TimestampType(), "When a replay moved it to its table; NULL while it is held"),
]
_OWN_FIELDS = [
    *VERDICT_FIELDS,
    own_field(SHAPE, T.IntegerType(), "Which columns the row uses, and where a replay takes it", hidden=True),
    own_field(ENTRY, T.StringType(), "Identifies the row, and sorts in order of arrival", hidden=True),
]
_ID = f"{INTERNAL}id"


class Rejects:
    def __init__(self, run: Run, update: int, stored: Sequence[Shape]) -> None:
        self._run = run
        self._update = update
        self.shapes = list(stored)

    @property
    def schema(self) -> T.StructType:
        kinds = {stored: kind for shape in self.shapes for _, stored, kind in shape.columns}
        return T.StructType([*(T.StructField.fromJson({"name": n, "type": k}) for n, k in kinds.items()), *_OWN_FIELDS])

    def rows(self, stages: Sequence[Stage], held: Snapshot | None, only: DataFrame | None = None) -> DataFrame | None:
        """The new quarantine rows, if any. With `only`, those that came from its ids, each as the query's output."""
        frames = []
        for stage in stages:
            for branch in stage.judged.branches:
                as_source = branch.holds_source and only is None
                if only is None:
                    self._shape(stage, branch, as_source)  # So that the table has its columns before its first row.
                if not stage.rejected or (only is not None and (branch.whole or not branch.may_hold_output)):
                    continue
                rejected = self._of_branch(stage, branch, stage.rejected)
                if only is not None:
                    rejected = rejected.join(only, _id(branch) == F.col(_ID), "left_semi")
                elif as_source and (shared := self._shared_ids(stages, stage, branch)) is not None:
                    same = _id(branch) == F.col(_ID)
                    frames.append(self._shaped(rejected.join(shared, same, "left_semi"), stage, branch, False, held))
                    rejected = rejected.join(shared, same, "left_anti")
                frames.append(self._shaped(rejected, stage, branch, as_source, held))
        return self.complete(union(frames)) if frames else None

    def complete(self, frame: DataFrame) -> DataFrame:
        present = set(frame.columns)
        values = [(F.col(identifier(f.name)) if f.name in present else F.lit(None), f) for f in self.schema]
        return frame.select(*[value.cast(f.dataType).alias(f.name) for value, f in values])

    def ids(self, stage: Stage, files: Sequence[StagedFile], like: Branch | None = None) -> list[DataFrame]:
        """The source row's id for each row in these files, of all branches or of those that began where `like` did."""
        return [
            self._of_branch(stage, branch, files).select(_id(branch).alias(_ID))
            for branch in stage.judged.branches
            if branch.row_id in stage.schema.names
            and (like is None or (branch.flow, branch.source_key) == (like.flow, like.source_key))
        ]

    def _of_branch(self, stage: Stage, branch: Branch, files: Sequence[StagedFile]) -> DataFrame:
        frame = stage.read(self._run.engine, files)
        return frame.filter(F.col(BRANCH) == branch.number) if len(stage.judged.branches) > 1 else frame

    def _shared_ids(self, stages: Sequence[Stage], own: Stage, branch: Branch) -> DataFrame | None:
        """Source rows that a join made several rows of. Replaying one as a source row would double its siblings."""
        if not branch.effects.joins:
            return None
        ends = [ids for stage in stages for ids in self.ids(stage, stage.rejected, branch)]
        last = own if branch.whole else stages[-1]
        shared = union([*ends, *self.ids(last, last.kept, branch)]).groupBy(_ID).count().filter("count > 1").select(_ID)
        return shared if shared.dropna().limit(1).count() else None

    def _shaped(
        self, rows: DataFrame, stage: Stage, branch: Branch, as_source: bool, held: Snapshot | None
    ) -> DataFrame:
        number = self._shape(stage, branch, as_source)
        columns = self.shapes[number].columns
        row = branch.source_row.unpack(F.col(branch.source)) if as_source else F.col(branch.output)
        arrival = _id(branch) if branch.row_id in stage.schema.names else F.lit("")
        entry = [F.lit(str(self._update)), F.lpad(F.coalesce(arrival, F.lit("")), 19, "0"), F.lit(str(branch.number))]
        frame = rows.select(
            *[row[name].alias(stored) for name, stored, _ in columns],
            F.expr(stage.judged.verdicts.broken_names).alias(BROKEN_RULES),
            F.lit(dt.datetime.now(dt.UTC)).alias(QUARANTINED_AT),
            F.lit(self._run.id).alias(RUN_ID),
            F.lit(number).alias(SHAPE),
            F.concat_ws("-", *entry, F.lit(str(number)), F.monotonically_increasing_id().cast("string")).alias(ENTRY),
        )
        names = [stored for _, stored, _ in columns]
        if branch.whole and held and set(names) <= set(held.schema.names):
            # A whole view is judged again in each update, and its rows belong in quarantine once.
            content = F.to_json(F.struct(*map(identifier, names)))
            before = held.read(self._run.engine).filter(F.col(SHAPE) == number).select(content.alias(_ID))
            frame = frame.join(before, content == F.col(_ID), "left_anti")
        return frame

    def _shape(self, stage: Stage, branch: Branch, as_source: bool) -> int:
        row = T.StructType([*branch.source_row.fields]) if as_source else stage.schema[branch.output].dataType
        assert isinstance(row, T.StructType)
        taken = {field.name.lower(): (field.name, field.dataType.jsonValue()) for field in self.schema}
        taken |= {field.name: (field.name, "") for field in _OWN_FIELDS}
        columns = []
        for field in row:
            kind = storable(field).jsonValue()
            names = (field.name if n == 1 else f"{field.name}__{n}" for n in range(1, len(taken) + 2))
            stored = next(
                taken.setdefault(n.lower(), (n, kind))[0] for n in names if taken.get(n.lower(), (n, kind))[1] == kind
            )
            columns.append((field.name, stored, kind))
        key = branch.source_key if as_source and branch.source_key else branch.output_key
        shape = Shape(branch.flow, key, not as_source, branch.whole, columns)
        if shape not in self.shapes:
            self.shapes.append(shape)
        return self.shapes.index(shape)


def _id(branch: Branch) -> Column:
    return F.col(branch.row_id).cast("string")


def writes(
    lake: Lake, node: Node, schema: T.StructType, files: Sequence[StagedFile], from_scratch: bool
) -> list[Write]:
    """The commit that the quarantine needs, or none."""
    existing = lake.open(node.quarantine_name)
    is_ours = existing is not None and BROKEN_RULES in existing.schema.names
    if not node.quarantine and not (is_ours and from_scratch):
        return []
    if existing and not is_ours:
        raise Refused(
            f"needs the name {node.quarantine_name} for its quarantine, and another table has it. Rename one."
        )
    same_columns = existing is not None and set(schema.names) <= set(existing.schema.names)
    if not files and existing and (not existing.files and existing.schema == schema if from_scratch else same_columns):
        return []
    description = f"Rows that {node.name} rejected, with the reasons"
    return [Write(node.quarantine_name, schema, files, replace=from_scratch, description=description)]
