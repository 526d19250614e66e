"""The commands, their options and their exit statuses."""

import contextlib
import functools
import json
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import click
import dagster as dg
from rich import box
from rich.table import Table

from medallion_assets.cli import status, summary
from medallion_assets.cli.opening import LakeflowOptions, Opened, open_pipeline
from medallion_assets.cli.running import Finished, Settings, Watch, recover, refresh_tables
from medallion_assets.operations.check import check_pipeline
from medallion_assets.operations.maintain import maintain as maintain_tables
from medallion_assets.operations.status import require_used
from medallion_assets.orchestration.recoveries import Recovery
from medallion_assets.refresh.outcome import Refused
from medallion_quality.errors import DefinitionError, QualityError
from medallion_resources.delta.lake import Lake
from medallion_resources.engine import Engine
from medallion_resources.errors import STORAGE_ERRORS, WrongSetting
from medallion_resources.landing.source import Format
from medallion_resources.storage import Location

Command = Callable[..., int | None]

_PIPELINE = click.argument("pipeline", type=click.Path(path_type=Path))
_LAKE = click.option(
    "--lake",
    metavar="PATH",
    help="A folder, s3://… or abfss://…. [MEDALLION_LAKE, or lake beside the pipeline]",
)
_ENGINE = click.option(
    "--engine", metavar="NAME", help="spark, sail, spark://… or sc://…. [MEDALLION_ENGINE, or spark]"
)
_JSON = click.option("--json", "as_json", is_flag=True, help="Print only JSON to standard output.")
_SELECT = click.option("--select", multiple=True, metavar="TABLE", help="Only this table. May be repeated.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="medallion-assets")
def main() -> None:
    """Run a quality-checked lakehouse.

    PIPELINE is a Python file that has `defs`, or a Lakeflow project: a file, a folder or a databricks.yml. The exit
    status is 0 when done, 1 when a table failed or a file was held back, and 2 when the definitions are wrong.
    """
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"


def _reporting(command: Command) -> Callable[..., None]:
    """Turn a user's mistake into a message and an exit status."""

    @functools.wraps(command)
    def reported(**options: Any) -> None:
        try:
            code = command(**options)
        except (QualityError, Refused, dg.DagsterError, *STORAGE_ERRORS) as error:
            code = 2 if isinstance(error, DefinitionError | WrongSetting | dg.DagsterError) else 1
            summary.console(stderr=True).print(summary.printable(error), soft_wrap=True, style="red")
            if options.get("as_json") and "pipeline" in options:
                click.echo(json.dumps({"tables": {}, "errors": [str(error)]}))
        sys.exit(code or 0)

    return reported


def _on_pipeline(command: Command) -> Callable[..., None]:
    """The options that say how to open PIPELINE, which the command gets opened."""

    @_LAKE
    @_ENGINE
    @click.option("--schema", metavar="NAME", help="Lakeflow: the schema of one-part names. [the bundle's, or default]")
    @click.option("--param", "parameters", multiple=True, metavar="NAME=VALUE", help="Lakeflow: a parameter's value.")
    @click.option("--path", "paths", multiple=True, metavar="FROM=TO", help="Lakeflow: read TO for the path FROM.")
    @click.option("--target", metavar="NAME", help="Bundles: the target. [the default one]")
    @click.option("--pipeline", "chosen", metavar="NAME", help="Bundles: the pipeline, if there are several.")
    @_reporting
    @functools.wraps(command, updated=())
    def opening(pipeline: Path, lake: str | None, engine: str | None, **options: Any) -> int | None:
        lakeflow = LakeflowOptions(
            options.pop("schema"),
            _pairs(options.pop("parameters"), "--param takes NAME=VALUE"),
            _pairs(options.pop("paths"), "--path takes FROM=TO"),
            options.pop("target"),
            options.pop("chosen"),
        )
        with contextlib.redirect_stdout(sys.stderr):
            opened = open_pipeline(pipeline, lakeflow, lake, engine, in_part=command.__name__ == "check")
        return command(opened, {"lake": lake, "engine": engine}, **options)

    return opening


def _pairs(given: Sequence[str], usage: str) -> dict[str, str]:
    if odd := next((each for each in given if "=" not in each), None):
        raise DefinitionError(f"{usage}, and got {odd!r}.")
    return dict(each.split("=", 1) for each in given)


def _run(execute: Callable[[Watch], Finished], as_json: bool) -> int:
    with contextlib.closing(summary.Progress()) as progress:
        finished = execute(progress)
    if as_json:
        click.echo(json.dumps(summary.as_json(finished)))
    else:
        summary.show(finished)
    summary.show_errors(finished)
    return summary.exit_status(finished)


@main.command()
@_PIPELINE
@_SELECT
@click.option(
    "--full-refresh", multiple=True, metavar="TABLE", help="Rebuild this table from its sources. May be repeated."
)
@_JSON
@_on_pipeline
def run(opened: Opened, settings: Settings, select: Sequence[str], full_refresh: Sequence[str], as_json: bool) -> int:
    """Load new files, and bring every table up to date."""
    selected, rebuilt = [*map(opened.name_of, select)], [*map(opened.name_of, full_refresh)]
    return _run(functools.partial(refresh_tables, opened, settings, selected, rebuilt), as_json)


@main.command()
@_PIPELINE
@_on_pipeline
def check(opened: Opened, settings: Settings) -> int:
    """Find wrong definitions, SQL and column names, without touching data."""
    dg.Definitions.validate_loadable(opened.defs)
    graph = opened.defs.resolve_asset_graph()
    made = [".".join(key.path) for key in graph.materializable_asset_keys]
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
@_PIPELINE
@_SELECT
@_JSON
@_on_pipeline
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


@main.command()
@_PIPELINE
@click.option("--dry-run", is_flag=True, help="Only say how many rows would be released.")
@_JSON
@click.argument("table")
@_on_pipeline
def replay(opened: Opened, settings: Settings, table: str, dry_run: bool, as_json: bool) -> int:
    """Judge TABLE's quarantined rows again, and release those that pass."""
    project = opened.owner(table)
    recovery = Recovery.replay(project.pipeline, table, dry_run)
    return _run(functools.partial(recover, opened, project, settings, recovery), as_json)


@main.command()
@_PIPELINE
@_JSON
@click.argument("table")
@click.argument("file")
@_on_pipeline
def withdraw(opened: Opened, settings: Settings, table: str, file: str, as_json: bool) -> int:
    """Take FILE's rows out of the bronze TABLE for good, and rebuild what is downstream."""
    project = opened.owner(table)
    recovery = Recovery.withdrawal(project.pipeline, table, file)
    return _run(functools.partial(recover, opened, project, settings, recovery), as_json)


@main.command()
@_PIPELINE
@click.option("--out", required=True, type=click.Path(path_type=Path, dir_okay=False), help="The HTML file to write.")
@_SELECT
@click.option("--samples", is_flag=True, help="Include values from quarantined rows.")
@_on_pipeline
def report(opened: Opened, settings: Settings, out: Path, select: Sequence[str], samples: bool) -> None:
    """Write one HTML page about the tables' quality."""
    from medallion_assets.report.figures import TableFigures, table_figures
    from medallion_assets.report.page import render

    names = [opened.name_of(name) for name in select]
    tables: list[TableFigures] = []
    for project in opened.projects:
        tables += table_figures(project.pipeline, project.lake(settings["lake"]), names, samples)
    Location.parse(str(out)).write(render(tables).encode())
    click.echo(f"Wrote {out}")


@main.command()
@_PIPELINE
@_on_pipeline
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
@_ENGINE
@click.option("--schema", default="default", metavar="NAME", help="The schema of one-part names.")
@click.option("--timezone", default="UTC", metavar="ZONE", help="The session's time zone.")
@_JSON
@_reporting
def sql(statements: str, lake: str, engine: str | None, schema: str, timezone: str, as_json: bool) -> None:
    """Query or alter the lake. With --json, the last result is printed as a list of objects. - reads standard input."""
    from medallion_assets.cli.results import show_json, show_table
    from medallion_assets.operations.console import Console, explained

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
@click.option("--header", metavar="NAMES", help="For a file without one: the columns' names with commas, or False.")
@click.option("--null-values", multiple=True, metavar="WORD", help="A word that means NULL. May be repeated.")
@click.option("--sheet", help="Workbooks: the sheet, if there are several.")
@click.option("--records", metavar="PATH", help="JSON: the path to the array of records.")
@_reporting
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
