"""The commands `medallion check` and `medallion columns`, which are the gate for CI."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import click

from medallion_assets.cli import status, summary
from medallion_assets.cli.options import PIPELINE, SHOW_SENSITIVE, open_with, opening_options, reporting
from medallion_assets.frontends.lakeflow.project.bundles.effects import describe_keys_without_effect
from medallion_assets.frontends.yaml_files import COLUMNS_FILE
from medallion_assets.service.checking.check import check_pipeline
from medallion_assets.service.checking.columns_file import columns_file_of, listing_text, read_listing
from medallion_assets.service.checking.findings import Finding
from medallion_assets.service.checking.listing_update import ListedTable, updated_listing
from medallion_assets.service.jobs.notes import refused_triggers, stopping_tasks
from medallion_assets.service.project import Project


@click.command()
@PIPELINE
@click.option(
    "--strict", is_flag=True, help=f"Also fail if anything is left unchecked, or {COLUMNS_FILE} differs from the data."
)
@click.option(
    "--allow",
    multiple=True,
    metavar="TABLE",
    help="Let --strict pass this table although it is only checked in part. May be repeated.",
)
@SHOW_SENSITIVE
@opening_options
@reporting
def check(pipeline: Path, strict: bool, allow: Sequence[str], **options: Any) -> int:
    """Find wrong definitions, SQL and column names, without writing anything.

    \b
    medallion check pipeline.py --strict

    Every query and rule is analysed on empty inputs. The columns of a source come from the lake and the landed files,
    or else from source_columns.yaml beside the pipeline. With a lake, it also finds damaged files and changes that need
    a full refresh. It says how each recomputed table will be refreshed, and exits with 2 if anything is wrong.
    """
    opened, overrides = open_with(pipeline, options, in_part=True)
    opened.require_loadable()
    listing = read_listing(columns_file_of(pipeline))
    made_elsewhere = opened.materializable_names()
    if opened.problems:
        summary.print_error(opened.problems)
        # What the other tables read may be among the tables that could not be opened.
        made_elsewhere = [name for project in opened.projects for name in project.pipeline.external]
    allowed = [] if opened.problems else [opened.name_of(name) for name in allow]
    findings: list[Finding] = []
    for project in opened.projects:
        lake, engine = project.lake_and_engine(overrides)
        for found in check_pipeline(project.pipeline, lake, engine, made_elsewhere, overrides.show_sensitive, listing):
            findings.append(found)
            _show(found)
        for bundle in project.pipeline.bundles:
            if lines := describe_keys_without_effect(bundle):
                _print("\n  ".join(["These keys of the bundle have no effect here:", *lines]))
    if opened.problems:  # The notes below would mislead: a table that seems abandoned may only have failed to open.
        return 2
    summary.show_job_notes(opened.projects)
    status.show_abandoned(status.abandoned_in(opened, overrides))
    has_refused_trigger = any(refused_triggers(job) for project in opened.projects for job in project.jobs)
    if has_refused_trigger or any(found.error for found in findings):
        return 2
    if strict and (objections := _strict_objections(findings, opened.projects, allowed)):
        summary.print_error("\n  ".join(["\nThe check fails because of --strict:", *objections]))
        return 2
    return 0


def _show(found: Finding) -> None:
    note = f"; {found.note}" if found.note else ""
    if found.error:
        summary.print_error(f"{found.error}{note}")
    elif found.warning:
        _print(f"{found.table}: warning: {found.warning}.", "yellow")
    elif found.difference:
        _print(f"{found.table}: warning: {COLUMNS_FILE} differs from the data: {found.difference}.", "yellow")
    elif found.unchecked:
        _print(f"{found.table}: checked in part: {found.unchecked.reason}{note}")
    else:
        _print(f"{found.table}: ok{note}")


def _strict_objections(findings: Sequence[Finding], projects: Sequence[Project], allowed: Collection[str]) -> list[str]:
    """A line for each thing that was left unchecked or is out of date, with its remedy."""
    lines = []
    for found in findings:
        if found.unchecked and found.table not in allowed:
            lines.append(f"{found.table}: {found.unchecked.reason.rstrip('.')}. {found.unchecked.remedy}")
        if found.difference:
            lines.append(f"{found.table}: {COLUMNS_FILE} differs from the data. Update it with `medallion columns`.")
    for project in projects:
        for job in project.jobs:
            lines += [
                f"{task.place}: the task {task.name} cannot be run or checked here. Give --skip-task {task.name}."
                for task, _ in stopping_tasks(job, project.skipped_tasks)
            ]
    return lines


@click.command()
@PIPELINE
@click.option(
    "--add",
    multiple=True,
    metavar="TABLE",
    help="Also list this stored table, because `check` cannot work out its columns. May be repeated.",
)
@opening_options
@reporting
def columns(pipeline: Path, add: Sequence[str], **options: Any) -> int:
    """Write the sources' columns to source_columns.yaml, so that `check` needs no data.

    \b
    medallion columns pipeline.py

    The file is beside the pipeline. The names and types come from the lake and from the records that wait to be
    loaded. A source that has no data here keeps its entry. If it has no entry either, the exit status is 1.
    """
    opened, overrides = open_with(pipeline, options)
    file, also = columns_file_of(pipeline), [opened.name_of(name) for name in add]
    listing = before = read_listing(file)
    results: list[ListedTable] = []
    for project in opened.projects:
        listing, of_project = updated_listing(project.pipeline, project.lake(overrides), listing, also)
        results += of_project
    for each in results:
        _print(": ".join(filter(None, [each.table, each.status, each.detail])))
    if listing != before:  # Otherwise the file keeps the user's comments.
        file.write_text(listing_text(listing), encoding="utf-8")
        _print(f"Wrote {file}")
    if unknown := [each.table for each in results if each.status == "unknown"]:
        summary.print_error(f"Run this where {', '.join(unknown)} has data, or write the columns in {file} by hand.")
        return 1
    return 0


def _print(text: str, style: str | None = None) -> None:
    summary.console().print(summary.printable(text), soft_wrap=True, style=style)


COMMANDS = (check, columns)
