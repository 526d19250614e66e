"""Declaring silver and gold tables, views and flows in Python."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Unpack

from pyspark.sql import DataFrame

from medallion_assets.model.builder import TableArguments, table_fields
from medallion_assets.model.origin import Origin, caller
from medallion_assets.model.tables import MAIN_FLOW, Flow, Input, Layer, Table, View, qualified
from medallion_assets.python.expectations import Ruled
from medallion_assets.python.transform import Transform
from medallion_quality.contract import Contract
from medallion_quality.errors import DefinitionError
from medallion_quality.options import words
from medallion_quality.pandera_contract import compile_pandera
from medallion_quality.rules import Action
from medallion_quality.versions import Selection, Versions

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
    partition_by: Names = (),
    **arguments: Unpack[TableArguments],
) -> Callable[[Function], Table]:
    """A table made by a function, which gets the new rows of the first input and all rows of the others.

    With `keys` and `sequence_by` it holds the latest row of each key, or with `scd_type=2` every version.
    """
    origin = caller()
    with _blaming("ma.silver", origin):
        versions = None
        if keys or sequence_by or delete_when or scd_type != 1 or except_columns or track_history_except:
            stored, tracked = Selection(words(except_columns)), Selection(words(track_history_except))
            versions = Versions(words(keys), words(sequence_by), scd_type, delete_when, stored, tracked)
    fields = {"incremental": incremental, "versions": versions, "partition_by": words(partition_by)}
    return lambda function: _table("silver", origin, function, name, inputs, schema, arguments, fields)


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
    fields = {"incremental": False, "partition_by": words(partition_by)}
    return lambda function: _table("gold", origin, function, name, inputs, schema, arguments, fields)


def view(*, inputs: Inputs, schema: Any = None, name: str | None = None) -> Callable[[Function], View]:
    """A query that is not stored. As the first input of an incremental table, it gets new rows like that table."""
    origin = caller()

    def declare(function: Function) -> View:
        ruled = _ruled(function)
        with _blaming(name or _name(ruled), origin):
            full_name = qualified(name or _name(ruled), "default")
            contract = _contract(schema, "drop", origin)
            return View(full_name, _flow(MAIN_FLOW, ruled, inputs, True, origin), contract, ruled.rules)

    return declare


def flow(*, inputs: Inputs, name: str | None = None, once: bool = False) -> Callable[[Function], Flow]:
    """One source of rows for a `streaming_table`, with its own progress. With `once`, it reads whole inputs, once."""
    origin = caller()

    def declare(function: Function) -> Flow:
        ruled = _ruled(function)
        with _blaming(name or _name(ruled), origin):
            if ruled.rules:
                raise DefinitionError("rules go on the table that the flow fills, or on a view.")
            return _flow(name or _name(ruled), ruled, inputs, not once, origin, once)

    return declare


def streaming_table(
    name: str,
    *,
    flows: Sequence[Flow],
    schema: Any = None,
    partition_by: Names = (),
    **arguments: Unpack[TableArguments],
) -> Table:
    """A silver table that several flows append to, matching columns by name."""
    origin = caller()
    with _blaming(name, origin):
        if not flows or not all(isinstance(each, Flow) for each in flows):
            raise DefinitionError("flows= takes a list of functions decorated with @ma.flow.")
        return Table(
            name=qualified(name, "silver"),
            layer="silver",
            origin=origin,
            flows=tuple(flows),
            contract=_contract(schema, "drop", origin, by_name=True),
            partition_by=words(partition_by),
            **table_fields(arguments),
        )


def _table(
    layer: Layer,
    origin: Origin,
    function: Function,
    name: str | None,
    inputs: Inputs,
    schema: Any,
    arguments: TableArguments,
    fields: dict[str, Any],
) -> Table:
    ruled = _ruled(function)
    with _blaming(name or f"{layer}.{_name(ruled)}", origin):
        contract = _contract(schema, "fail" if layer == "gold" else "drop", origin)
        common = table_fields(arguments, ruled.needs)
        common["description"] = common["description"] or inspect.cleandoc(ruled.function.__doc__ or "") or None
        full_name = qualified(name or _name(ruled), layer)
        flows = (_flow(MAIN_FLOW, ruled, inputs, fields["incremental"], origin),)
    return Table(
        name=full_name,
        layer=layer,
        origin=origin,
        flows=flows,
        contract=contract,
        rules=ruled.rules,
        **common,
        **fields,
    )


def _flow(name: str, ruled: Ruled, inputs: Inputs, streaming: bool, origin: Origin, once: bool = False) -> Flow:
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


def _contract(schema: Any, action: Action, origin: Origin, by_name: bool = False) -> Contract | None:
    if isinstance(schema, str):
        from medallion_assets.lakeflow.columns import contract_of_ddl

        return contract_of_ddl(schema, action, origin, by_name)
    return None if schema is None else compile_pandera(schema, action, str(origin))


def _ruled(function: Function) -> Ruled:
    return function if isinstance(function, Ruled) else Ruled(function)


def _name(ruled: Ruled) -> str:
    return str(getattr(ruled.function, "__name__", ruled.function))


@contextlib.contextmanager
def _blaming(name: str, origin: Origin) -> Iterator[None]:
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"{name} ({origin}): {error}") from error
