"""The `medallion` command."""

import gc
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


def start_worker() -> None:
    """The entry point of the process that `medallion run --continuous` starts to update the tables."""
    _prepare_process()
    from medallion_assets.cli.continuous import work

    gc.freeze()
    work()


def _prepare_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal that lacks a letter must not fail the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Libraries make millions of objects as they load, and searching those for garbage takes a quarter of a short run.
    gc.freeze()
    gc.set_threshold(200_000)
