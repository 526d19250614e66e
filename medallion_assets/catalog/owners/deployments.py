"""Describing the running pipeline as a *deployment*: one copy of a pipeline's code, with the tables that it defines.

The lake's record keeps the last few deployments of each pipeline. They are the evidence by which a pipeline is
recognised, and they say which tables it defines today.
"""

import socket
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from medallion_assets.catalog.owners.projects import place_in_package, place_in_repository, project_root
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.source_location import PipelineIdentity
from medallion_resources.delta.layout.names import TableNames
from medallion_resources.delta.layout.record import Deployment, PipelineRecord, TableDigests

_KEPT_PER_TARGET = 5


def deployment_of(nodes: Sequence[Node], identity: PipelineIdentity, names: TableNames) -> Deployment:
    """The deployment with these tables. Its project is left out, since `with_project` may have to start git."""
    folder = _folder_of(identity.path)
    own_folders = [folder, project_root(folder) or folder]
    digests: dict[str, TableDigests] = {}
    for node in nodes:
        if isinstance(node.table.kind, Loaded):
            inputs, query = [_portable(node.table.kind.source.path, own_folders)], None
        else:
            inputs = [f"{each} {digests[each].inputs}" if each in digests else each for each in node.data_inputs]
            query = node.definition["transform"]
        digests[node.name] = TableDigests(Fingerprint.of(*sorted(inputs)).digest, query)
    tables = {names.full_name(name): each for name, each in digests.items()}
    return Deployment(identity.name, str(identity.path), socket.gethostname(), identity.target, tables)


def with_project(deployment: Deployment) -> Deployment:
    path = Path(deployment.path)
    return replace(deployment, in_repository=place_in_repository(path), in_package=place_in_package(path))


def imported_tables(nodes: Sequence[Node], identity: PipelineIdentity, names: TableNames) -> set[str]:
    """The tables that are defined outside the pipeline's own folder. Other pipelines may import them too."""
    folder = _folder_of(identity.path)
    files = {node.name: node.table.source_location.file for node in nodes}
    return {names.full_name(name) for name, file in files.items() if not file.is_relative_to(folder)}


def is_same_deployment(one: Deployment, other: Deployment) -> bool:
    """Whether both are the same code at the same path. The host does not count: each container has another."""
    return (one.name, one.path, one.target, one.tables) == (other.name, other.path, other.target, other.tables)


def is_recorded(known: PipelineRecord, today: Deployment) -> bool:
    """Whether the record has today's deployment already, and so need not be written.

    An old and a new deployment may run in turns from two paths, and that must not rewrite the record each time. But if
    the code at the latest deployment's path has gone back to an earlier name or set of tables, that is recorded.
    """
    if not any(is_same_deployment(today, each) for each in known.deployments):
        return False
    latest = known.latest_by_target[today.target]
    return latest.path != today.path or (latest.name, latest.tables.keys()) == (today.name, today.tables.keys())


def with_deployment(known: PipelineRecord | None, today: Deployment) -> PipelineRecord:
    """The pipeline's record with today's deployment as its latest."""
    earlier = [each for each in known.deployments if not is_same_deployment(each, today)] if known else []
    of_other_targets = [each for each in earlier if each.target != today.target]
    of_this_target = [*(each for each in earlier if each.target == today.target), with_project(today)]
    return PipelineRecord([*of_other_targets, *of_this_target[-_KEPT_PER_TARGET:]])


def defined_tables(known: PipelineRecord, today: Deployment | None = None) -> set[str]:
    """The tables that a pipeline defines for any of its targets. For the running pipeline, give `today` too."""
    by_target = known.latest_by_target | ({today.target: today} if today else {})
    return {name for deployment in by_target.values() for name in deployment.tables}


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _portable(source: str, own_folders: list[Path]) -> str:
    """A source's path, spelled so that it stays the same if the source is moved along with the project."""
    for folder in own_folders:
        if Path(source).is_relative_to(folder):
            return str(Path(source).relative_to(folder))
    return source
