"""Which tables `--select` means. Every command that has the option asks `selected_tables`.

orders       one table                silver.*     each table that matches
orders+      and all downstream       +orders      and all upstream
orders+1     and those that read it   2+orders     and two steps upstream
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from medallion_assets.model.graph import Pipeline
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_quality.errors import DefinitionError, nearest
from medallion_resources.delta.layout.names import split_catalog

_SELECTOR = re.compile(r"(?P<upstream>\d*\+)?(?P<tables>[^+,\s]+)(?P<downstream>\+\d*)?")


def selected_tables(opened: OpenedPipeline, selectors: Sequence[str]) -> list[str]:
    """The names of the tables that any of the selectors means. Each selector has to match a table."""
    pipelines = [project.pipeline for project in opened.projects]
    parents = {name: pipeline.parents(name) for pipeline in pipelines for name in pipeline.nodes}
    children = defaultdict(list)
    for name, inputs in parents.items():
        for parent in inputs:
            children[parent].append(name)

    selected: set[str] = set()
    for selector in selectors:
        parts = _SELECTOR.fullmatch(selector.strip())
        if parts is None:
            raise DefinitionError(
                f"--select takes one name or pattern, such as orders, 'silver.*', orders+ or 2+orders, and got "
                f"{selector!r}. For several, repeat the option."
            )
        is_pattern = any(sign in parts["tables"] for sign in "*?[")
        tables = _matching(pipelines, parts["tables"]) if is_pattern else {opened.name_of(parts["tables"])}
        selected |= tables
        for sign, neighbours in ((parts["upstream"], parents), (parts["downstream"], children)):
            if sign:
                selected |= _within_steps(tables, neighbours, int(sign.strip("+") or len(parents)))
    return [name for name in parents if name in selected]


def _matching(pipelines: Sequence[Pipeline], pattern: str) -> set[str]:
    """The tables that match a glob. `silver.*` is compared with the last two parts of each name, part by part."""
    wanted = pattern.lower().replace("/", ".").split(".")
    found = set()
    for pipeline in pipelines:
        for name in pipeline.nodes:
            last_parts = [pipeline.catalogs[name] or "", *split_catalog(name)[1].split(".")][-len(wanted) :]
            if len(last_parts) == len(wanted) and all(map(fnmatchcase, last_parts, wanted)):
                found.add(name)
    if not found:
        names = [name for pipeline in pipelines for name in pipeline.nodes]
        raise DefinitionError(f"No table of the pipeline matches {pattern!r}. {nearest(pattern, names)}")
    return found


def _within_steps(tables: set[str], neighbours: Mapping[str, Sequence[str]], steps: int) -> set[str]:
    """The tables, their neighbours, the neighbours of those and so on, for this many steps."""
    reached, newest = set(tables), tables
    while newest and steps:
        newest = {neighbour for name in newest for neighbour in neighbours.get(name, ())} - reached
        reached |= newest
        steps -= 1
    return reached
