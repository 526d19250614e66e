"""The commands that take quarantined rows and wrong deliveries to their end."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from medallion_assets.cli.opening import Opened
from medallion_assets.cli.options import DRY_RUN, JSON, PIPELINE, on_pipeline, run_and_show
from medallion_assets.cli.running import Settings, recover
from medallion_assets.service.recovery import Recovery

_TABLE = click.argument("table")
_WHERE = click.option("--where", default="", metavar="CONDITION", help="Which rows, as SQL on their columns.")
_REASON = click.option("--reason", default="", metavar="TEXT", help="Why, for the record.")
_BY = click.option("--by", default="", metavar="NAME", help="Who, for the record. [the system's user]")
_REBUILD = click.option("--rebuild", is_flag=True, help="Allow a rebuild of tables whose rows cannot be traced.")


def _recover(opened: Opened, settings: Settings, make: Callable[..., Recovery], as_json: bool, **options: Any) -> int:
    project = opened.owner(options["table"])
    return run_and_show(
        functools.partial(recover, opened, project, settings, make(project.pipeline, **options)), as_json
    )


@click.command()
@PIPELINE
@_TABLE
@DRY_RUN
@JSON
@on_pipeline
def replay(opened: Opened, settings: Settings, **options: Any) -> int:
    """Judge TABLE's quarantined rows again, and release those that pass."""
    return _recover(opened, settings, Recovery.replay, **options)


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
@on_pipeline
def fix(opened: Opened, settings: Settings, assignments: Sequence[str], **options: Any) -> int:
    """Change values of TABLE's held rows, and judge them again."""
    return _recover(opened, settings, Recovery.fixing, assignments=list(assignments), **options)


@click.command()
@PIPELINE
@_TABLE
@_WHERE
@click.option("--undo", is_flag=True, help="Hold dismissed rows again.")
@_REASON
@_BY
@DRY_RUN
@JSON
@on_pipeline
def dismiss(opened: Opened, settings: Settings, **options: Any) -> int:
    """Close held rows of TABLE, so that they are neither replayed nor counted."""
    return _recover(opened, settings, Recovery.dismissal, **options)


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
@on_pipeline
def withdraw(opened: Opened, settings: Settings, **options: Any) -> int:
    """Take FILE's rows out of the bronze TABLE and all that is downstream."""
    return _recover(opened, settings, Recovery.withdrawal, **options)


@click.command()
@PIPELINE
@_TABLE
@_WHERE
@_REASON
@_BY
@_REBUILD
@DRY_RUN
@JSON
@on_pipeline
def erase(opened: Opened, settings: Settings, **options: Any) -> int:
    """Remove rows of the bronze TABLE from every table and its history, for good."""
    return _recover(opened, settings, Recovery.erasure, **options)


COMMANDS = (replay, fix, dismiss, withdraw, erase)
