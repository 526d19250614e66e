"""The `medallion` command."""

import gc
import importlib
import io
import sys


def start() -> None:
    """The entry point of the command."""
    _prepare_process()
    from medallion_assets.cli.main import main

    try:
        main()
    finally:
        gc.freeze()


def start_worker(module: str) -> None:
    """The entry point of a process that a `Supervisor` starts. It calls the function `work` of this module."""
    _prepare_process()
    work = importlib.import_module(module).work
    gc.freeze()
    work()


def _prepare_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal that lacks a letter must not fail the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Libraries make millions of objects as they load, and searching those for garbage takes a quarter of a short run.
    gc.freeze()
    gc.set_threshold(200_000)
