"""Time travel: reading a table as it was at an earlier version.

An earlier version must not show what the latest hides. So no version from before an erasure is opened, and a version
whose columns may have been made from other columns than today's is masked as a whole.
"""

import datetime as dt
from dataclasses import dataclass

from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.unfinished_erasures import LakeErasures
from medallion_assets.catalog.marks.sensitive import marks_of, sensitive_columns
from medallion_assets.catalog.sidecars import FINISHED_RETRACTIONS
from medallion_assets.catalog.state import state_of
from medallion_assets.model.errors import Refused
from medallion_assets.model.marks.columns import SensitiveColumns
from medallion_assets.model.marks.declaring import unmatched
from medallion_assets.service.masking.masks import mask_of_stored
from medallion_quality.errors import DefinitionError
from medallion_quality.masking import Mask
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.maintenance.scrubbing import SCRUB_OPERATION
from medallion_resources.delta.reading.history import PastCommit, commits_of
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.delta.update import started_at
from medallion_resources.errors import STORAGE_ERRORS

# A version of a table: its number, or a time at which it was the latest.
AsOf = int | dt.datetime


@dataclass(frozen=True)
class ChosenVersion:
    """The version of a `table` that a reader has asked for.

    `marked_sources` is empty if today's marks are known to hold for this version. Otherwise it names the table itself
    and the tables upstream that have sensitive columns. Their values may be in any column, so every column is masked.
    """

    table: TableVersion
    marked_sources: tuple[str, ...] = ()

    def mask(self, lake: Lake) -> Mask:
        if self.marked_sources:
            return Mask(SensitiveColumns(others_are_in_doubt=True))
        return mask_of_stored(lake, [self.table.name])


def time_from_text(text: str, zone: dt.tzinfo) -> dt.datetime:
    """The time that a text such as `2026-03-15 08:00` means. It is in this zone, unless it names its own."""
    try:
        time = dt.datetime.fromisoformat(text.strip())
    except ValueError:
        raise DefinitionError(f"{text!r} is not a time. Write it as '2026-03-15' or '2026-03-15 08:30:00'.") from None
    return time if time.tzinfo else time.replace(tzinfo=zone)


def choose_version(lake: Lake, latest: TableVersion, as_of: AsOf | None, show_sensitive: bool) -> ChosenVersion:
    """The table as of this version or time, or with None the `latest`. Raises `Refused` if that cannot be read."""
    if as_of is None:
        return ChosenVersion(latest)
    commits = list(commits_of(latest))
    commit = _find_commit(latest, commits, as_of)
    if commit.version == latest.version:
        return ChosenVersion(latest)
    _require_no_erased_rows(lake, latest, commits, commit.version)
    try:
        table = TableVersion(latest.name, latest.folders, latest.names, commit.version)
        table.require_files_intact(read_footers=False)
    except PermissionError:
        raise
    except STORAGE_ERRORS as error:
        raise Refused(
            f"Version {commit.version} of {latest.name} can no longer be read: some of its files have been deleted, "
            "as by maintenance or a VACUUM. Choose a later version."
        ) from error
    marked_sources: tuple[str, ...] = ()
    if marks_of(lake).exist and not _marks_hold_for(lake, latest, table, commit):
        marked_sources = _marked_sources(lake, latest.name)
    if not (show_sensitive or marked_sources):
        _require_no_removed_sensitive_column(lake, latest.name, commit)
    return ChosenVersion(table, marked_sources)


def _find_commit(latest: TableVersion, commits: list[PastCommit], as_of: AsOf) -> PastCommit:
    for commit in commits:
        is_wanted = commit.version == as_of if isinstance(as_of, int) else commit.time <= as_of
        if is_wanted:
            return commit
    wanted = as_of if isinstance(as_of, int) else f"as of {as_of}"
    known = f"Its log has only version {latest.version}."
    if commits:
        known = f"Its log goes from version {commits[-1].version}, of {commits[-1].time}, to version {latest.version}."
    raise Refused(f"{latest.name} has no version {wanted}. {known}")


def _require_no_erased_rows(lake: Lake, latest: TableVersion, commits: list[PastCommit], version: int) -> None:
    """Refuse a version from before an erasure, also if the erasure has not deleted the version's files yet."""
    scrub = next((commit for commit in commits if commit.operation == SCRUB_OPERATION), None)
    if scrub and version < scrub.version:
        raise Refused(
            f"Version {version} of {latest.name} is from before an erasure, and cannot be read. "
            f"The first version after the erasure is {scrub.version}."
        )
    if _has_unfinished_erasure(lake, Lineage(lake).main_table(latest.name), scrub):
        raise Refused(
            f"An erasure is unfinished in {latest.name}, so its earlier versions cannot be read. "
            "medallion status says what is left."
        )


def _has_unfinished_erasure(lake: Lake, table: str, last_scrub: PastCommit | None) -> bool:
    """Whether the table has yet to apply an erasure, or to delete its versions from before one."""
    if LakeErasures(lake).has_yet_to_apply_any(table):
        return True
    erasures = [each.update for each in state_of(lake.open(table)).retractions if each.erases]
    if not erasures:
        return False
    try:
        finished = FINISHED_RETRACTIONS.read(lake, table)
    except OSError:  # That file is restricted. An analyst sees only whether the log has been scrubbed since.
        return last_scrub is None or last_scrub.time < started_at(max(erasures))
    return finished is None or not set(erasures) <= set(finished.done)


def _require_no_removed_sensitive_column(lake: Lake, table: str, commit: PastCommit) -> None:
    """Refuse a version from before a sensitive column was removed, with its mark, from the table or one upstream.

    No mark is left that would mask its values. A column that has stayed and lost only its mark is meant to be shown.
    """
    lineage = Lineage(lake)
    for source in sorted(lineage.upstream(table)):
        names = [name for name, ended in lineage.entry(source).former_marks.items() if commit.time < started_at(ended)]
        stored = lake.open(source) if names else None
        if removed := unmatched(names, stored.schema.names if stored else []):
            raise Refused(
                f"Version {commit.version} of {table} may have values of {', '.join(removed)}, which {source} marked "
                "as sensitive at that time and no longer has. To read it, give --show-sensitive or show_sensitive=True."
            )


def _marks_hold_for(lake: Lake, latest: TableVersion, earlier: TableVersion, commit: PastCommit) -> bool:
    """Whether today's marks are known to cover the columns of an earlier version.

    The lake's record has the lineage of only the rows that are stored now. That covers an earlier version if neither
    marks nor lineage have changed since, in the table or upstream. It also does if the table has been neither rebuilt
    nor had a column renamed.
    """
    lineage = Lineage(lake)
    sources = lineage.upstream(latest.name)
    last_change = max(lineage.entry(name).columns_changed_at for name in sources)
    if started_at(last_change) < commit.time and not any(map(lake.is_read_only, sources)):
        return True
    state = state_of(latest)
    if state.kind_name in (None, "recomputed") or state.epoch is None or earlier.update is None:
        return False
    renames = [each.update for each in state.alterations if each.renamed]
    return earlier.update >= max([state.epoch, *renames])


def _marked_sources(lake: Lake, table: str) -> tuple[str, ...]:
    """Of the table and all that it has ever been made from, those that have sensitive columns."""
    upstream = sorted({table, *Lineage(lake).upstream(table)})
    marked = [name for name in upstream if sensitive_columns(lake, name)]
    # Another lake's record has what its tables were made from, so any of its marks may be upstream.
    return tuple(marked or [name for name in upstream if lake.is_read_only(name)])
