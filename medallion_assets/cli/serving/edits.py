"""Noticing that a project's code was edited, and having Dagster load the code again."""

import contextlib
import json
import os
import re
import urllib.request
from pathlib import Path

_CODE_SUFFIXES = (".py", ".sql", ".ipynb", ".yml", ".yaml")
# A folder that has one of these is a lake, a Delta table or a virtual environment. Those are large, and have no code.
_NOT_CODE = {"_medallion", "_restricted", "_delta_log", "pyvenv.cfg"}
_RELOAD = """mutation { reloadWorkspace { ... on Workspace { locationEntries { locationOrLoadError {
    ... on PythonError { message errorChain { error { message } } } } } } } }"""
_RELOAD_SECONDS = 180
_OUR_ERROR_CLASS = r"^medallion_[\w.]+: "


class Edits:
    """The changes to the code files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._times = self._modification_times()

    def since_last_look(self) -> list[Path]:
        """The files that were added, edited or deleted since the last call."""
        before, self._times = self._times, self._modification_times()
        return sorted(file for file in before | self._times if before.get(file) != self._times.get(file))

    def _modification_times(self) -> dict[Path, int]:
        times = {}
        for parent, folders, files in os.walk(self._folder):
            if _NOT_CODE.intersection([*folders, *files]):
                folders.clear()
            folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
            for file in (Path(parent, name) for name in files if name.lower().endswith(_CODE_SUFFIXES)):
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
