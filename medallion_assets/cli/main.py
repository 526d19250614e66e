"""The `medallion` commands. Each reads its options, calls the service or starts a Dagster run, and prints."""

import functools
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import click
from rich import box
from rich.table import Table

from medallion_assets.cli import (
    adopting,
    check,
    continuous,
    contract,
    dev,
    recovering,
    sql,
    status,
    summary,
    ui,
    validate,
)
from medallion_assets.cli.options import (
    DRY_RUN,
    JSON,
    PIPELINE,
    SELECT,
    SHOW_SENSITIVE,
    on_pipeline,
    reporting,
    run_and_show,
)
from medallion_assets.frontends.yaml_files import COLUMNS_FILE
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.running import dry_run_refresh, refresh_tables, run_job
from medallion_assets.orchestration.in_process.selecting import selected_tables
from medallion_assets.service.maintain import maintain as maintain_tables
from medallion_assets.service.project import Overrides
from medallion_quality.errors import DefinitionError
from medallion_resources.sources.file_settings import Format, ShortRows
from medallion_resources.storage.location import Location


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="medallion-assets")
def main() -> None:
    """Run a quality-checked lakehouse.

    \b
    medallion init orders --from orders.csv
    medallion run orders/pipeline.py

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
@click.option("--job", metavar="KEY", help="Bundles: run this job, with its tasks in their order.")
@DRY_RUN
@JSON
@SHOW_SENSITIVE
@continuous.with_continuous_option
@on_pipeline
def run(
    opened: OpenedPipeline,
    overrides: Overrides,
    select: Sequence[str],
    full_refresh: Sequence[str],
    job: str | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Load new files, and bring every table up to date.

    \b
    medallion run pipeline.py
    medallion run pipeline.py --full-refresh silver.orders --dry-run
    medallion run pipeline.py --continuous
    medallion run databricks.yml --target prod --job nightly --path /Volumes/main/raw=landing

    The run goes through Dagster. Without --select, it also materializes your own unpartitioned assets that are upstream
    or downstream of the tables. If DAGSTER_HOME is set, the run is recorded there, so that it shows in Dagster's pages
    and its alerts are sent.
    """
    selected, rebuilt = selected_tables(opened, select), [*map(opened.name_of, full_refresh)]
    if job is not None:
        if select or dry_run:
            raise DefinitionError("--job runs a whole job. Give --select or --dry-run without it.")
        return run_and_show(functools.partial(run_job, opened, overrides, job, rebuilt), as_json)
    execute = dry_run_refresh if dry_run else refresh_tables
    return run_and_show(functools.partial(execute, opened, overrides, selected, rebuilt), as_json)


@main.command("status")
@PIPELINE
@SELECT
@JSON
@SHOW_SENSITIVE
@on_pipeline
def show_status(opened: OpenedPipeline, overrides: Overrides, select: Sequence[str], as_json: bool) -> int:
    """Show each table's row counts, quarantined rows, held-back files, last failure and waiting input.

    \b
    medallion status pipeline.py --json

    It starts no engine. It exits with 1 while a table needs attention, so a monitor can call it.
    """
    return status.report(opened, overrides, selected_tables(opened, select), as_json)


for command in (
    *check.COMMANDS,
    *recovering.COMMANDS,
    adopting.command,
    contract.command,
    sql.command,
    validate.command,
    dev.command,
    ui.command,
):
    main.add_command(command)


@main.command()
@PIPELINE
@click.option("--out", required=True, type=click.Path(path_type=Path, dir_okay=False), help="The HTML file to write.")
@SELECT
@click.option("--samples", is_flag=True, help="Include values from quarantined rows.")
@SHOW_SENSITIVE
@on_pipeline
def report(opened: OpenedPipeline, overrides: Overrides, out: Path, select: Sequence[str], samples: bool) -> None:
    """Write one HTML page about the tables' quality.

    \b
    medallion report pipeline.py --out quality.html --select silver.orders --samples
    """
    from medallion_assets.service.tables.figures import TableFigures, table_figures
    from medallion_assets.web.pages.report import render

    names = selected_tables(opened, select)
    tables: list[TableFigures] = []
    for project in opened.projects:
        lake = project.lake(overrides)
        tables += table_figures(project.pipeline, lake, names, samples, overrides.show_sensitive, opened.made_elsewhere)
    Location.parse(str(out)).write(render(tables, with_outside_inputs=not names).encode())
    click.echo(f"Wrote {out}")
    if names:  # Such a report may go to a supplier, and a pattern may have matched more than was meant.
        click.echo(f"It shows only {', '.join(names)}.")


@main.command()
@PIPELINE
@on_pipeline
def maintain(opened: OpenedPipeline, overrides: Overrides) -> int:
    """Compact small files, checkpoint, and remove expired and never-committed files.

    \b
    medallion maintain pipeline.py
    """
    table = Table("table", "files compacted", "files removed", "", box=box.SIMPLE_HEAD, pad_edge=False)
    errors = []
    for project in opened.projects:
        for name, result in maintain_tables(project.pipeline, project.lake(overrides)):
            if isinstance(result, str):
                table.add_row(name, "", "", "failed")
                errors.append(f"{name} failed: {result}")
            else:
                table.add_row(name, str(result.files_compacted), str(result.files_removed), result.note)
    summary.console().print(table)
    for error in errors:  # Below the table, because a cell would cut a path short.
        summary.print_error(error)
    return 1 if errors else 0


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
@click.option("--quote", help="CSV: the character that encloses values, or None.")
@click.option("--escape", help="CSV: the character that escapes a quote within a value.")
@click.option("--comment", help="Skip the lines that start with this text.")
@click.option("--skip-rows", type=int, help="The number of rows above the header, if it cannot be detected.")
@click.option("--skip-footer", type=int, help="The number of rows to skip at the end of the file.")
@click.option(
    "--short-rows",
    type=click.Choice(get_args(ShortRows)),
    help="CSV: what to do with rows that lack their last fields.",
)
@click.option("--header", metavar="NAMES", help="For a file without a header: column names with commas, or False.")
@click.option("--null-values", multiple=True, metavar="WORD", help="A word that means NULL. May be repeated.")
@click.option("--sheet", help="Workbooks: the sheet, if there are several.")
@click.option("--records", metavar="PATH", help="JSON: the path to the array of records.")
@reporting
def init(folder: Path, sample: Path, **options: Any) -> None:
    """Start a project in FOLDER, with a contract drafted from a sample file.

    \b
    medallion init orders --from orders.csv --skip-rows 2
    """
    from medallion_assets.cli.starting.starter import write_project

    reading = {name: value for name, value in options.items() if value not in (None, ())}
    if reading.get("quote") in ("None", "none", ""):
        reading["quote"] = None
    if reading.get("delimiter") == r"\t":
        reading["delimiter"] = "\t"
    if header := reading.get("header"):
        reading["header"] = False if header.lower() == "false" else tuple(map(str.strip, header.split(",")))
    to_decide = write_project(folder, sample, reading)
    click.echo(
        f"Wrote {folder / 'pipeline.py'}, its test and {COLUMNS_FILE}, and copied the sample to {folder / 'landing'}."
    )
    for question in to_decide:
        click.echo(summary.printable(f"  To decide: {question}"))
    click.echo(f"Next: medallion run {shlex.quote(str(folder / 'pipeline.py'))}")
