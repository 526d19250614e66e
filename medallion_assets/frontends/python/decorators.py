"""Declaring silver and gold tables, views and flows in Python."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

from pyspark.sql import DataFrame

from medallion_assets.frontends.python.expectations import Ruled
from medallion_assets.frontends.python.transform import Transform
from medallion_assets.model.builder import TableArguments, blaming, build_table, kind_of_flows
from medallion_assets.model.kinds import Kind, Recomputed
from medallion_assets.model.source_location import SourceLocation, caller
from medallion_assets.model.tables import MAIN_FLOW, Flow, Input, Layer, Table, View, qualified
from medallion_quality.changes.versions import Selection, Versions
from medallion_quality.contracts.contract import Contract
from medallion_quality.contracts.pandera_contract import compile_pandera
from medallion_quality.conversion.options import words
from medallion_quality.errors import DefinitionError
from medallion_quality.plan_text import reads_clock
from medallion_quality.rules.rule import Action, Tolerance

Function = Callable[..., DataFrame]
Inputs = Sequence[Table | View | str]
Names = str | Sequence[str]


def silver(
    *,
    inputs: Inputs,
    schema: Any = None,
    incremental: bool = True,
    name: str | None = None,
    keys: Names = (),
    sequence_by: Names = (),
    scd_type: Literal[1, 2] = 1,
    delete_when: str | None = None,
    except_columns: Names = (),
    track_history_except: Names = (),
    snapshot_by: str | None = None,
    delete_tolerance: int | float | str | None = None,
    partition_by: Names = (),
    **arguments: Unpack[TableArguments],
) -> Callable[[Function], Table]:
    """A table made by a function, which gets the new rows of the first input and all rows of the others.

    With `keys` and `sequence_by` it holds the latest row of each key, or with `scd_type=2` every version. With
    `snapshot_by` in place of `sequence_by`, each value names a full snapshot, and a key that one lacks is deleted.
    """
    origin = caller()
    with blaming("ma.silver", origin):
        sequence = _sequence(keys, sequence_by, snapshot_by, delete_when, delete_tolerance)
        versions = _versions(keys, sequence, scd_type, delete_when, except_columns, track_history_except)
        versions = _of_snapshots(versions, delete_tolerance) if snapshot_by else versions
        kind = kind_of_flows(incremental, versions)
    return lambda function: _table("silver", origin, kind, function, name, inputs, schema, partition_by, arguments)


def gold(
    *,
    inputs: Inputs,
    schema: Any = None,
    name: str | None = None,
    partition_by: Names = (),
    **arguments: Unpack[TableArguments],
) -> Callable[[Function], Table]:
    """A table that is recomputed from its whole inputs when they or its definition have changed."""
    origin = caller()
    kind = Recomputed()
    return lambda function: _table("gold", origin, kind, function, name, inputs, schema, partition_by, arguments)


def view(*, inputs: Inputs, schema: Any = None, name: str | None = None) -> Callable[[Function], View]:
    """A query that is not stored. As the first input of an incremental table, it gets new rows like that table."""
    origin = caller()

    def declare(function: Function) -> View:
        ruled = _ruled(function)
        with blaming(name or _name(ruled), origin):
            full_name = qualified(name or _name(ruled), "default")
            contract = _contract(schema, "drop", origin)
            return View(full_name, _flow(MAIN_FLOW, ruled, inputs, True, origin), contract, ruled.rules)

    return declare


def flow(*, inputs: Inputs, name: str | None = None, once: bool = False) -> Callable[[Function], Flow]:
    """One source of rows for a `streaming_table`, with its own progress. With `once`, it reads whole inputs, once."""
    origin = caller()

    def declare(function: Function) -> Flow:
        ruled = _ruled(function)
        with blaming(name or _name(ruled), origin):
            if ruled.rules:
                raise DefinitionError("rules go on the table that the flow fills, or on a view.")
            return _flow(name or _name(ruled), ruled, inputs, not once, origin, once)

    return declare


def streaming_table(
    name: str,
    *,
    flows: Sequence[Flow],
    schema: Any = None,
    keys: Names = (),
    sequence_by: Names = (),
    scd_type: Literal[1, 2] = 1,
    delete_when: str | None = None,
    except_columns: Names = (),
    track_history_except: Names = (),
    snapshot_by: str | None = None,
    delete_tolerance: int | float | str | None = None,
    partition_by: Names = (),
    **arguments: Unpack[TableArguments],
) -> Table:
    """A silver table that several flows fill, matching columns by name. It takes keys as `silver` does."""
    origin = caller()
    with blaming(name, origin):
        if not flows or not all(isinstance(each, Flow) for each in flows):
            raise DefinitionError("flows= takes a list of functions decorated with @ma.flow.")
        sequence = _sequence(keys, sequence_by, snapshot_by, delete_when, delete_tolerance)
        versions = _versions(keys, sequence, scd_type, delete_when, except_columns, track_history_except)
        versions = _of_snapshots(versions, delete_tolerance) if snapshot_by else versions
        return build_table(
            name,
            "silver",
            origin,
            kind_of_flows(True, versions),
            arguments,
            flows=flows,
            contract=_contract(schema, "drop", origin, by_name=True),
            partition_by=words(partition_by),
        )


def _versions(
    keys: Names, sequence_by: Names, scd_type: Literal[1, 2], delete_when: str | None, left_out: Names, untracked: Names
) -> Versions | None:
    if not (keys or sequence_by or delete_when or scd_type != 1 or left_out or untracked):
        return None
    stored, tracked = Selection(words(left_out)), Selection(words(untracked))
    return Versions(words(keys), words(sequence_by), scd_type, delete_when, stored, tracked)


def _sequence(keys: Names, sequence_by: Names, snapshot_by: object, delete_when: object, tolerance: object) -> Names:
    """What orders a keyed table's rows."""
    if snapshot_by is None:
        if tolerance is not None:
            raise DefinitionError("delete_tolerance= limits what a snapshot may delete, so it needs snapshot_by=.")
        return sequence_by
    if not (isinstance(snapshot_by, str) and snapshot_by.strip()):
        raise DefinitionError(f"snapshot_by={snapshot_by!r} must be one SQL expression, such as 'snapshot_date'.")
    if not keys:
        raise DefinitionError("snapshot_by= needs keys=, to tell which rows a snapshot lacks.")
    if sequence_by or delete_when:
        raise DefinitionError("snapshot_by= takes the place of sequence_by= and delete_when=. Leave those out.")
    if reads_clock(snapshot_by):
        raise DefinitionError("snapshot_by= must not read the clock. Use a column, or a part of source_file_path.")
    return snapshot_by


