"""Step 5 of the update pipeline, and the one gate into every table, also for bronze loads and `medallion sql`.

The table's constraints are checked on the staged files. Then its rows, its state and its rule history are committed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql.types import StructField, StructType

from medallion_assets.catalog import constraints, rule_history
from medallion_assets.catalog.decisions import Decision, decision_writes
from medallion_assets.catalog.layout.state_fields import State
from medallion_assets.catalog.owners.ownership import require_owner
from medallion_assets.catalog.state import commit_with_state, state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.writers import evolution
from medallion_resources.delta.alter import describe
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import Update, Write, started_at
from medallion_resources.engines.engine import Engine


@dataclass(frozen=True)
class Change:
    """Staged work on a table: its own write and next state, and the writes to its `companions`, such as quarantine.

    With no `write`, there is nothing to commit.
    """

    outcome: Outcome
    write: Write | None = None
    state: State | None = None
    companions: Sequence[Write] = ()


def with_decisions(update: Update, node: Node, change: Change, decisions: Sequence[Decision]) -> Change:
    """The change with these decisions recorded in its commit. If it had nothing to commit, it now commits just them."""
    stored = update.before
    assert stored
    return Change(
        replace(change.outcome, status="updated"),
        change.write or Write(stored.name, stored.schema),
        change.state or state_of(stored),
        [*change.companions, *decision_writes(update, node, decisions)],
    )


def commit_change(update: Update, run: Run, node: Node, change: Change) -> Outcome:
    """Commit a change to a table that a pipeline keeps, and bring its comments and properties up to date."""
    table, outcome = node.table, change.outcome
    if change.write and change.state:
        write = _with_not_null(replace(change.write, description=table.comment), update.before, table.not_null)
        if outcome.operation != "full_refresh":
            write = evolution.with_rescued_data(write, update.before)
        # The data version stays the same if the commit changes only the state, and no row.
        has_other_rows = write.replace or bool(write.files or write.remove)
        data_version = None if has_other_rows else state_of(update.before).data_version
        state = replace(change.state, not_null=table.not_null, data_version=data_version or update.id)
        outcome = replace(outcome, partitions=_partitions_touched(node, update.before, write))
        require_owner(run.lake, run.pipeline, node)  # It may have been adopted while this update ran.
        summary = rule_history.summary_of(run, node, outcome, started_at(update.id))
        try:
            commit_write(
                update,
                run.engine,
                replace(write, details=summary.as_details),
                state,
                [*change.companions, *rule_history.entries(update, node, outcome, summary)],
            )
        except Refused as refusal:
            results = [*outcome.results, *refusal.results]
            raise Refused(str(refusal), results, outcome.rows_read, refusal.quotes) from None
    is_refresh = outcome.operation in ("refresh", "full_refresh") and outcome.status != "skipped"
    if (change.write or is_refresh) and (stored := run.lake.open(node.name)):
        describe(stored, table.comment or stored.description, table.column_comments, table.properties)
    return outcome


def commit_write(
    update: Update, engine: Engine, write: Write, state: State | None = None, companions: Sequence[Write] = ()
) -> None:
    """Commit to any table, unless a row breaks a constraint. Only a pipeline's tables have a state."""
    constraints.enforce(engine, update.before, write)
    for companion in companions:
        constraints.enforce(engine, update.lake.open(companion.table), companion)
    if state:
        commit_with_state(update, write, state, companions)
    else:
        update.commit(write, None, companions)


def _partitions_touched(node: Node, stored: TableVersion | None, write: Write) -> list[str]:
    """The keys of the Dagster partitions in which this write adds or removes files."""
    partitioning = node.table.partitioning
    if partitioning is None:
        return []
    removed = stored.files if stored and write.replace else write.remove
    values = [*(file.partition(write.partition_by) for file in write.files), *(file.partition for file in removed)]
    distinct = {tuple(each.items()) for each in values}
    return sorted({key for each in distinct if (key := partitioning.key_of(dict(each), write.schema)) is not None})


def _with_not_null(write: Write, stored: TableVersion | None, declared: Sequence[str]) -> Write:
    """The write, with NOT NULL on the right columns. `declared` are those that the contract has today.

    A NOT NULL that the contract had and has lost is dropped. One that someone else has added stays, also when the table
    is rebuilt.
    """
    if stored is None:
        return write
    was_declared = set(state_of(stored).not_null)
    if not write.replace:
        return replace(write, relax=sorted(was_declared - set(declared)))
    added_by_others = {field.name for field in stored.schema if not field.nullable} - was_declared
    fields = []
    for field in write.schema:
        is_nullable = field.nullable and field.name not in added_by_others
        fields.append(StructField(field.name, field.dataType, is_nullable, field.metadata))
    return replace(write, schema=StructType(fields))
