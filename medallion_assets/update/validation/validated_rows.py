"""Rows that have been validated: first as a DataFrame, and then as staged files.

Rows are validated exactly once, by writing them to staged files with their rule results. Counts, examples and
quarantine are all read back from those files, so they agree even if a rule is not deterministic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import BRANCH, Branch
from medallion_assets.analysis.trace import SOURCE_ID
from medallion_quality.changes.versions import Versions
from medallion_quality.contracts.contract import Contract
from medallion_quality.rules.rule_results import RuleResults
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union


@dataclass(frozen=True)
class ValidatedFrame:
    """A DataFrame of rows with their rule results, which the engine has not evaluated yet.

    `columns` are the columns that will be stored. `present` names every column of the frame, also our internal ones:
    asking the frame for those would make the engine analyse its whole plan again.
    """

    frame: DataFrame
    present: Sequence[str]
    columns: T.StructType
    rule_results: RuleResults
    branches: Sequence[Branch]
    contract: Contract | None
    versions: Versions | None


@dataclass(frozen=True)
class StagedRows:
    """Validated rows in staged files: those that the rules have `kept`, and those that they have `rejected`.

    `written` is the DataFrame that the files were written from.
    """

    validated: ValidatedFrame
    written: DataFrame
    kept: list[StagedFile] = field(default_factory=list)
    rejected: list[StagedFile] = field(default_factory=list)

    @property
    def schema(self) -> T.StructType:
        """The files' columns: those that will be stored, and our internal ones."""
        return self.written.schema

    def read(self, engine: Engine, files: Sequence[StagedFile]) -> DataFrame:
        return engine.read([file.location for file in files], self.schema)

    def of_branch(self, engine: Engine, branch: Branch, files: Sequence[StagedFile]) -> DataFrame:
        """The rows in these files that came by one branch, which is one place where rows enter a flow."""
        frame = self.read(engine, files)
        return frame.filter(F.col(BRANCH) == branch.number) if len(self.validated.branches) > 1 else frame

    def source_ids(self, engine: Engine, files: Sequence[StagedFile], like: Branch | None = None) -> list[DataFrame]:
        """For each branch, the id of the source row of each of its rows in these files.

        With `like`, only the branches count that entered the same flow from the same input as the branch `like` did.
        """
        return [
            self.of_branch(engine, branch, files).select(branch.source_id.alias(SOURCE_ID))
            for branch in self.validated.branches
            if branch.row_id in self.schema.names
            and (like is None or (branch.flow, branch.source_key) == (like.flow, like.source_key))
        ]


@dataclass(frozen=True)
class Validation:
    """All rows that one update has validated: against the rules of `views` on the way, and then of the `table`."""

    views: Sequence[StagedRows]
    table: StagedRows

    @property
    def stages(self) -> list[StagedRows]:
        return [*self.views, self.table]

    @property
    def rejected(self) -> int:
        """How many rows a view or the table has rejected."""
        return sum(file.rows for stage in self.stages for file in stage.rejected)

    @property
    def rows(self) -> int:
        """How many rows were either rejected somewhere, or kept by the table."""
        return self.rejected + sum(file.rows for file in self.table.kept)

    def source_ids(self, engine: Engine, like: Branch, end: StagedRows | None = None) -> DataFrame:
        """The id of the source row of each row that entered where the branch `like` did, and was not filtered out.

        Those are the rows that were rejected anywhere, and those kept at the `end`, which by default is the table.
        """
        end = end or self.table
        rejected = [ids for stage in self.stages for ids in stage.source_ids(engine, stage.rejected, like)]
        return union([*rejected, *end.source_ids(engine, end.kept, like)])
