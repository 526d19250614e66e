"""The lakes that earlier releases wrote, and what a lake shows to those who read it."""

import runpy
import shutil
import tarfile
from pathlib import Path

from medallion_assets.catalog.state import state_of
from medallion_resources.delta.lake import Lake
from medallion_resources.storage.location import Location

HERE = Path(__file__).parent / "upgrade"
# Each archive, with the folder of the pipeline that wrote it.
PROJECTS = {"format_1": "project", "format_2": "project", "corrected_format_2": "corrected"}


def unpack(yard, archive="corrected_format_2"):
    shutil.copytree(HERE / PROJECTS[archive], yard.folder, dirs_exist_ok=True)
    with tarfile.open(HERE / f"{archive}.tar.xz") as stored:
        stored.extractall(yard.folder, filter="data")
    return yard


def tables_in(yard):
    return runpy.run_path(str(yard.folder / "pipeline.py"))["tables"]


def lake_of(yard):
    return Lake(Location(str(yard.lake)))


def contents(yard):
    """The version, the rows and the state of every table, and of every change table and snapshot table."""
    lake, found = lake_of(yard), {}
    for name in (name + inner for name in lake.tables() for inner in ("", "._changes", "._snapshots")):
        if table := lake.open(name):
            found[name] = table.version, sorted(table.dataset().to_table().to_pylist(), key=repr), state_of(table)
    return found


def stored_files(yard):
    """The paths of the lake's files, but for its record."""
    files = Location(str(yard.lake)).children(recursive=True)
    return sorted(path for path, info in files.items() if info.is_file and not path.startswith("_medallion/"))
