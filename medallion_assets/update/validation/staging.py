"""Writing validated rows to staged files, in one pass: the kept rows to some files, and the rejected rows to others.

A *staged* file is a Parquet file that no commit names yet, so no reader sees it. The files of kept rows can become the
table's own data files without being copied.
"""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

from medallion_assets.analysis.branches import BRANCH, as_stored
from medallion_assets.analysis.groups import GROUP
from medallion_assets.analysis.trace import FILE, POSITION
from medallion_assets.update.inputs.tables import Inputs
from medallion_assets.update.validation.partition_files import files_where, stage_partitioned
from medallion_assets.update.validation.validated_rows import StagedRows, ValidatedFrame
from medallion_quality.contracts.contract import unconverted
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.column_names import FILE_PATH

# For a row with a value that did not convert: an array with that text at its column's place, for the hints.
UNCONVERTED = f"{INTERNAL}unconverted"
_REJECTED = f"{INTERNAL}rejected"


def carried_columns(validated: ValidatedFrame, inputs: Inputs, keep_ids: bool) -> list[str]:
    """The internal columns that a table's kept rows are stored with.

    The ids of their source rows are among them with `keep_ids`, and wherever a join or an explode may have made
    several rows of one source row, or none.
    """
    ids = [each.row_id for each in validated.branches if keep_ids or each.effects.joins or each.effects.multiplies]
    group_keys = [name for name in validated.present if name.startswith(GROUP)]
    carried = [*ids, *group_keys]
    if inputs.passes_on_source_rows:
        carried += SOURCE_ROW
    if inputs.ordered:
        carried.append(POSITION)
    if inputs.passes_on_files:
        carried.append(FILE)
    return carried


def stage_validated(
    update: Update,
    engine: Engine,
    validated: ValidatedFrame,
    partition_by: Sequence[str] = (),
    carry: Sequence[str] = (),
    flags: Mapping[Rule, str] | None = None,
) -> StagedRows:
    """Write the rows with their rule results. This is where the engine runs the query and the rules.

    A kept row also has the `carry` columns. Only a rejected row has its source row: the files of kept rows become the
    table's own, and must hold no raw value. `unconverted_texts.py` clears the one column in which they may have any.

    Each rule in `flags` gets a column of the given name, which says whether the row broke that rule.
    """
    rule_results = validated.rule_results
    is_rejected, present = F.expr(rule_results.rejected), set(validated.present)
    columns = [
        *map(as_stored, validated.columns),
        *[F.col(name) for name in [*rule_results.columns, *carry] if name in present],
        *[F.when(is_rejected, value).alias(name) for name, value in _for_quarantine(validated, carry).items()],
    ]
    columns += [F.expr(rule_results.broke([rule])).alias(name) for rule, name in (flags or {}).items()]
    if len(validated.branches) > 1:
        columns.append(F.col(BRANCH))
    if type_rules := [rule for rule in rule_results.rules if rule.converted_column is not None]:
        contract_columns = validated.contract.columns if validated.contract else ()
        texts = [unconverted(position) for position in range(len(contract_columns))]
        columns.append(F.when(F.expr(rule_results.broke(type_rules)), F.array(*texts)).alias(UNCONVERTED))
    frame = validated.frame.select(*columns, is_rejected.alias(_REJECTED))
    files = stage_partitioned(update, engine, frame, partition_by, _REJECTED)
    kept, rejected = files_where(files, _REJECTED, False), files_where(files, _REJECTED, True)
    return StagedRows(validated, frame.drop(_REJECTED), kept, rejected)


def _for_quarantine(validated: ValidatedFrame, carry: Sequence[str]) -> dict[str, Column]:
    """What quarantine needs of a rejected row: its query's output, its source row, and where that landed."""
    branches = validated.branches
    columns = {branch.output: F.col(branch.output) for branch in branches if branch.output in validated.present}
    for branch in branches:
        if branch.traced:
            source_row = branch.source_row.pack({name: F.col(carried) for name, carried in branch.carried.items()})
            columns[branch.source] = F.when(F.col(BRANCH) == branch.number, source_row)
    columns |= {name: F.col(name) for name in SOURCE_ROW if name not in carry}
    if FILE not in carry and any(FILE_PATH not in branch.source_row.names for branch in branches):
        columns[FILE] = F.col(FILE)
    return columns
