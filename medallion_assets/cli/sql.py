"""The command `medallion sql`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.table import Table

from medallion_assets.cli.options import CATALOG, ENGINE, JSON, SHOW_SENSITIVE, catalogs_from, reporting
from medallion_assets.cli.summary import console, printable
from medallion_assets.service.console import output
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import counted
from medallion_resources.delta.lake import Lake, LakeView
from medallion_resources.engines.engine import Engine
from medallion_resources.storage.location import Location

_SHOWN_ROWS = 1000


@click.command("sql")
@click.argument("statements")
@click.option(
    "--lake", metavar="PATH", envvar="MEDALLION_LAKE", default="lake", help="The lake. [MEDALLION_LAKE, or ./lake]"
)
@CATALOG
@ENGINE
@click.option("--schema", default="default", metavar="NAME", help="The schema for table names that have none.")
@click.option("--timezone", default="UTC", metavar="ZONE", help="The time zone of times that name none. [UTC]")
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="Write all rows of the last result to a .csv, .parquet or .json file.",
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(list(output.FORMATS)),
    help="The format of that file, or without --out of standard output. spreadsheet is CSV in which Excel keeps text "
    "as text. [by the file's name]",
)
@JSON
@SHOW_SENSITIVE
@reporting
def command(
    statements: str,
    lake: str,
    catalogs: Sequence[str],
    engine: str | None,
    schema: str,
    timezone: str,
    out: str | None,
    file_format: str | None,
    as_json: bool,
    show_sensitive: bool,
) -> None:
    """Query or alter the lake with SQL. It needs no pipeline file.

    STATEMENTS are separated by semicolons, and - reads them from standard input. A result is shown as a table of up to
    1,000 rows. With --out, --format or --json you get all rows of the last result.

    \b
    medallion sql "SELECT * FROM silver.orders LIMIT 10"
    medallion sql "DESCRIBE HISTORY silver.orders"
    medallion sql "SELECT * FROM gold.revenue VERSION AS OF 3" --out revenue.csv
    """
    from medallion_assets.service.console.as_of import zone_named
    from medallion_assets.service.console.statements import Console

    zone_named(timezone)  # Sail would take any text for a zone.
    format_is_from_name = file_format is None
    file_format = _chosen_format(out, file_format, as_json)
    places = {name: Location.parse(place) for name, place in catalogs_from(catalogs).items()}
    tables = Lake(Location.parse(lake), LakeView(catalog_places=places))
    session = Console(tables, Engine.chosen(engine, timezone=timezone, schemes=tables.schemes), schema, show_sensitive)
    text = sys.stdin.read() if statements == "-" else statements
    last = None
    for result in session.run(text, None if file_format else _SHOWN_ROWS + 1):
        if isinstance(result, str):
            click.echo(printable(result), err=bool(file_format))
            continue
        last = result.rows
        if not file_format:
            _show_table(result.rows)
        if result.masked:
            click.echo(printable(f"Masked: {', '.join(result.masked)}. --show-sensitive shows them."), err=True)
    if file_format == "csv" and format_is_from_name and last is not None:
        _refuse_formulas(last)
    if file_format:
        _write_result(last, file_format, out)


def _chosen_format(out: str | None, file_format: str | None, as_json: bool) -> str | None:
    """The format in which to write the last result. None if each result is to be shown as a table."""
    if as_json and file_format not in (None, "json"):
        raise DefinitionError("Give either --json or --format.")
    chosen = "json" if as_json else file_format
    if out is None and chosen == "parquet":
        raise DefinitionError("Parquet cannot be printed. Name a file with --out.")
    if out is None or chosen:
        return chosen
    suffix = Path(out).suffix.lower().removeprefix(".")
    if suffix not in output.FORMATS:
        raise DefinitionError(f"The name {out} does not say which format to write. End it in .csv, .parquet or .json.")
    return suffix


def _refuse_formulas(rows: Any) -> None:
    """A name that ends in .csv does not say whether a program or a spreadsheet will open the file."""
    if column := output.column_with_formula(rows):
        raise DefinitionError(
            f"The column {column} has a text that a spreadsheet would run as a formula, so no file was written. "
            "Add --format spreadsheet if a person will open the file, or --format csv if a program will read it."
        )


def _write_result(rows: Any, file_format: str, out: str | None) -> None:
    """Write an Arrow table to the file, or to standard output. `rows` is None if no statement has given a result."""
    if rows is None and file_format == "json" and out is None:
        click.echo("[]")
    elif rows is None:
        raise DefinitionError("The statements have run, but none of them is a query, so there are no rows to write.")
    elif out is None:
        click.echo(output.FORMATS[file_format](rows), nl=False)
    else:
        content, file = output.FORMATS[file_format](rows), Location.parse(out)
        file.parent.make_folder()
        file.replace(content)
        click.echo(printable(f"Wrote {counted(rows.num_rows, 'row')} to {out}"))


def _show_table(rows: Any) -> None:
    """Print the first rows of an Arrow table, and say if it has more."""
    table = Table(*map(printable, rows.column_names), box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in zip(*map(output.as_texts, rows.slice(0, _SHOWN_ROWS).columns), strict=True):
        table.add_row(*("NULL" if text is None else printable(text) for text in row))
    console().print(table)
    if rows.num_rows > _SHOWN_ROWS:
        click.echo(f"These are the first {_SHOWN_ROWS:,} rows. --out FILE writes them all.")
