"""Whole HTTP pages of a quarantine with a million held rows, against those of one with ten thousand.

Every row of the workload has a fault. Each round starts a new server, whose cache is empty, for each size.
"""

import contextlib
import http.client
import shutil
import socket
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from measuring import WORK, Bench, report
from workload import write_csv

FOLDER = WORK / "pages"
_MANY, _FEW, _IN_SMALL_COMMIT = 1_000_000, 10_000, 100
_PAGE = "/tables/silver.transactions/quarantine"
# In the order in which a round asks for them.
_QUERIES = {
    "the first look": "",
    "the same page again": "",
    "the last page": f"?page={_MANY}",
    "a new filter": "?cause=known_status",
    "the first search": "?search=user01",
    "another search": "?search=user02",
}
_AFTER_COMMIT = f"the first page after {_IN_SMALL_COMMIT} more rows"


class HeldRows:
    """A lake whose silver table holds this many `rows`."""

    def __init__(self, rows: int) -> None:
        import medallion_assets as ma
        import ours
        from medallion_assets.orchestration.in_process.opened import OpenedPipeline

        self._folder, self.rows = FOLDER / str(rows), 0
        self._table = ours.transactions(self._folder / "landing")
        self._opened = OpenedPipeline(ma.definitions([self._table], lake=self._folder / "lake"))
        self.load(rows)

    def load(self, rows: int) -> None:
        from medallion_assets.model.graph import Pipeline
        from medallion_assets.model.run import Run
        from medallion_assets.service.refresh import refresh
        from medallion_resources.delta.lake import Lake
        from medallion_resources.engines.engine import Engine
        from medallion_resources.storage.location import Location

        write_csv(self._folder / "landing" / f"{self.rows:08}.csv", self.rows + 1, rows, bad_share=1)
        run = Run(Pipeline([self._table]), Lake(Location(str(self._folder / "lake"))), Engine("sail"), "bench")
        outcomes = [refresh(run, node, False) for node in run.pipeline.nodes.values()]
        assert all(outcome.status == "updated" for outcome in outcomes), outcomes
        self.rows += rows

    @contextlib.contextmanager
    def served(self) -> Iterator[Callable[[str], float]]:
        """Start a server, and yield a function that returns the seconds which the page for a query takes."""
        from medallion_assets.service.project import Overrides
        from medallion_assets.web.server.access import TokenAccess
        from medallion_assets.web.server.app import create_app, serve_until
        from medallion_assets.web.site import Site

        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            access = TokenAccess(port, prefix="")
            app, stop = create_app(Site(self._opened, Overrides()), access), threading.Event()
            thread = threading.Thread(target=serve_until, args=(stop, app, listener))
            thread.start()
            try:
                cookie = _get(port, f"/?{urlsplit(access.link).query}")[0].headers["Set-Cookie"].partition(";")[0]
                yield lambda query: self._seconds(port, cookie, query)
            finally:
                stop.set()
                thread.join()

    def _seconds(self, port: int, cookie: str, query: str) -> float:
        start = time.perf_counter()
        _, page = _get(port, _PAGE + query, Cookie=cookie)
        seconds = time.perf_counter() - start
        assert f'<span class="count">{self.rows:,}</span>' in page, "The page has another number of held rows"
        assert "<tr data-row" in page, "The page has no rows"
        return seconds


def _get(port: int, path: str, **headers: str) -> tuple[http.client.HTTPResponse, str]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response, response.read().decode()


def pages(bench: Bench) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    lakes = HeldRows(_MANY), HeldRows(_FEW)
    with lakes[1].served() as seconds_of:  # This process compiles each template once.
        seconds_of("")
    rounds: dict[str, list[list[float]]] = {name: [] for name in (*_QUERIES, _AFTER_COMMIT)}
    for _ in range(bench.rounds):
        with lakes[0].served() as of_many, lakes[1].served() as of_few:
            for name, query in _QUERIES.items():
                rounds[name].append([of_many(query), of_few(query)])
            for lake in lakes:
                lake.load(_IN_SMALL_COMMIT)
            rounds[_AFTER_COMMIT].append([of_many(""), of_few("")])
    for name, pairs in rounds.items():
        many, few = map(statistics.median, zip(*pairs, strict=True))
        label, result = f"{_MANY:,} held rows against {_FEW:,}: {name}", f"{many / few:.2f} times the time"
        report(label, f"{many * 1000:.0f} ms", f"{few * 1000:.0f} ms", result, "2 or less", many <= 2 * few)


GROUPS = [pages]
