"""The command `medallion dev`, which runs `dagster dev` and the pages of `medallion ui` on one Dagster instance."""

import importlib.util
import json
import os
import socket
import sys
import tempfile
from pathlib import Path

import click

from medallion_assets.cli import code_location, summary, ui
from medallion_assets.cli.options import PIPELINE, on_pipeline
from medallion_assets.cli.serving.edits import Edits, folder_of, reload_definitions, write_listing
from medallion_assets.cli.serving.processes import HOST, is_listening, listen, running
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.runtime.names import dagster_name
from medallion_assets.orchestration.runtime.page_links import DAGSTER_URL, UI_URL
from medallion_assets.service.project import Overrides
from medallion_resources.errors import WrongSetting

# Without a log level, each run prints all of Dagster's events as DEBUG lines. The run's page has them either way.
_INSTANCE_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
python_logs:
  python_log_level: INFO
"""
# Quiet, because the code server would print a stack for each load error that a reload already reports in short.
_DAGSTER_DEV = [
    *(sys.executable, "-W", "ignore:Function `dev_command` is superseded", "-m", "dagster", "dev"),
    *("--log-level", "error", "--code-server-log-level", "critical"),
]


@click.command("dev")
@PIPELINE
@click.option("--port", type=click.IntRange(1, 65535), default=3000, help="The port of Dagster's pages. [3000]")
@click.option(
    "--ui-port",
    type=click.IntRange(1, 65535),
    help=f"The port of the pages for stewards. [{ui.DEFAULT_PORT}, or a free one]",
)
@on_pipeline
def command(opened: OpenedPipeline, overrides: Overrides, port: int, ui_port: int | None) -> int:
    """Open the pipeline in Dagster, with its sensors and schedules running, and serve its pages, until Ctrl-C.

    \b
    medallion dev pipeline.py --port 3001
    """
    from medallion_assets.web.server.access import TokenAccess

    opened.require_loadable()
    for project in opened.projects:
        project.lake_and_engine(overrides)
    _require_webserver()
    with listen(port):  # Dagster will take this port.
        listener = _listen_for_pages(ui_port)
    access = TokenAccess(listener.getsockname()[1])

    options = click.get_current_context().params
    path = Path(os.path.abspath(options["pipeline"]))
    name = _location_name(path, opened)
    home = _instance_folder(folder_of(path), name)
    address = f"http://{HOST}:{port}"
    # Both Dagster's processes and the one that serves the pages inherit these.
    os.environ["DAGSTER_HOME"] = str(home)
    os.environ[UI_URL] = f"http://{HOST}:{access.port}"
    os.environ[DAGSTER_URL] = address
    os.environ[code_location.OPTIONS] = json.dumps(options, default=str)
    is_announced = False

    def every_second() -> None:
        nonlocal is_announced
        if not is_announced and is_listening(port):
            is_announced = True
            click.echo(f"Dagster is at {address}, and keeps its runs in {home}. Ctrl-C ends it.")
        if is_announced and (edited := edits.since_last_look()):
            click.echo(summary.printable(f"{edited[0].name} has changed. {reload_definitions(address)}"))

    summary.show_job_notes(opened.projects)
    click.echo(f"Starting Dagster for {path.name}…")
    with tempfile.TemporaryDirectory() as temporary:
        listing = Path(temporary, "code.json")
        write_listing(listing, opened.code_files)
        edits = Edits(path, listing)
        workspace = _write_workspace(Path(temporary), name)
        dagster = [*_DAGSTER_DEV, "--workspace", str(workspace), "--host", HOST, "--port", str(port)]
        with running(dagster, every_second) as has_failed:
            status = ui.serve(options, access, listener)
        return 1 if has_failed.is_set() else status


def _require_webserver() -> None:
    if importlib.util.find_spec("dagster_webserver") is None:
        raise WrongSetting("medallion dev needs Dagster's web server. Install it: pip install dagster-webserver")


def _listen_for_pages(port: int | None) -> socket.socket:
    if port is not None:
        return listen(port, option="--ui-port")
    try:
        return listen(ui.DEFAULT_PORT)
    except WrongSetting:
        return listen(0)  # The system chooses a free port.


def _location_name(path: Path, opened: OpenedPipeline) -> str:
    """What Dagster calls the code. Each target of a bundle has its own name, and so its own sensors and history."""
    bundles = [bundle for project in opened.projects for bundle in project.pipeline.bundles]
    if bundles and path.suffix.lower() != ".py":
        return dagster_name(f"{bundles[0].name} {bundles[0].target}".strip())
    return dagster_name(path.stem)


def _instance_folder(folder: Path, name: str) -> Path:
    """Where Dagster keeps its runs between starts: DAGSTER_HOME, or else a folder under .dagster in the project."""
    given = os.environ.get("DAGSTER_HOME")
    home = Path(given).expanduser().absolute() if given else folder / ".dagster" / name
    home.mkdir(parents=True, exist_ok=True)
    if not given:  # The runs' logs may quote rows.
        (home / ".gitignore").write_text("*\n", encoding="utf-8")
    if not any(home.glob("dagster.y*ml")):
        (home / "dagster.yaml").write_text(_INSTANCE_SETTINGS, encoding="utf-8")
    return home


def _write_workspace(folder: Path, name: str) -> Path:
    """Write the file that tells Dagster to load `code_location`, and return its path."""
    location = {"module_name": code_location.__name__, "attribute": "defs", "location_name": name}
    file = folder / "workspace.yaml"
    file.write_text(json.dumps({"load_from": [{"python_module": location}]}), encoding="utf-8")
    return file
