"""The command `medallion adopt`."""

import json
from collections.abc import Sequence
from typing import Any

import click

from medallion_assets.cli.options import DRY_RUN, JSON, PIPELINE, on_pipeline
from medallion_assets.cli.summary import printable
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.service.adopt import Adoption, adopt
from medallion_assets.service.project import Overrides
from medallion_quality.errors import DefinitionError


@click.command("adopt")
@PIPELINE
@click.argument("tables", nargs=-1, metavar="[TABLE]...")
@click.option("--all", "takes_all", is_flag=True, help="Adopt every table that PIPELINE defines.")
@DRY_RUN
@JSON
@on_pipeline
def command(
    opened: OpenedPipeline, overrides: Overrides, tables: Sequence[str], takes_all: bool, dry_run: bool, as_json: bool
) -> None:
    """Make PIPELINE the owner of each TABLE, with its rows, progress, quarantine and decisions.

    \b
    medallion adopt sales/pipeline.py bronze.orders silver.orders --dry-run
    """
    if bool(tables) == takes_all:
        raise DefinitionError("Give either the tables to adopt, or --all.")
    wanted = {opened.name_of(table) for table in tables}
    adoptions: list[Adoption] = []
    for project in opened.projects:
        if names := [name for name in project.pipeline.nodes if takes_all or name in wanted]:
            adoptions += adopt(project.pipeline, project.lake(overrides), names, dry_run)
    if as_json:
        click.echo(json.dumps(_as_json(adoptions, dry_run)))
    else:
        _show(adoptions, dry_run)


def _as_json(adoptions: Sequence[Adoption], dry_run: bool) -> dict[str, Any]:
    tables = {}
    for each in adoptions:
        status = "adopted" if each.previous_owner else "unchanged"
        tables[each.table] = {"status": status, "previous_owner": each.previous_owner}
    return {"tables": tables, "dry_run": True} if dry_run else {"tables": tables}


def _show(adoptions: Sequence[Adoption], dry_run: bool) -> None:
    for each in adoptions:
        result = f"adopted from {each.previous_owner}" if each.previous_owner else "no other pipeline owns it"
        click.echo(printable(f"{each.table}: {result}."))
    if dry_run:
        click.echo("This was a dry run. It shows what would happen, and nothing has changed.")
    elif any(each.previous_owner for each in adoptions):
        click.echo("Remove the adopted tables from their previous pipeline, which may now only read them by name.")
