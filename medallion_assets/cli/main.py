"""The commands, and their exit statuses."""

import functools
import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import click
import dagster as dg
from rich import box
from rich.table import Table

from medallion_assets.cli import recovering, status, summary
from medallion_assets.cli.opening import Opened
from medallion_assets.cli.options import DRY_RUN, ENGINE, JSON, PIPELINE, SELECT, on_pipeline, reporting, run_and_show
from medallion_assets.cli.running import Settings, refresh_tables, rehearse_refresh
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.service.check import check_pipeline
from medallion_assets.service.maintain import maintain as maintain_tables
from medallion_assets.service.status import require_used
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.file_settings import Format, ShortRows
from medallion_resources.storage.location import Location


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="medallion-assets")
def main() -> None:
    """Run a quality-checked lakehouse.

    PIPELINE is a Python file that has `defs`, or a Lakeflow project: a file, a folder or a databricks.yml. The exit
    status is 0 when done, 1 when a table failed or a file was held back, and 2 when the definitions are wrong.
    """
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"


@main.command()
@PIPELINE
@SELECT
@click.option(
    "--full-refresh", multiple=True, metavar="TABLE", help="Rebuild this table from its sources. May be repeated."
)
@DRY_RUN
@JSON
@on_pipeline
def run(
    opened: Opened, settings: Settings, select: Sequence[str], full_refresh: Sequence[str], dry_run: bool, as_json: bool
) -> int:
    """Load new files, and bring every table up to date."""
    selected, rebuilt = [*map(opened.name_of, select)], [*map(opened.name_of, full_refresh)]
    execute = rehearse_refresh if dry_run else refresh_tables
    return run_and_show(functools.partial(execute, opened, settings, selected, rebuilt), as_json)


@main.command()
@PIPELINE
@on_pipeline
def check(opened: Opened, settings: Settings) -> int:
    """Find wrong definitions, SQL and column names, without touching data."""
    dg.Definitions.validate_loadable(opened.defs)
    graph = dagster_internals.graph_of_definitions(opened.defs)
    made = [".".join(key.path) for key in graph.materializable()]
    wrong = 0
    if opened.problems:
        summary.console(stderr=True).print(summary.printable(opened.problems), soft_wrap=True, style="red")
        # What the other tables read may be among those that could not be opened.
        wrong, made = 1, [name for project in opened.projects for name in project.pipeline.external]
    for project in opened.projects:
        lake = project.lake(settings["lake"])
        engine = project.engine(settings["engine"], lake)
        for found in check_pipeline(project.pipeline, lake, engine, made):
            wrong += bool(found.error)
            line = found.error or f"{found.table}: " + (f"checked in part: {found.partly}" if found.partly else "ok")
            line += f"; {found.note}" if found.note else ""
            summary.console(stderr=bool(found.error)).print(
                summary.printable(line), soft_wrap=True, style=found.error and "red"
            )
    return 2 if wrong else 0


@main.command("status")
@PIPELINE
@SELECT
@JSON
@on_pipeline
def show_status(opened: Opened, settings: Settings, select: Sequence[str], as_json: bool) -> int:
    """Show each table's rows, what it holds back, why it failed and what waits for it."""
    names = [opened.name_of(name) for name in select]
    found: list[status.Entry] = []
    for project in opened.projects:
        lake = project.lake(settings["lake"])
        engine = project.engine(settings["engine"], lake)
        if settings["lake"]:
            require_used(project.pipeline, lake)
        found += status.entries(project.pipeline, lake, engine, names)
    if as_json:
        click.echo(json.dumps({"tables": {entry.status.name: status.as_json(entry) for entry in found}}))
    else:
        status.show(found)
    return int(any(entry.status.failure or entry.status.held_files for entry in found))


for command in recovering.COMMANDS:
    main.add_command(command)


@main.command()
@PIPELINE
@click.option("--out", required=True, type=click.Path(path_type=Path, dir_okay=False), help="The HTML file to write.")
@SELECT
@click.option("--samples", is_flag=True, help="Include values from quarantined rows.")
@on_pipeline
def report(opened: Opened, settings: Settings, out: Path, select: Sequence[str], samples: bool) -> None:
    """Write one HTML page about the tables' quality."""
    from medallion_assets.web.figures import TableFigures, table_figures
    from medallion_assets.web.report_page import render

    names = [opened.name_of(name) for name in select]
    tables: list[TableFigures] = []
    for project in opened.projects:
        tables += table_figures(project.pipeline, project.lake(settings["lake"]), names, samples)
    Location.parse(str(out)).write(render(tables).encode())
    click.echo(f"Wrote {out}")


