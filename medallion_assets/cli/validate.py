"""The command `medallion validate`."""

import contextlib
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from medallion_assets.cli import summary
from medallion_assets.cli.options import ENGINE, JSON, PIPELINE, SHOW_SENSITIVE, lakeflow_options, open_with, reporting
from medallion_assets.cli.printing.findings import as_json as report_as_json
from medallion_assets.cli.printing.findings import as_lines
from medallion_assets.orchestration.in_process.opening import is_lakeflow
from medallion_assets.service.suppliers.report import FileReport
from medallion_assets.service.suppliers.validation import validate_file

_MOST_SHOWN = 50
_EXIT_STATUSES = {"accepted": 0, "refused": 1, "partly_accepted": 3, "not_checked": 4}


@click.command("validate")
@PIPELINE
@click.argument("table", metavar="BRONZE_TABLE")
@click.argument("file", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@click.option("--all", "shows_all", is_flag=True, help=f"List every finding. [the first {_MOST_SHOWN}]")
@JSON
@SHOW_SENSITIVE
@ENGINE
@lakeflow_options
@reporting
def command(
    pipeline: Path, table: str, file: Path, shows_all: bool, as_json: bool, show_sensitive: bool, **options: Any
) -> int:
    """Try FILE against the rules without landing it, and list each bad line and cell.

    \b
    medallion validate pipeline.py bronze.orders march.csv --all

    The exit status is 0 if every row would be loaded, 3 if some would go to quarantine, 1 if the file would be
    refused, and 4 if no rule can be checked with this file alone. Neither the lake nor the landing folder is needed.

    PIPELINE may also be a contract in the Open Data Contract Standard. BRONZE_TABLE then names its schema object.
    """
    if _is_contract_document(pipeline):
        from medallion_assets.service.suppliers.stand_in import validate_with_document

        report = validate_with_document(pipeline, table, file, options["engine"], show_sensitive)
    else:
        report = _with_pipeline(pipeline, table, file, show_sensitive, options)
    if as_json:
        click.echo(json.dumps(report_as_json(report)))
    else:
        for line in as_lines(report, None if shows_all else _MOST_SHOWN):
            click.echo(summary.printable(line))
    return _EXIT_STATUSES[report.verdict]


def _is_contract_document(path: Path) -> bool:
    """Whether it is YAML or JSON with the `apiVersion` that every ODCS document has, and a Lakeflow project lacks."""
    if not (path.is_file() and path.suffix.lower() in (".yaml", ".yml", ".json")):
        return False
    return re.search(r'(?m)^apiVersion\s*:|"apiVersion"\s*:', path.read_text("utf-8-sig", errors="replace")) is not None


def _with_pipeline(pipeline: Path, table: str, file: Path, show_sensitive: bool, options: dict[str, Any]) -> FileReport:
    # A Lakeflow project may read and write its lake while it is opened, so it is given an empty one.
    with tempfile.TemporaryDirectory(prefix="medallion-validate-") as no_lake:
        if pipeline.exists() and is_lakeflow(pipeline):  # Its landing folders are not needed, so they need no --path.
            options["paths"] = (f"/Volumes={Path(no_lake, 'Volumes')}", *options["paths"])
        opened, overrides = open_with(pipeline, options | {"lake": no_lake, "catalogs": (), "skip_tasks": ()})
        project = opened.owner(table)
        with contextlib.redirect_stdout(sys.stderr):  # The user's own code may print.
            return validate_file(project.pipeline, table, file, project.engine(overrides.engine), show_sensitive)
