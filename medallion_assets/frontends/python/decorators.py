"""The decorators that declare silver and gold tables, views and flows in Python.

They only build definitions. The decorated functions are not called until the pipeline runs.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

from pyspark.sql import DataFrame

from medallion_assets.frontends.odcs.loading import ContractDocument
from medallion_assets.frontends.odcs.terms import Terms
from medallion_assets.frontends.python.expectations import Ruled
from medallion_assets.frontends.python.transform import Transform
from medallion_assets.model.builder import TableArguments, blaming, build_table, kind_of_flows
from medallion_assets.model.kinds import Keyed, Kind, Recomputed
from medallion_assets.model.source_location import SourceLocation, caller
from medallion_assets.model.tables import MAIN_FLOW, Flow, Input, Layer, Table, View, qualified
from medallion_quality.changes.versions import Selection, Versions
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
    """Declare a table that is updated incrementally, from the DataFrame that the decorated function returns.

        @ma.silver(inputs=[raw_orders], schema="id BIGINT NOT NULL, amount DECIMAL(9, 2)")
        @ma.expect_or_drop("positive_amount", "amount > 0")
        def orders(raw):
            return raw.select("id", "amount")

    The function takes one DataFrame for each input: the new rows of the first input, and all rows of the others.
    Without `keys`, its rows are appended. With `keys`, its rows are changes, and the table keeps the latest row of each
    key.

    Args:
        inputs: Tables, views, or names such as `"sales.orders"`. A name that the pipeline does not define is an
            existing Delta table in the lake.
        schema: The table's contract: a list of columns in SQL, a Pandera model or `ma.load_contract(…)`. By default, a
            row that does not fit the contract goes to quarantine.
        incremental: With `False`, the function gets all rows of every input, and the table is recomputed.
        name: `"table"`, `"schema.table"` or `"catalog.schema.table"`, which is also the Dagster asset key. By default
            the schema is `silver`, and the table is named after the function.
        keys: The columns that identify a row, such as `"order_id"`.
        sequence_by: One or more SQL expressions that order the changes of a key, such as `"updated_at"`. The greatest
            is the latest.
        scd_type: 1 keeps the latest row of each key. 2 keeps every version, with `__START_AT` and `__END_AT`.
        delete_when: A SQL condition for the changes that delete their key, such as `"op = 'd'"`.
        except_columns: Columns of the changes that are not stored.
        track_history_except: With `scd_type=2`, a change to only these columns updates the current version in place.
        snapshot_by: Takes the place of `sequence_by` and `delete_when` if the input has full extracts. Each value of
            this SQL expression names one snapshot, and a key that a snapshot lacks is deleted.
        delete_tolerance: Fail the update if a snapshot would delete more keys than this count (`100`) or share
            (`"80%"`). By default the limit is half of the keys, once there are more than 10.
        partition_by: The columns by which the Delta table is partitioned. As in Delta, an empty string in such a column
            is NULL.
    """
    source_location = caller()
    with blaming("ma.silver", source_location):
        sequence = _sequence(keys, sequence_by, snapshot_by, delete_when, delete_tolerance)
        versions = _versions(keys, sequence, scd_type, delete_when, except_columns, track_history_except)
        if snapshot_by:
            versions = _taking_snapshots(versions, delete_tolerance)
        kind = kind_of_flows(incremental, versions)
    return lambda function: _table(
        "silver", source_location, kind, function, name, inputs, schema, partition_by, arguments
    )


def gold(
    *,
    inputs: Inputs,
    schema: Any = None,
    name: str | None = None,
    partition_by: Names = (),
    **arguments: Unpack[TableArguments],
) -> Callable[[Function], Table]:
    """Declare a table that is recomputed when its inputs or its definition have changed.

        @ma.gold(inputs=[orders])
        def revenue(orders):
            return orders.groupBy("shop").agg(F.sum("amount").alias("amount"))

    The function takes one DataFrame for each input, and its result for all of their rows is the table.

    Args:
        inputs: Tables, views or names, as for `ma.silver`.
        schema: The table's contract, as for `ma.silver`. By default, a row that does not fit it fails the update.
        name: As for `ma.silver`, but the default schema is `gold`.
        partition_by: The columns by which the Delta table is partitioned.
    """
    source_location = caller()
    kind = Recomputed()
    return lambda function: _table(
        "gold", source_location, kind, function, name, inputs, schema, partition_by, arguments
    )


def view(*, inputs: Inputs, schema: Any = None, name: str | None = None) -> Callable[[Function], View]:
    """Declare a query that is not stored, and that tables and other views can use as an input.

        @ma.view(inputs=[orders])
        def open_orders(orders):
            return orders.filter("status = 'open'")

    If the view is the first input of an incremental table, then the view's function gets only the new rows of its own
    first input. The view's rules become checks of each table that reads it, and dropped rows go to that table's
    quarantine.

    Args:
        inputs: Tables, views or names, as for `ma.silver`.
        schema: The view's contract, as for `ma.silver`.
        name: By default the function's name.
    """
    source_location = caller()

    def declare(function: Function) -> View:
        decorated = _with_rules(function)
        with blaming(name or _function_name(decorated), source_location):
            full_name = qualified(name or _function_name(decorated), "default")
            terms = _terms(schema, "drop", source_location)
            if terms.arguments:
                raise DefinitionError(f"its contract sets {min(terms.arguments)}, which only a table can have.")
            main_flow = _flow(MAIN_FLOW, decorated, inputs, source_location, streaming=True)
            return View(full_name, main_flow, terms.contract, (*terms.rules, *decorated.rules))

    return declare


def flow(*, inputs: Inputs, name: str | None = None, once: bool = False) -> Callable[[Function], Flow]:
    """Declare one of several queries that fill a `streaming_table`.

        @ma.flow(inputs=[raw_web_orders])
        def web_orders(raw):
            return raw.withColumn("channel", F.lit("web"))

    Args:
        inputs: Tables, views or names. The function gets the new rows of the first input, and all rows of the others.
        name: The name under which the table records what this flow has read. By default the function's name.
        once: Makes the flow a backfill, which runs one time on all rows of its inputs.
    """
    source_location = caller()

    def declare(function: Function) -> Flow:
        decorated = _with_rules(function)
        with blaming(name or _function_name(decorated), source_location):
            if decorated.rules:
                raise DefinitionError("rules go on the table that the flow fills, or on a view.")
            return _flow(
                name or _function_name(decorated), decorated, inputs, source_location, streaming=not once, once=once
            )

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
    """Declare a silver table that is filled by several flows.

        orders = ma.streaming_table("orders", flows=[web_orders, shop_orders])

    `name`, `schema`, `keys`, `sequence_by`, `scd_type`, `delete_when`, `except_columns`, `track_history_except`,
    `snapshot_by`, `delete_tolerance` and `partition_by` are as for `ma.silver`.

    Args:
        flows: Functions that are decorated with `@ma.flow`. Their columns are matched by name.
    """
    source_location = caller()
    with blaming(name, source_location):
        if not flows or not all(isinstance(each, Flow) for each in flows):
            raise DefinitionError("flows= takes a list of functions decorated with @ma.flow.")
        sequence = _sequence(keys, sequence_by, snapshot_by, delete_when, delete_tolerance)
        versions = _versions(keys, sequence, scd_type, delete_when, except_columns, track_history_except)
        if snapshot_by:
            versions = _taking_snapshots(versions, delete_tolerance)
        terms = _terms(schema, "drop", source_location, words(keys), by_name=True)
        return build_table(
            name,
            "silver",
            source_location,
            kind_of_flows(True, versions),
            {**terms.arguments, **arguments},
            flows=flows,
            contract=terms.contract,
            rules=terms.rules,
            needs=terms.needs,
            partition_by=words(partition_by),
        )


def _versions(
    keys: Names,
    sequence_by: Names,
    scd_type: Literal[1, 2],
    delete_when: str | None,
    except_columns: Names,
    track_history_except: Names,
) -> Versions | None:
    """Return how a table with keys keeps the versions of each key, or None if no argument for that was given."""
    if not (keys or sequence_by or delete_when or scd_type != 1 or except_columns or track_history_except):
        return None
    stored = Selection(words(except_columns))
    tracked = Selection(words(track_history_except))
    return Versions(words(keys), words(sequence_by), scd_type, delete_when, stored, tracked)


def _sequence(keys: Names, sequence_by: Names, snapshot_by: object, delete_when: object, tolerance: object) -> Names:
    """Return what orders the changes of a key: `sequence_by`, or else `snapshot_by` once its use has been checked."""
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


def _taking_snapshots(versions: Versions | None, tolerance: int | float | str | None) -> Versions:
    """Return a copy of `versions` for a table whose input is a series of full extracts."""
    assert versions
    return replace(versions, takes_snapshots=True, delete_tolerance=Tolerance.parse(tolerance, "delete_tolerance"))


def _table(
    layer: Layer,
    source_location: SourceLocation,
    kind: Kind,
    function: Function,
    name: str | None,
    inputs: Inputs,
    schema: Any,
    partition_by: Names,
    arguments: TableArguments,
) -> Table:
    """Build the table for a function that `@ma.silver` or `@ma.gold` decorates."""
    decorated = _with_rules(function)
    description = arguments.get("description") or inspect.cleandoc(decorated.function.__doc__ or "") or None
    with blaming(name or f"{layer}.{_function_name(decorated)}", source_location):
        keys = kind.versions.keys if isinstance(kind, Keyed) else ()
        terms = _terms(schema, "fail" if layer == "gold" else "drop", source_location, keys)
        return build_table(
            name or _function_name(decorated),
            layer,
            source_location,
            kind,
            {**terms.arguments, **arguments, "description": description},
            contract=terms.contract,
            flows=[_flow(MAIN_FLOW, decorated, inputs, source_location, streaming=kind.is_incremental)],
            rules=(*terms.rules, *decorated.rules),
            partition_by=words(partition_by),
            needs=(*terms.needs, *decorated.needs),
        )


def _flow(
    name: str, decorated: Ruled, inputs: Inputs, source_location: SourceLocation, *, streaming: bool, once: bool = False
) -> Flow:
    """Build the flow that calls a function on its inputs. With `streaming`, the first input gives only new rows."""
    if not isinstance(inputs, list | tuple) or not all(isinstance(each, Table | View | str) for each in inputs):
        raise DefinitionError(
            "inputs= takes a list of tables, views and names of tables in the lake. "
            "Put a Dagster asset that has to run first in deps=."
        )
    if streaming and not inputs:
        raise DefinitionError("it needs an input to take new rows from. Give it one, or use incremental=False.")
    try:
        inspect.signature(decorated.function).bind(*inputs)
    except TypeError as error:
        raise DefinitionError(f"its function must take one DataFrame for each of its {len(inputs)} inputs.") from error
    sources = [qualified(each, "default") if isinstance(each, str) else each for each in inputs]
    declared = tuple(Input(source, streaming and position == 0) for position, source in enumerate(sources))
    return Flow(name, declared, Transform(decorated.function), source_location, once, decorated.function)


def _terms(
    schema: Any, action: Action, source_location: SourceLocation, keys: Sequence[str] = (), by_name: bool = False
) -> Terms:
    """Compile a `schema=` argument, which is a list of columns in SQL, a Pandera model or a document.

    `action` is what happens by default to a row that does not fit the contract. `keys` are those of a keyed table.
    """
    if schema is None:
        return Terms(None)
    if isinstance(schema, ContractDocument):
        return schema.terms(action, keys)
    if isinstance(schema, str):
        from medallion_assets.frontends.column_lists import contract_of_ddl

        return Terms(contract_of_ddl(schema, action, source_location, by_name))
    return Terms(compile_pandera(schema, action, str(source_location)))


def _with_rules(function: Function) -> Ruled:
    """Return the function together with the rules of the `@ma.expect…` decorators on it, of which there may be none."""
    return function if isinstance(function, Ruled) else Ruled(function)


def _function_name(decorated: Ruled) -> str:
    return str(getattr(decorated.function, "__name__", decorated.function))