@main.command()
@PIPELINE
@on_pipeline
def maintain(opened: Opened, settings: Settings) -> int:
    """Compact small files, checkpoint, and remove expired and never-committed files."""
    table = Table("table", "files compacted", "files removed", "", box=box.SIMPLE_HEAD, pad_edge=False)
    results = [each for p in opened.projects for each in maintain_tables(p.pipeline, p.lake(settings["lake"]))]
    for name, result in results:
        if isinstance(result, str):
            table.add_row(name, "", "", "failed")
        else:
            table.add_row(name, str(result.files_compacted), str(result.files_removed), result.note)
    summary.console().print(table)
    for name, fault in (each for each in results if isinstance(each[1], str)):  # A cell would cut a path short.
        summary.console(stderr=True).print(summary.printable(f"{name} failed: {fault}"), soft_wrap=True, style="red")
    return int(any(isinstance(result, str) for _, result in results))


@main.command()
@click.argument("statements")
@click.option(
    "--lake", metavar="PATH", envvar="MEDALLION_LAKE", default="lake", help="The lake. [MEDALLION_LAKE, or ./lake]"
)
@ENGINE
@click.option("--schema", default="default", metavar="NAME", help="The schema of one-part names.")
@click.option("--timezone", default="UTC", metavar="ZONE", help="The session's time zone.")
@JSON
@reporting
def sql(statements: str, lake: str, engine: str | None, schema: str, timezone: str, as_json: bool) -> None:
    """Query or alter the lake. With --json, the last result is printed as a list of objects. - reads standard input."""
    from medallion_assets.cli.results import show_json, show_table
    from medallion_assets.service.console import Console, explained

    tables = Lake(Location.parse(lake))
    session = Engine.chosen(engine, timezone=timezone, schemes=tables.schemes)
    last = None
    console = Console(tables, session, schema)
    for result in console.run(sys.stdin.read() if statements == "-" else statements):
        if isinstance(result, str):
            click.echo(summary.printable(result), err=as_json)
        elif as_json:
            with explained():  # Now, because a later statement may change what it reads.
                last = result.toArrow()
        else:
            with explained():
                show_table(result)
    if as_json:
        show_json(last)


@main.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@click.option(
    "--from",
    "sample",
    required=True,
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="A file like those that will land.",
)
@click.option("--format", type=click.Choice(get_args(Format)), help="The file's format, if its name does not say.")
@click.option("--encoding", help="The file's encoding, if it is not UTF-8.")
@click.option("--delimiter", help="CSV: the separator, if it cannot be found.")
@click.option("--quote", help="CSV: the sign around values, or None.")
@click.option("--escape", help="CSV: the sign before a quote within a value.")
@click.option("--comment", help="What lines to pass over start with.")
@click.option("--skip-rows", type=int, help="The rows above the header, if that is not plain.")
@click.option("--skip-footer", type=int, help="The rows under the last record.")
@click.option("--short-rows", type=click.Choice(get_args(ShortRows)), help="CSV: for rows without their last fields.")
@click.option("--header", metavar="NAMES", help="For a file without one: the columns' names with commas, or False.")
@click.option("--null-values", multiple=True, metavar="WORD", help="A word that means NULL. May be repeated.")
@click.option("--sheet", help="Workbooks: the sheet, if there are several.")
@click.option("--records", metavar="PATH", help="JSON: the path to the array of records.")
@reporting
def init(folder: Path, sample: Path, **options: Any) -> None:
    """Start a project in FOLDER, with a contract drafted from a sample file."""
    from medallion_assets.cli.starter import write_project

    reading = {name: value for name, value in options.items() if value not in (None, ())}
    if reading.get("quote") in ("None", "none", ""):
        reading["quote"] = None
    if reading.get("delimiter") == r"\t":
        reading["delimiter"] = "\t"
    if header := reading.get("header"):
        reading["header"] = False if header.lower() == "false" else tuple(map(str.strip, header.split(",")))
    doubts = write_project(folder, sample, reading)
    click.echo(f"Wrote {folder / 'pipeline.py'} and its test, and copied the sample to {folder / 'landing'}.")
    for doubt in doubts:
        click.echo(summary.printable(f"  To decide: {doubt}"))
    click.echo(f"Next: medallion run {shlex.quote(str(folder / 'pipeline.py'))}")
