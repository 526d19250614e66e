"""Serving a yard's pages on loopback, in a thread of the test's own process."""

import contextlib
import socket
import threading

import requests

from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.service.project import Overrides
from medallion_assets.web.server.access import TokenAccess
from medallion_assets.web.server.app import create_app, serve_until
from medallion_assets.web.site import Site


class Client(requests.Session):
    """An HTTP client that takes paths, and says where a POST comes from as a browser does.

    `app` is the application that it talks to, and `link` is the start-up link, with which Chromium can log in.
    """

    def __init__(self, address, app=None, link=None):
        super().__init__()
        self.address, self.app, self.link = address, app, link
        self.trust_env = False
        self.headers["Origin"] = address

    def request(self, method, url, **options):
        return super().request(method, self.address + url if url.startswith("/") else url, **{"timeout": 120} | options)


@contextlib.contextmanager
def running(app, listener):
    stop = threading.Event()
    thread = threading.Thread(target=serve_until, args=(stop, app, listener))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextlib.contextmanager
def served(yard, *tables, show_sensitive=False, access=None, **settings):
    """Serve the pages of these tables, and yield a client. `settings` are for `ma.definitions`.

    Unless another `access` is given, the client has opened the start-up link, and addresses have no secret prefix.
    """
    site = Site(OpenedPipeline(yard.definitions(*tables, **settings)), Overrides(show_sensitive=show_sensitive))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        access = access or TokenAccess(port, prefix="")
        app = create_app(site, access)
        with running(app, listener), Client(f"http://127.0.0.1:{port}", app, access.link) as client:
            if isinstance(access, TokenAccess):
                client.get(f"/?token={access.token}", allow_redirects=False)
            yield client
