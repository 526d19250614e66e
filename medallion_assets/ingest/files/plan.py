"""Deciding which landed files a bronze table loads next.

A *delivery* is one file as it was loaded, and has a batch number. The table's state keeps a ledger of deliveries. The
*survey* compares that ledger with the files that are in the folder now.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from medallion_assets.catalog.layout.sidecar_fields import ExistingFiles
from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.catalog.sidecars import EXISTING_FILES, FILE_HASHES
from medallion_assets.model.definition import fingerprint_of
from medallion_assets.model.errors import Refused
from medallion_resources.delta.lake import Lake
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.ledger import Arrival, Delivery, FileHashCache, Survey, starts_with
from medallion_resources.sources.files.listing import Folder, LandedFile, list_files, selection_of
from medallion_resources.sources.files.loading import PlannedFile
from medallion_resources.sources.files.survey import survey


@dataclass(frozen=True)
class FilePlan:
    """The files in a source's `folder`, and the `survey` that compares them with what the table has loaded."""

    loads: Loads
    folder: Folder
    survey: Survey
    # Whether the table mirrors its folder (`on_change="reload"`), and a loaded file has changed or is gone, or would
    # now be read with other options.
    mirror_is_outdated: bool
    # Whether the user has asked for all files to be loaded again.
    is_full_refresh: bool
    # The files that `includeExistingFiles = false` leaves out of `folder`, as in `Loads.existing_files`.
    existing_files: dict[str, int] | None

    @property
    def rebuilds(self) -> bool:
        """Whether all stored rows are replaced."""
        return self.is_full_refresh or self.mirror_is_outdated

    @property
    def kept(self) -> Loads:
        """The part of the ledger that the load builds on. A rebuild keeps only the withdrawals."""
        return Loads(withdrawn=self.loads.withdrawn) if self.rebuilds else self.loads

    @property
    def arrivals(self) -> list[Arrival]:
        """The files that are new, or have new content to load."""
        return [*self.survey.changed, *self.survey.arrivals]


def plan_files(lake: Lake, table: str, settings: FileSettings, loads: Loads, is_full_refresh: bool = False) -> FilePlan:
    """List the source's files, and compare them with the ledger.

    A file is hashed only if its path, size and times cannot tell what it is. The hashes are cached in a sidecar file.
    """
    folder = list_files(settings)
    existing_files = _existing_files(lake, table, settings, loads)
    if existing_files:  # One that has been written again since counts as new.
        folder = replace(folder, files=[file for file in folder.files if existing_files.get(file.key) != file.modified])
    # The same folder may come to be named by another path. Its files keep the path that their rows show, because a
    # table downstream may be ordered by it.
    loaded_keys = {delivery.key for delivery in loads.deliveries}
    is_same_folder = folder.location.address == loads.folder or any(file.key in loaded_keys for file in folder.files)
    if is_same_folder and loads.path_prefix is not None:
        folder = folder.shown_as(loads.path_prefix)
    hash_cache = FILE_HASHES.read(lake, table) or FileHashCache()
    found = survey(folder.files, loads.deliveries, loads.withdrawn, hash_cache, settings)
    if found.hash_cache != hash_cache:
        FILE_HASHES.write(lake, table, found.hash_cache)
    has_other_options = loads.options_digest not in (None, options_digest(settings))
    mirror_is_outdated = settings.on_change == "reload" and bool(found.changed or found.gone or has_other_options)
    return FilePlan(loads, folder, found, mirror_is_outdated, is_full_refresh, existing_files)


def options_digest(settings: FileSettings) -> str | None:
    """A digest of how a Lakeflow read takes its files, wherever they are. None for `ma.Files`."""
    return fingerprint_of(replace(settings, path="").definition()).digest if settings.spark else None


def record_existing_files(lake: Lake, table: str, settings: FileSettings, loads: Loads) -> None:
    """If this is the first run of a source that leaves out existing files, record which files those are.

    That is Auto Loader's `includeExistingFiles = false`. The run loads nothing, so it has no commit to keep them in.
    They wait in a sidecar until the table's first commit, and are part of its state from then on.
    """
    if _leaves_out_existing(settings) and not loads.has_ledger and EXISTING_FILES.read(lake, table) is None:
        modified = {file.key: file.modified for file in list_files(settings).files}
        EXISTING_FILES.write(lake, table, ExistingFiles(modified))


def _existing_files(lake: Lake, table: str, settings: FileSettings, loads: Loads) -> dict[str, int] | None:
    """Return the files that the source leaves out because they were there at its first run, if any are recorded."""
    if not _leaves_out_existing(settings):
        return None
    if loads.existing_files is not None:
        return loads.existing_files
    recorded = EXISTING_FILES.read(lake, table)
    return recorded.modified if recorded else None


def _leaves_out_existing(settings: FileSettings) -> bool:
    return settings.spark is not None and not settings.spark.includes_existing_files


def files_to_load(
    plan: FilePlan, settings: FileSettings, waiting: Collection[LandedFile], now: int
) -> list[PlannedFile]:
    """Return the files to load, each with its batch number and time. Files in `waiting` are still being written."""
    planned_files, arrivals = [], plan.arrivals
    if plan.rebuilds:
        _require_no_rows_lost(plan, settings, waiting)
        planned_files = _files_to_reload(plan, settings)
        arrivals = [replace(arrival, continues=None) for arrival in arrivals]  # A file that grew is loaded whole.
    ready = [arrival for arrival in arrivals if arrival.file not in waiting]
    for batch, arrival in enumerate(ready, plan.loads.last_batch + 1):
        planned_files.append(PlannedFile(arrival, batch, now))
    if plan.rebuilds and settings.on_change == "append":
        return [replace(each, earlier=earlier_parts(each.arrival.file, plan.survey.gone)) for each in planned_files]
    return planned_files


def earlier_parts(file: LandedFile, deliveries: Sequence[Delivery]) -> list[Delivery]:
    """Return the deliveries that were this same file before it grew."""
    at_same_path = [each for each in deliveries if file.key == each.key or file.shown == each.shown]
    return [each for each in at_same_path if starts_with(file, each)]


def _require_no_rows_lost(plan: FilePlan, settings: FileSettings, waiting: Collection[LandedFile]) -> None:
    """Refuse a rebuild that could not load all of today's rows again. A mirror is meant to lose rows with its files."""
    if settings.on_change != "reload" and (gone := plan.survey.irreplaceable(plan.loads.deliveries)):
        raise Refused(
            f"cannot be refreshed: {len(gone):,} of the files that it loaded are gone or changed, such as "
            f"{gone[0].shown}, and their rows would be lost. Put them back, or withdraw them first."
        )
    if growing := [each.file for each in plan.arrivals if each.continues and each.file in waiting]:
        raise Refused(f"cannot be refreshed while {growing[0].shown} is still being written.")


def _files_to_reload(plan: FilePlan, settings: FileSettings) -> list[PlannedFile]:
    """The deliveries that a rebuild loads again. Each keeps its number, time and path, also if its file has moved."""
    planned_files, prefix, selection = [], plan.folder.prefix, selection_of(settings)
    for delivery in plan.loads.deliveries:
        file = plan.survey.present.get(delivery.batch)
        if file is None:
            continue
        digest = plan.survey.digests.get(file, delivery.digest)
        if delivery.shown.startswith(prefix):
            file = replace(file, folder_columns=selection.columns(delivery.shown.removeprefix(prefix)))
        arrival = Arrival(replace(file, shown=delivery.shown), digest, delivery.unpacked)
        planned_files.append(PlannedFile.again(arrival, delivery))
    return planned_files
