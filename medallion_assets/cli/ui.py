"""The command `medallion ui`, which serves the pages for data stewards.

The command itself only holds the port and the token, and supervises. A worker process opens the pipeline and serves
the pages, so that a new worker can take over with the new rules when the code is edited.
"""

import json
import os
import socket
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from medallion_assets.cli import summary
from medallion_assets.cli.options import PIPELINE, SHOW_SENSITIVE, open_with, opening_options, reporting
from medallion_assets.cli.serving.edits import Edits, write_listing
from medallion_assets.cli.serving.processes import HOST, listen
from medallion_assets.cli.serving.supervising import WANTS_SUCCESSOR, Supervisor, Worker, take_task
from medallion_assets.orchestration.runtime.page_links import plain_address
from medallion_quality.errors import DefinitionError
from medallion_resources.errors import WrongSetting

# web/ is imported inside the functions, so that other commands do not wait for Starlette.
if TYPE_CHECKING:
    from medallion_assets.service.actions.desk import Desk
    from medallion_assets.web.server.access import Access

DEFAULT_PORT = 3100
_SECONDS_BETWEEN_LOOKS = 5
_SECRET = "MEDALLION_UI_PROXY_SECRET"


@click.command("ui")
@PIPELINE
@click.option("--port", type=click.IntRange(1, 65535), default=DEFAULT_PORT, help=f"The port. [{DEFAULT_PORT}]")
@click.option("--proxy-url", metavar="URL", help=f"For a team: the address at which a proxy serves. Needs {_SECRET}.")
@click.option("--host", default=HOST, metavar="ADDRESS", help=f"For a team: the address to listen on. [{HOST}]")
@click.option(
    "--user-header",
    default="X-Forwarded-User",
    metavar="NAME",
    help="For a team: the header in which the proxy names the user. [X-Forwarded-User]",
)
@click.option("--reader", "readers", multiple=True, metavar="USER", help="For a team: who may read. May be repeated.")
@click.option(
    "--decider", "deciders", multiple=True, metavar="USER", help="For a team: who may also decide. May be repeated."
)
@SHOW_SENSITIVE
@opening_options
@reporting
def command(
    port: int,
    proxy_url: str | None,
    host: str,
    user_header: str,
    readers: Sequence[str],
    deciders: Sequence[str],
    **options: Any,
) -> int:
    """Serve the pages on which to see the tables' health and to work through quarantine, until Ctrl-C.

    \b
    medallion ui pipeline.py
    medallion ui pipeline.py --proxy-url https://quality.example.com --decider steward@example.com
    """
    from medallion_assets.web.server.access import ProxyAccess, TokenAccess

    if proxy_url is None:
        if host != HOST or readers or deciders:
            raise WrongSetting(
                f"Without a proxy that logs people in, the pages are served only at {HOST}, and only to you. "
                "--host, --reader and --decider need --proxy-url."
            )
        return serve(options, TokenAccess(port), listen(port))
    if options["show_sensitive"] and readers:
        raise WrongSetting(
            "--show-sensitive is for deciders only. Serve each --reader from a second medallion ui without it."
        )
    access = ProxyAccess(proxy_url, os.environ.get(_SECRET, ""), user_header, readers, deciders)
    _require_usable(access.url, access.secret, [*readers, *deciders])
    return serve(options, access, listen(port, host))


def _require_usable(proxy_url: str, secret: str, users: Sequence[str]) -> None:
    if plain_address(proxy_url, "--proxy-url") != proxy_url.rstrip("/"):
        raise WrongSetting("--proxy-url takes an address with no query or password, as in https://example.com/quality")
    if len(secret) < 32:
        raise WrongSetting(
            f"--proxy-url needs a secret of at least 32 characters in {_SECRET}, which the proxy sends in the header "
            "X-Medallion-Secret. To make one: openssl rand -hex 32"
        )
    if not users:
        raise WrongSetting("Nobody could use the pages. Name at least one --reader or --decider.")


def serve(options: dict[str, Any], access: "Access", listener: socket.socket) -> int:
    """Keep a worker serving the pages until Ctrl-C. `options` are PIPELINE and those that say how to open it."""
    with listener, tempfile.TemporaryDirectory() as temporary:
        listing = Path(temporary, "code.json")
        task = {"options": options, "access": asdict(access), "listener": listener.fileno(), "listing": listing}
        worker = Worker(__name__, json.dumps(task, default=str), "serves the pages", "action", [listener.fileno()])
        return Supervisor(worker, Edits(options["pipeline"], listing), _say).run()


@reporting
def work() -> int:
    """The worker: open the pipeline, and serve its pages until the supervisor says to stop."""
    from medallion_assets.web.server.access import ProxyAccess, TokenAccess
    from medallion_assets.web.server.app import create_app, create_unloadable_app, serve_until
    from medallion_assets.web.site import Site

    line, stop = take_task()
    task = json.loads(line)
    access = TokenAccess(**task["access"]) if "token" in task["access"] else ProxyAccess(**task["access"])
    path, listing = Path(task["options"]["pipeline"]), Path(task["listing"])
    is_first = not listing.exists()
    edits, looking, was_edited = Edits(path, listing), threading.Lock(), threading.Event()

    def is_code_edited() -> bool:
        """Asked before each change, because the supervisor looks for edits only now and then."""
        with looking:
            if edits.since_last_look():
                was_edited.set()
                stop.set()
        return was_edited.is_set()

    try:
        opened, overrides = open_with(path, task["options"])
        for project in opened.projects:
            project.lake_and_engine(overrides)
        site = Site(opened, overrides, is_code_edited)
        app = create_app(site, access)
        threading.Thread(target=_stop_to_free_memory, args=[site.desk, stop], daemon=True).start()
        write_listing(listing, opened.code_files)
        _say(f"Serving the pages until Ctrl-C. Open {access.link}" if is_first else "The pages are served again.")
    except (DefinitionError, WrongSetting) as error:
        if is_first:
            raise
        summary.print_error(error)
        app = create_unloadable_app(str(error), access)
    serve_until(stop, app, socket.socket(fileno=task["listener"]))
    return WANTS_SUCCESSOR


def _stop_to_free_memory(desk: "Desk", stop: threading.Event) -> None:
    while not stop.wait(_SECONDS_BETWEEN_LOOKS):
        if desk.wants_new_process():
            _say("The engine has kept much memory. Starting again to free it.")
            stop.set()


def _say(text: str) -> None:
    click.echo(summary.printable(text))
