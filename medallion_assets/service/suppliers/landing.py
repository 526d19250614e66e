"""Landing a copy of one file in a temporary folder, so that a bronze table loads it as it would the real one."""

import itertools
import re
import shutil
from dataclasses import replace
from pathlib import Path

from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_resources.sources.file_settings import FileSettings

_WILDCARD = re.compile(r"[*?\[{]")


def with_only_this_file(node: Node, file: Path, folder: Path) -> Node:
    """Copy the file into `folder`, and return the bronze table with that as its source.

    The copy keeps its name and the `name=value` folders that it is in, since those give columns. The source keeps the
    pattern that a file's name has to match.
    """
    source, kind = node.file_source, node.table.kind
    assert source and isinstance(kind, Loaded)
    partitions = [*itertools.takewhile(lambda name: "=" in name, reversed(file.absolute().parent.parts))][::-1]
    # The rows get a path like the real one, since a query may read it.
    fixed = itertools.takewhile(lambda part: not _WILDCARD.search(part), source.path.split("/"))
    root = [part for part in fixed if part not in ("", ".", "..") and ":" not in part] or ["landing"]
    copy = folder.joinpath(*root, *partitions, file.name)
    copy.parent.mkdir(parents=True)
    shutil.copy2(file, copy)

    pattern = name_pattern(source)
    path = [*root, *["*"] * len(partitions), pattern] if pattern else root
    rules = replace(source.spark, includes_existing_files=True) if source.spark else None
    source = replace(source, path="/".join(path), base=str(folder), spark=rules)
    return replace(node, table=replace(node.table, kind=replace(kind, source=source)), after=(), gates=())


def name_pattern(source: FileSettings) -> str | None:
    """The end of the source's path, if that is a pattern for a file's name, or for an archive's and its members'."""
    parts = source.path.rstrip("/").split("/")
    archive = next((n for n, part in enumerate(parts) if part.lower().endswith(".zip")), -1)
    pattern = "/".join(parts[archive:])
    return pattern if _WILDCARD.search(pattern) else None
