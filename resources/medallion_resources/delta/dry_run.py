"""A copy of some of a lake's tables, to try a change on and throw away."""

import contextlib
import time
from collections.abc import Collection, Iterator

from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.log import LOG_FOLDER
from medallion_resources.delta.protocol.manifests import OWN_FOLDER

DRY_RUNS_FOLDER = "_dry_runs"
_LONGEST_NANOSECONDS = 24 * 3600 * 10**9


@contextlib.contextmanager
def dry_run_copy(lake: Lake, written: Collection[str], read: Collection[str]) -> Iterator[Lake]:
    """Yield a temporary lake with copies of the tables that may be `written`, and delete it afterwards.

    Tables that are only `read` are not copied. On a disk the copies share their data files with the real tables,
    through hard links. An object store has to copy the files.
    """
    folder = lake.root / DRY_RUNS_FOLDER
    is_new = not lake.root.exists()
    copy = Lake(folder / str(time.time_ns()), {name: lake.location(name) for name in read if name not in written})
    try:
        for name in written:
            _copy(lake, copy, name)
        yield copy
    finally:
        copy.root.delete()
        if not folder.children():
            folder.delete()
        if is_new and not lake.root.children():
            lake.root.delete()


def remove_abandoned(lake: Lake) -> None:
    """Remove the copies of dry runs that were killed."""
    for name in (lake.root / DRY_RUNS_FOLDER).children():
        if name.isdigit() and time.time_ns() - int(name) > _LONGEST_NANOSECONDS:
            (lake.root / DRY_RUNS_FOLDER / name).delete()


def _copy(lake: Lake, copy: Lake, table: str) -> None:
    """Copy the log first. Each data file that the copied log names then exists when the files are listed."""
    source, target = lake.location(table), copy.location(table)
    for folder in (LOG_FOLDER, OWN_FOLDER):
        for name, info in (source / folder).children().items():
            if info.is_file:
                with contextlib.suppress(FileNotFoundError):
                    (target / folder / name).write((source / folder / name).read())
    for name, info in source.children(recursive=True).items():
        if info.is_file and not name.startswith("_"):
            (target / name).parent.make_folder()
            source.scheme.copy((source / name).path, (target / name).path)
