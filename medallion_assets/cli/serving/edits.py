"""Noticing that a project's code was edited, and having Dagster load the code again."""

import contextlib
import json
import os
import re
import urllib.request
from collections.abc import Iterable
from pathlib import Path

_CODE_SUFFIXES = (".py", ".sql", ".ipynb", ".yml", ".yaml")
# A folder that has one of these is a lake, a Delta table or a virtual environment. Those are large, and have no code.
_NOT_CODE = {"_medallion", "_restricted", "_delta_log", "pyvenv.cfg"}
_RELOAD = """mutation { reloadWorkspace { ... on Workspace { locationEntries { locationOrLoadError {
    ... on PythonError { message errorChain { error { message } } } } } } } }"""
_RELOAD_SECONDS = 180
_OUR_ERROR_CLASS = r"^medallion_[\w.]+: "


class Edits:
    """The changes to the code files in a pipeline's folder, and to those that `write_listing` has put in `listing`."""

    def __init__(self, pipeline: Path, listing: Path | None = None) -> None:
        self._folder = folder_of(pipeline)
        self._listing = listing
        self._listed: set[Path] = set()
        self._times = self._modification_times()

    def since_last_look(self) -> list[Path]:
        """The files that were added, edited or deleted since the last call."""
        self._read_listing()
        before, self._times = self._times, self._modification_times()
        return sorted(file for file in before | self._times if before.get(file) != self._times.get(file))

    def _read_listing(self) -> None:
        """Start to watch the newly listed files. Each has changed if its time is not the one in the listing."""
        with contextlib.suppress(OSError, ValueError):  # The listing may not be written yet, or only in part.
            for name, time in json.loads(self._listing.read_bytes() if self._listing else "{}").items():
                if Path(name) not in self._listed:
                    self._listed.add(Path(name))
                    self._times.setdefault(Path(name), time)

    def _modification_times(self) -> dict[Path, int]:
        watched = [*self._listed]
        for parent, folders, files in os.walk(self._folder):
            if _NOT_CODE.intersection([*folders, *files]):
                folders.clear()
            folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
            watched += [Path(parent, name) for name in files if name.lower().endswith(_CODE_SUFFIXES)]
        return _times_of(watched)


def folder_of(pipeline: Path) -> Path:
    """The folder of the argument PIPELINE, which may be a file or a folder."""
    return pipeline.absolute() if pipeline.is_dir() else pipeline.absolute().parent


def write_listing(listing: Path, files: Iterable[Path]) -> None:
    """List files that the code has read and that may be outside its folder, such as contracts, for `Edits` to watch."""
    listing.write_text(json.dumps({str(file): time for file, time in _times_of(files).items()}))


def _times_of(files: Iterable[Path]) -> dict[Path, int]:
    times = {}
    for file in files:
        with contextlib.suppress(OSError):  # An editor may be replacing the file.
            times[file] = file.stat().st_mtime_ns
    return times


def reload_definitions(address: str) -> str:
    """Ask Dagster's web server at this address to load the code again. Returns a sentence about how that went."""
    body = json.dumps({"query": _RELOAD}).encode()
    request = urllib.request.Request(f"{address}/graphql", body, {"Content-Type": "application/json"})
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(request, timeout=_RELOAD_SECONDS) as response:
            entries = json.load(response)["data"]["reloadWorkspace"].get("locationEntries", [])
    except OSError as error:
        return f"Dagster did not answer ({error}). Choose Reload definitions on its pages."
    for failure in filter(None, (entry["locationOrLoadError"] for entry in entries)):
        # Dagster wraps our error in one of its own, and starts each message with the name of the error's class.
        cause = failure["errorChain"][0]["error"] if failure["errorChain"] else failure
        return f"It cannot be loaded: {re.sub(_OUR_ERROR_CLASS, '', cause['message'].strip())}"
    return "Dagster has loaded it."
