"""The commands that correct quarantined rows and wrong files: replay, fix, dismiss, withdraw, erase and accept."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import click

from medallion_assets.catalog.state import state_of
from medallion_assets.cli.options import DRY_RUN, JSON, PIPELINE, SHOW_SENSITIVE, on_pipeline, run_and_show
from medallion_assets.corrections.erasing.stored_bronze import (
    require_no_former_files,
    stored_bronze,
    undefined_bronze_table,
)
from medallion_assets.model.tables import Table
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.running import recover
from medallion_assets.service.project import Overrides, Project
from medallion_assets.service.recovery import Recovery
from medallion_quality.errors import DefinitionError

_TABLE = click.argument("table")
_WHERE = click.option("--where", default="", metavar="CONDITION", help="A SQL condition that chooses the rows.")
_REASON = click.option("--reason", default="", metavar="TEXT", help="The reason to record with this decision.")
_BY = click.option(
    "--by", default="", metavar="NAME", help="The name to record with this decision. [the system's user]"
)
_REBUILD = click.option("--rebuild", is_flag=True, help="Allow a rebuild of tables whose rows cannot be traced.")


def _recover(
    opened: OpenedPipeline,
    overrides: Overrides,
    make: Callable[..., Recovery],
    as_json: bool,
    project: Project | None = None,
    **options: Any,
) -> int:
    """Have `make` turn the command's options into a recovery, and run it. Returns the exit status."""
    project = project or opened.owner(options["table"])
    recovery = make(project.pipeline, **options)
    return run_and_show(functools.partial(recover, opened, project, overrides, recovery), as_json)


def _undefined_bronze(opened: OpenedPipeline, overrides: Overrides, table: str) -> tuple[Project, Table] | None:
    """If `table` is in no definition, and is a bronze table in a project's lake: that project, and a stand-in."""
    with contextlib.suppress(DefinitionError):
        opened.owner(table)
        return None
    for project in opened.projects:
        lake = project.lake(overrides)
        if name := undefined_bronze_table(lake, project.pipeline, table):
            return project, stored_bronze(lake, name).table
    return None


@click.command()
@PIPELINE
@_TABLE
@DRY_RUN
@JSON
@SHOW_SENSITIVE
@on_pipeline
def replay(opened: OpenedPipeline, overrides: Overrides, **options: Any) -> int:
    """Validate TABLE's quarantined rows again, and release those that pass.

    \b
    medallion replay pipeline.py silver.orders --dry-run

    Use it after you have changed a rule, or when the rows that a reference lacked have arrived.
    """
    return _recover(opened, overrides, Recovery.replay, **options)


@click.command()
@PIPELINE
@_TABLE
@_WHERE
@click.option(
    "--set", "assignments", multiple=True, metavar="COLUMN=EXPRESSION", help="A new value, as SQL. May be repeated."
)
@click.option("--export", default="", metavar="FILE", help="Write the held rows to an .xlsx or .csv file.")
@click.option("--from", "sheet", default="", metavar="FILE", help="Take the values from an exported file.")
@click.option("--undo", is_flag=True, help="Take back the fixes of these rows.")
@_REASON
@_BY
@_REBUILD
@DRY_RUN
@JSON
@SHOW_SENSITIVE
@on_pipeline
def fix(opened: OpenedPipeline, overrides: Overrides, assignments: Sequence[str], **options: Any) -> int:
    """Change values of TABLE's held rows, and validate them again.

    \b
    medallion fix pipeline.py silver.orders --where "id = '17'" --set "amount=12.5" --reason "Asked the shop"
    medallion fix pipeline.py silver.orders --export held.xlsx
    medallion fix pipeline.py silver.orders --from held.xlsx --reason "Corrected by the shop"
    """
    return _recover(opened, overrides, Recovery.fixing, assignments=list(assignments), **options)


@click.command()
@PIPELINE
@_TABLE
@_WHERE
@click.option("--undo", is_flag=True, help="Hold dismissed rows again.")
@_REASON
@_BY
@DRY_RUN
@JSON
@SHOW_SENSITIVE
@on_pipeline
def dismiss(opened: OpenedPipeline, overrides: Overrides, **options: Any) -> int:
    """Dismiss held rows of TABLE: they stay in quarantine, but are no longer replayed or counted as held.

    \b
    medallion dismiss pipeline.py silver.orders --where "shop = 'test'" --reason "Test orders"
    """
    return _recover(opened, overrides, Recovery.dismissal, **options)


@click.command()
@PIPELINE
@_TABLE
@click.argument("file")
@click.option("--replace", default="", metavar="NEW_FILE", help="Load this corrected file in its place.")
@click.option("--undo", is_flag=True, help="Bring a withdrawn file back.")
@_REASON
@_BY
@_REBUILD
@DRY_RUN
@JSON
@SHOW_SENSITIVE
@on_pipeline
def withdraw(opened: OpenedPipeline, overrides: Overrides, **options: Any) -> int:
    """Take FILE's rows out of the bronze TABLE and all that is downstream.

    \b
    medallion withdraw pipeline.py bronze.orders march.csv --reason "Sent by mistake"
    medallion withdraw pipeline.py bronze.orders march.csv --replace march_2.csv --reason "Wrong prices"
    """
    if undefined := _undefined_bronze(opened, overrides, options["table"]):
        project, bronze = undefined
        folder = state_of(project.lake(overrides).open(bronze.name)).loads.folder
        raise DefinitionError(
            f"{bronze.name} is in the lake, but no longer defined. To withdraw one of its files, define it again as it "
            f"was, with the folder {folder}, and give this command again. No table has to read it."
        )
    return _recover(opened, overrides, Recovery.withdrawal, **options)


@click.command()
@PIPELINE
@_TABLE
@_WHERE
@_REASON
@_BY
@_REBUILD
@DRY_RUN
@JSON
@SHOW_SENSITIVE
@on_pipeline
def erase(opened: OpenedPipeline, overrides: Overrides, **options: Any) -> int:
    """Remove rows of the bronze TABLE from every table and its history, for good.

    \b
    medallion erase pipeline.py bronze.orders --where "customer_id = '42'" --reason "Request 118" --dry-run
    """
    if undefined := _undefined_bronze(opened, overrides, options["table"]):
        project, bronze = undefined
        project = replace(project, pipeline=project.pipeline.with_table(bronze))
        options["table"] = bronze.name
        return _recover(opened, overrides, Recovery.erasure, project=project, **options)
    project = opened.owner(options["table"])
    require_no_former_files(project.lake(overrides), project.pipeline, options["table"])
    return _recover(opened, overrides, Recovery.erasure, project=project, **options)


@click.command()
@PIPELINE
@_TABLE
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--all", "all_deliveries", is_flag=True, help="Accept every delivery that has anomalies now.")
@click.option("--undo", is_flag=True, help="Take an acceptance back.")
@_REASON
@_BY
@DRY_RUN
@JSON
@on_pipeline
def accept(opened: OpenedPipeline, overrides: Overrides, files: Sequence[str], **options: Any) -> int:
    """Accept the anomalies that TABLE has found in each FILE, so that the delivery counts as normal.

    \b
    medallion accept pipeline.py silver.orders november.csv --reason "The autumn sale"
    """
    return _recover(opened, overrides, Recovery.acceptance, deliveries=list(files), **options)


COMMANDS = (replay, fix, dismiss, withdraw, erase, accept)
