"""Running one table on literal rows, for users' own tests."""

import datetime as dt
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql.types import StringType

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.layout.state_fields import Loads, State
from medallion_assets.catalog.state import commit_state
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.run import Run
from medallion_assets.model.tables import Table
from medallion_assets.service.refresh import refresh
from medallion_quality.contracts.contract import Contract
from medallion_quality.errors import DefinitionError
from medallion_quality.python_values import python_rows
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.pyspark_internals import to_arrow_type
from medallion_resources.sources import column_names
from medallion_resources.storage.location import Location

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Trial:
    """The result of `ma.try_table`.

    Attributes:
        kept: The rows of the table.
        quarantined: The rows of its quarantine. Each has the names of the rules that it broke in `_broken_rules`.
        rules: Each rule's result by its name, with the counts `passed`, `failed` and `null`.
        error: The message, if a rule failed the update.
    """

    kept: list[dict[str, Any]]
    quarantined: list[dict[str, Any]]
    rules: dict[str, CheckResult]
    error: str | None


def try_table(table: Table, *inputs: Sequence[Row], engine: str | None = None, timezone: str = "UTC") -> Trial:
    """Update one table in a temporary lake, so that a test can see what its rules do with some rows.

        trial = ma.try_table(orders, [{"id": "1", "amount": "-5"}])
        assert trial.quarantined[0]["_broken_rules"] == ["positive_amount"]

    Args:
        table: The table to update.
        inputs: A list of dicts for each table that `table` reads or refers to. Rows for a bronze input become text as a
            JSON file's would, under the column names that bronze would give them. A list may be empty if all lists are,
            or if its table has a contract or is the target of a reference.
        engine: By default `MEDALLION_ENGINE`, or else Spark.
        timezone: The time zone in which timestamps are read.
    """
    pipeline = Pipeline([table], timezone)
    node = pipeline.nodes[table.name]
    if not table.flows or len(inputs) != len(node.inputs):
        raise DefinitionError(f"{table} needs a list of rows for each of: {', '.join(node.inputs) or 'nothing'}.")
    if inputs and not any(inputs):
        return Trial([], [], {}, None)  # As before any file has a row.
    with tempfile.TemporaryDirectory() as folder:
        lake = Lake(Location(folder))
        for name, rows in zip(node.inputs, inputs, strict=True):
            if rows and name in pipeline.bronze:
                _create_bronze(lake, name, rows)
            else:
                lake.create(name, _arrow(rows) if rows else _no_rows(pipeline, table, name))
        session = Engine.chosen(engine, timezone=timezone)
        outcome = refresh(Run(pipeline, lake, session, "trial"), node)
        if outcome.status == "failed" and not outcome.results:
            raise DefinitionError(outcome.message, has_location=True)
        return Trial(
            _rows(lake, node.name),
            _rows(lake, node.quarantine_name),
            {result.name: result for result in outcome.results},
            outcome.message if outcome.status == "failed" else None,
        )


def _create_bronze(lake: Lake, name: str, rows: Sequence[Row]) -> None:
    """Make a bronze table as if the rows had landed in one file. Their keys are the file's headers."""
    keys = list(dict.fromkeys(key for row in rows for key in row if key not in column_names.PROVENANCE))
    names, headers = column_names.assign_written(keys)
    column_of = dict(zip(keys, names, strict=True))
    lake.create(name, _arrow([_as_landed(row, column_of) for row in rows]))
    with Update(lake, name) as update:  # By the stored headers, a contract finds `ID` in the column `id__2`.
        commit_state(update, State(loads=Loads(headers=headers)))


def _as_landed(row: Row, column_of: Mapping[str, str]) -> Row:
    """Return the row as bronze would store it: as text, under its columns' names, and with provenance columns."""
    now = dt.datetime.now(dt.UTC)
    provenance = {
        column_names.FILE_PATH: "trial.csv",
        column_names.FILE_MODIFIED_AT: now,
        column_names.INGESTED_AT: now,
    }
    texts = {column_of[key]: _as_text(value) for key, value in row.items() if key in column_of}
    return texts | provenance | {name: row[name] for name in column_names.PROVENANCE if name in row}


def _as_text(value: object) -> str | None:
    if isinstance(value, Mapping | list | tuple | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value) or None


def _arrow(rows: Sequence[Row]) -> Any:
    columns = {
        name: pa.array([row.get(name) for row in rows]) for name in dict.fromkeys(n for row in rows for n in row)
    }
    return pa.table({name: each.cast(_storable(each.type)) for name, each in columns.items()})


def _storable(kind: Any) -> Any:
    """Return the Arrow type, with text wherever the rows give no type: where they have only None, or empty lists."""
    if pa.types.is_list(kind):
        return pa.list_(_storable(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([member.with_type(_storable(member.type)) for member in kind])
    return pa.string() if pa.types.is_null(kind) else kind


def _no_rows(pipeline: Pipeline, table: Table, name: str) -> Any:
    """Return an empty input `name` for `table`, with the columns of its contract, or else those that rules refer to."""
    contract = pipeline.nodes[name].table.contract if name in pipeline.nodes else None
    kinds = _arrow_types(contract)
    own = _arrow_types(table.contract)
    for rule in table.rules:
        if rule.other_table == name and not contract:
            kinds |= {to: own.get(column, pa.string()) for to, column in rule.referenced_columns.items()}
    if not kinds:
        raise DefinitionError(f"{table} needs a row for {name}, which has no contract that could give its columns.")
    return pa.schema(kinds).empty_table()


def _arrow_types(contract: Contract | None) -> dict[str, Any]:
    columns = contract.columns if contract else ()
    return {column.name: to_arrow_type(column.kind or StringType()) for column in columns}


def _rows(lake: Lake, name: str) -> list[dict[str, Any]]:
    stored = lake.open(name)
    if stored is None:
        return []
    return python_rows(stored.dataset().to_table(shown(stored.schema).names))