def _of_snapshots(versions: Versions | None, tolerance: int | float | str | None) -> Versions:
    assert versions
    return replace(versions, takes_snapshots=True, delete_tolerance=Tolerance.parse(tolerance, "delete_tolerance"))


def _table(
    layer: Layer,
    origin: SourceLocation,
    kind: Kind,
    function: Function,
    name: str | None,
    inputs: Inputs,
    schema: Any,
    partition_by: Names,
    arguments: TableArguments,
) -> Table:
    ruled = _ruled(function)
    description = arguments.get("description") or inspect.cleandoc(ruled.function.__doc__ or "") or None
    with blaming(name or f"{layer}.{_name(ruled)}", origin):
        return build_table(
            name or _name(ruled),
            layer,
            origin,
            kind,
            {**arguments, "description": description},
            contract=_contract(schema, "fail" if layer == "gold" else "drop", origin),
            flows=[_flow(MAIN_FLOW, ruled, inputs, kind.is_incremental, origin)],
            rules=ruled.rules,
            partition_by=words(partition_by),
            needs=ruled.needs,
        )


def _flow(name: str, ruled: Ruled, inputs: Inputs, streaming: bool, origin: SourceLocation, once: bool = False) -> Flow:
    if not isinstance(inputs, list | tuple) or not all(isinstance(each, Table | View | str) for each in inputs):
        raise DefinitionError(
            "inputs= takes a list of tables, views and names of tables in the lake. "
            "Put a Dagster asset that has to run first in deps=."
        )
    if streaming and not inputs:
        raise DefinitionError("it needs an input to take new rows from. Give it one, or use incremental=False.")
    try:
        inspect.signature(ruled.function).bind(*inputs)
    except TypeError as error:
        raise DefinitionError(f"its function must take one DataFrame for each of its {len(inputs)} inputs.") from error
    sources = [qualified(each, "default") if isinstance(each, str) else each for each in inputs]
    declared = tuple(Input(source, streaming and n == 0) for n, source in enumerate(sources))
    return Flow(name, declared, Transform(ruled.function), origin, once, ruled.function)


def _contract(schema: Any, action: Action, origin: SourceLocation, by_name: bool = False) -> Contract | None:
    if isinstance(schema, str):
        from medallion_assets.frontends.column_lists import contract_of_ddl

        return contract_of_ddl(schema, action, origin, by_name)
    return None if schema is None else compile_pandera(schema, action, str(origin))


def _ruled(function: Function) -> Ruled:
    return function if isinstance(function, Ruled) else Ruled(function)


def _name(ruled: Ruled) -> str:
    return str(getattr(ruled.function, "__name__", ruled.function))
