"""Printing the result of `medallion sql`, as a table or as JSON."""

import math
from typing import Any

import click
from rich import box
from rich.table import Table

from medallion_assets.cli.summary import console, printable
from medallion_quality.python_values import python_values
from medallion_resources.sources.formats.json_values import Members, dump
from medallion_resources.sources.formats.typed.arrow_values import as_json

SHOWN_ROWS = 1000


def show_table(rows: Any) -> None:
    """Print the first rows of an Arrow table, and say if it has more."""
    table = Table(*map(printable, rows.column_names), box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in _rows(rows.slice(0, SHOWN_ROWS)):
        table.add_row(*(_cell(value) for _, value in row))
    console().print(table)
    if rows.num_rows > SHOWN_ROWS:
        click.echo(f"These are the first {SHOWN_ROWS:,} rows. --json prints them all.")


def show_json(table: Any) -> None:
    click.echo("[", nl=False)
    rows = (row for batch in (table.to_batches(10_000) if table is not None else ()) for row in _rows(batch))
    for number, row in enumerate(rows):
        click.echo((",\n " if number else "") + dump(row), nl=False)
    click.echo("]")


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    return printable(value if isinstance(value, str) else dump(value))


def _rows(table: Any) -> list[Members]:
    columns = [[_finite(as_json(value, column.type)) for value in python_values(column)] for column in table.columns]
    return [Members(zip(table.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _finite(value: object) -> object:
    """NaN and Infinity as text, since JSON has no such numbers."""
    return dump(value) if isinstance(value, float) and not math.isfinite(value) else value
