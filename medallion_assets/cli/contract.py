"""The command `medallion contract`."""

from pathlib import Path

import click

from medallion_assets.cli.options import PIPELINE, on_pipeline
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.service.project import Overrides
from medallion_resources.storage.location import Location


@click.command("contract")
@PIPELINE
@click.argument("table")
@click.option(
    "--format",
    type=click.Choice(["odcs", "html"]),
    help="odcs is the Open Data Contract Standard, and html a page for a supplier. [html if --out ends in "
    ".html, else odcs]",
)
@click.option("--out", type=click.Path(path_type=Path, dir_okay=False), help="The file to write. [standard output]")
@on_pipeline
def command(opened: OpenedPipeline, overrides: Overrides, table: str, format: str | None, out: Path | None) -> None:
    """Write TABLE's contract as a document: its columns, types and rules.

    \b
    medallion contract pipeline.py silver.orders --out orders.odcs.yaml
    medallion contract pipeline.py silver.orders --out orders.html
    """
    if format is None and out and out.suffix.lower() in (".html", ".htm"):
        format = "html"
    text = _as_html(opened, overrides, table) if format == "html" else _as_odcs(opened, overrides, table)
    if out:
        Location.parse(str(out)).write(text.encode())
        click.echo(f"Wrote {out}")
    else:
        click.echo(text, nl=False)


def _as_html(opened: OpenedPipeline, overrides: Overrides, table: str) -> str:
    from medallion_assets.service.suppliers.guide import guide_to
    from medallion_assets.web.contract_page import render

    project = opened.owner(table)
    return render(guide_to(project.pipeline, project.pipeline.find(table), project.lake(overrides)))


def _as_odcs(opened: OpenedPipeline, overrides: Overrides, table: str) -> str:
    from medallion_assets.service.suppliers.odcs_document import odcs_document

    document = odcs_document(opened.owner(table), overrides, table)
    for sentence in document.not_written:
        click.echo(f"Not written as a rule or a field: {sentence}", err=True)
    return document.text
