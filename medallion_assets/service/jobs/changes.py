"""Deciding whether a trigger that watches the time, a folder or some tables is due."""

from dataclasses import dataclass, field

from medallion_assets.catalog.state import state_of
from medallion_assets.model.bundles.triggers import FileArrival, Periodic, TableUpdate
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.service.project import Project
from medallion_resources.delta.layout.names import split_catalog


@dataclass
class Watch:
    """What a trigger remembers between two looks. Times are in seconds since 1970.

    A "mark" is a short digest that stands for one file by its name, or for one version of a table.
    """

    last_run: float = 0
    # The marks that were there when the last run was started, and those that have come since.
    handled: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    # A digest of all that is new, with the files' sizes and times, and when that digest last changed.
    digest: str = ""
    last_change: float = 0

    def record_run(self, now: float) -> None:
        self.last_run = now
        self.handled, self.new = [*self.handled, *self.new], []


def why_wait(project: Project, when: Periodic | FileArrival | TableUpdate, watch: Watch, now: float) -> str | None:
    """Take a look and record it in `watch`. Returns why no run is due, or None if one is.

    At the first look everything counts as new, so that a new deployment catches up with what is there.
    """
    if isinstance(when, Periodic):
        return _waiting(watch.last_run + when.seconds - now, "until the next period")

    present = _files(when) if isinstance(when, FileArrival) else _versions(project, when)
    watch.handled = sorted(present.keys() & set(watch.handled))
    watch.new = sorted(present.keys() - set(watch.handled))
    digest = Fingerprint.of(*(f"{mark} {present[mark]}" for mark in watch.new)).digest
    if digest != watch.digest:
        watch.digest, watch.last_change = digest, now
    if not watch.new:
        return "Nothing is new."
    if isinstance(when, TableUpdate) and when.needs_all and len(watch.new) < len(set(when.tables)):
        return "Not all of the tables have been updated."

    quiet_seconds: float = when.waits.after_last_change
    if isinstance(when, FileArrival):
        # An automatic run leaves a file that has not settled, and no later arrival may come to load that file.
        quiet_seconds = max(quiet_seconds, project.settle_seconds)
    if reason := _waiting(watch.last_change + quiet_seconds - now, "for more changes"):
        return reason
    return _waiting(watch.last_run + when.waits.between_runs - now, "because of min_time_between_triggers_seconds")


def _waiting(seconds: float, purpose: str) -> str | None:
    return f"Waiting {seconds:,.0f} seconds {purpose}." if seconds > 0 else None


def _files(arrival: FileArrival) -> dict[str, str]:
    """The size and time of each file, by its mark."""
    found = arrival.folder.children(recursive=True)
    return {_mark(name): f"{info.size} {info.mtime_ns}" for name, info in found.items() if info.is_file}


def _versions(project: Project, update: TableUpdate) -> dict[str, str]:
    """The name of each table that exists, by the mark of its present version."""
    pipeline, lake, versions = project.pipeline, project.lake(), {}
    local_names = {f"{catalog}.{split_catalog(name)[1]}": name for name, catalog in pipeline.catalogs.items()}
    for name in update.tables:
        local_name = local_names.get(name, name)
        if table := lake.open(local_name):
            # Maintenance commits too, but leaves the version of our own tables' data as it is.
            version = state_of(table).data_version if local_name in pipeline.nodes else table.version
            versions[_mark(f"{name} {table.id} {version}")] = name
    return versions


def _mark(text: str) -> str:
    return Fingerprint.of(text).digest[:12]
