"""What the commands share: their options, opening PIPELINE, and turning errors into exit statuses."""

import contextlib
import csv
import functools
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import dagster as dg

from medallion_assets.cli import summary
from medallion_assets.model.errors import Refused
from medallion_assets.model.tables import catalog_name
from medallion_assets.orchestration.definitions import overriding
from medallion_assets.orchestration.in_process.finished import FinishedRun
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.opening import LakeflowOptions, open_pipeline
from medallion_assets.service.jobs.notes import require_tasks
from medallion_assets.service.project import Overrides
from medallion_assets.service.runner import Observer
from medallion_quality.errors import DefinitionError, QualityError
from medallion_resources.errors import STORAGE_ERRORS, WrongSetting

Command = Callable[..., int | None]

PIPELINE = click.argument("pipeline", type=click.Path(path_type=Path))
LAKE = click.option(
    "--lake",
    metavar="PATH",
    help="Where the tables are stored: a folder, s3://… or abfss://…. [the pipeline's, MEDALLION_LAKE, or the folder "
    "lake beside the pipeline]",
)
CATALOG = click.option(
    "--catalog",
    "catalogs",
    multiple=True,
    metavar="NAME=PLACE",
    help="The place of a catalog outside the lake, as in prod=s3://company/lake. Another lake's catalog is only read. "
    "May be repeated.",
)
ENGINE = click.option(
    "--engine",
    metavar="NAME",
    help="What runs the queries: spark, sail, spark://… or sc://…. [the pipeline's, MEDALLION_ENGINE, or spark]",
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print only JSON to standard output.")
DRY_RUN = click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing.")
SHOW_SENSITIVE = click.option(
    "--show-sensitive", is_flag=True, help="Show the values of sensitive columns in place of ***."
)
SELECT = click.option(
    "--select",
    multiple=True,
    metavar="TABLES",
    help="Only these tables: a name, a pattern such as silver.* in quotes, NAME+ with all that is downstream, or "
    "+NAME with all that is upstream. A number limits the steps, as in NAME+1. May be repeated.",
)
_SKIP_TASK = click.option(
    "--skip-task",
    "skip_tasks",
    multiple=True,
    metavar="TASK",
    help="Bundles: a task that jobs skip, as TASK or JOB.TASK. May be repeated.",
)
_LAKEFLOW_OPTIONS = (
    click.option(
        "--schema",
        metavar="NAME",
        help="Lakeflow: the schema for table names that have none. [the bundle's, or default]",
    ),
    click.option(
        "--param",
        "parameters",
        multiple=True,
        metavar="NAME=VALUE",
        help="Lakeflow: a parameter's value. May be repeated.",
    ),
    click.option(
        "--path",
        "paths",
        multiple=True,
        metavar="FROM=TO",
        help="Lakeflow: read TO in place of the path FROM, as in /Volumes/main/raw=landing. May be repeated.",
    ),
    click.option("--target", "-t", metavar="NAME", help="Bundles: the target. [the default one]"),
    click.option(
        "--var", "variables", multiple=True, metavar="NAME=VALUE", help="Bundles: a variable's value. May be repeated."
    ),
    click.option("--pipeline", "chosen", metavar="NAME", help="Bundles: only this pipeline. [all]"),
)


def lakeflow_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how to open a Lakeflow project or a bundle."""
    for option in reversed(_LAKEFLOW_OPTIONS):
        command = option(command)
    return command


def opening_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add all the options that say how to open PIPELINE, which `open_with` takes."""
    return LAKE(CATALOG(ENGINE(lakeflow_options(_SKIP_TASK(command)))))


def reporting(command: Command) -> Callable[..., None]:
    """Make a command exit with the status that it returns, and print a user's mistake with no stack."""

    @functools.wraps(command)
    def reported(**options: Any) -> None:
        try:
            code = command(**options)
        except (QualityError, Refused, dg.DagsterError, *STORAGE_ERRORS) as error:
            code = 2 if isinstance(error, DefinitionError | WrongSetting | dg.DagsterError) else 1
            summary.print_error(error)
            if options.get("as_json") and "pipeline" in options:
                click.echo(json.dumps({"tables": {}, "errors": [str(error)]}))
        sys.exit(code or 0)

    return reported


def on_pipeline(command: Command) -> Callable[..., None]:
    """Decorate a command that works on PIPELINE. This adds the options that say how to open the pipeline.

    The command is called with the `OpenedPipeline` and the `Overrides`, and then with its own options.
    """

    @opening_options
    @reporting
    @functools.wraps(command, updated=())
    def opening(pipeline: Path, **options: Any) -> int | None:
        opened, overrides = open_with(pipeline, options)
        return command(opened, overrides, **options)

    return opening


def open_with(pipeline: Path, options: dict[str, Any], in_part: bool = False) -> tuple[OpenedPipeline, Overrides]:
    """Open PIPELINE with the `opening_options` of a command. They are removed from `options`."""
    lakeflow = LakeflowOptions(
        options.pop("schema"),
        _pairs(options.pop("parameters"), "--param takes NAME=VALUE"),
        _pairs(options.pop("paths"), "--path takes FROM=TO"),
        options.pop("target"),
        options.pop("chosen"),
        _variables(options.pop("variables")),
        options.get("job"),  # Only `run` has --job, and needs it too.
    )
    catalogs = catalogs_from(options.pop("catalogs"))
    show_sensitive = options.pop("show_sensitive", False)  # Only the commands that show values have it.
    overrides = Overrides(
        options.pop("lake"), options.pop("engine"), catalogs, [*options.pop("skip_tasks")], show_sensitive
    )
    with contextlib.redirect_stdout(sys.stderr), overriding(overrides):
        opened = open_pipeline(pipeline, lakeflow, overrides, in_part)
    require_tasks([job for project in opened.projects for job in project.jobs], overrides.skip_tasks)
    return opened, overrides


def catalogs_from(given: Sequence[str]) -> dict[str, str]:
    """The values of `--catalog`: the place of each catalog, by its name in lower case."""
    places: dict[str, str] = {}
    for each in given:
        name, _, place = each.partition("=")
        if not place:
            raise DefinitionError(f"--catalog takes NAME=PLACE, and got {each!r}.")
        if places.setdefault(catalog_name(name), place) != place:
            raise DefinitionError(f"--catalog gives two places for {name}. A catalog has one.")
    return places


def _pairs(given: Sequence[str], usage: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option, by name."""
    if wrong := next((each for each in given if "=" not in each), None):
        raise DefinitionError(f"{usage}, and got {wrong!r}.")
    return dict(each.split("=", 1) for each in given)


def _variables(given: Sequence[str]) -> dict[str, str]:
    """The values of `--var`. As in the Databricks CLI, one option may have several, with commas between them."""
    usage = """--var takes NAME=VALUE, or '"NAME=VALUE"' if the value has a comma"""
    return _pairs([pair for each in given for pair in next(csv.reader([each]), [])], usage)


def run_and_show(execute: Callable[[Observer], FinishedRun], as_json: bool) -> int:
    """Execute a run while showing its progress, print its summary, and return the command's exit status."""
    with contextlib.closing(summary.Progress()) as progress:
        finished = execute(progress)
    if as_json:
        click.echo(json.dumps(summary.as_json(finished)))
    elif not summary.was_refused(finished):
        summary.show(finished)
    summary.show_errors(finished)
    return summary.exit_status(finished)
