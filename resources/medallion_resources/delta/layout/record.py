"""The lake's *record*: one small document that says which catalogs and tables the lake has, and how they relate.

The record is written ahead of the commits that it describes. So it may name a table that was never made, but it never
lacks one. It changes only when definitions do, and it holds no value from any row.

Each change is stored as the next numbered file, such as `_medallion/00000007.lake.json.gz`. Only one writer can create
that file, so no change is lost when two runs start together.
"""

import re
import time
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter, ValidationError

from medallion_resources.delta.layout.marks import ColumnLineage, Marks
from medallion_resources.delta.layout.renames import Rename
from medallion_resources.delta.protocol.durability import sync_files
from medallion_resources.delta.protocol.manifests import OWN_FOLDER, Manifest
from medallion_resources.errors import ResourceError, UnreadableManifest
from medallion_resources.storage.location import Location

FORMAT = 3
_FILE_NAME = re.compile(r"(\d{8})\.lake\.json\.gz")


@dataclass(frozen=True)
class TableDigests:
    """Digests of a table's definition that stay the same when its project is moved. Its rules are in neither."""

    # The tables that it reads, and so on up to their sources.
    inputs: str
    # None for a bronze table.
    query: str | None


@dataclass(frozen=True)
class Deployment:
    """One copy of a pipeline's code that has run in the lake, as it was when it last ran with new definitions."""

    # The pipeline's own name, or None if it has the default name.
    name: str | None
    # The file or folder that defines the pipeline, and the machine that this path is on.
    path: str
    host: str
    # Tells apart the sets of tables that the same code defines, as the targets of a bundle do.
    target: str = ""
    tables: dict[str, TableDigests] = field(default_factory=dict)
    # The first commit of its git repository, and the name in its pyproject.toml, each with the path from there on.
    in_repository: str | None = None
    in_package: str | None = None


@dataclass(frozen=True)
class PipelineRecord:
    """What the lake knows about one pipeline: its most recent deployments, the latest last."""

    deployments: list[Deployment]

    @property
    def latest(self) -> Deployment:
        return self.deployments[-1]

    @property
    def latest_by_target(self) -> dict[str, Deployment]:
        return {each.target: each for each in self.deployments}


@dataclass(frozen=True)
class TableRecord:
    """What the lake knows about one table that a pipeline keeps. It outlives a full refresh, and DROP TABLE."""

    # The pipeline that keeps it, as a key of `LakeRecord.pipelines`. None until a pipeline has claimed it.
    owner: str | None = None
    # Every table that it has ever read.
    reads: list[str] = field(default_factory=list)
    # Every Delta table in which it may have stored rows: itself, its quarantine, its change table and so on.
    stores: list[str] = field(default_factory=list)
    # The tables among `reads` whose values it may have copied into rows that came from elsewhere, as a join does.
    joins: list[str] = field(default_factory=list)
    # Whether its latest definition has to know in which order rows arrived, as a key or a unique rule does.
    needs_arrival_order: bool = False
    # Whether `medallion sql` has made it from the tables in `reads`, so that no pipeline keeps it.
    is_made_by_sql: bool = False
    # When it was last dropped, in nanoseconds since 1970 like the id of an update. 0 if it never was.
    dropped_at: int = 0
    # For a bronze table that was dropped: the folder that it had loaded, which its state no longer says.
    loaded_folder: str | None = None
    # The ids of the erasures that have left nothing to do in its stores. This counts only while the table has no state
    # to say so: when it is dropped, or when `medallion sql` has made it.
    clear_of: list[int] = field(default_factory=list)
    # The name under which its pipeline's event log can be queried, if a bundle gives one.
    event_log: str | None = None
    # The marks of each of its steps that declares any, and the marked names that match none of its columns.
    marks: dict[str, Marks] = field(default_factory=dict)
    unmatched_marks: list[str] = field(default_factory=list)
    # The names that it has stopped marking as sensitive, each with the time of that, in nanoseconds since 1970.
    former_marks: dict[str, int] = field(default_factory=dict)
    column_lineage: ColumnLineage | None = None
    # When its marks, or what its columns are made from, last changed. Both hold for every version from then on.
    columns_changed_at: int = 0
    # For a bronze table: each column that first came in a file which lacked earlier columns, with those columns.
    possible_renames: dict[str, list[str]] = field(default_factory=dict)

    def with_marks(self, marks: dict[str, Marks]) -> "TableRecord":
        """The entry with these marks in place of its own. The names that lose their mark join `former_marks`."""
        if marks == self.marks:
            return self
        now = time.time_ns()
        before = {name for each in self.marks.values() for name in each.sensitive}
        after = {name for each in marks.values() for name in (*each.sensitive, *each.other_names)}
        removed = dict.fromkeys(sorted(before - after), now)
        return replace(self, marks=marks, former_marks=self.former_marks | removed, columns_changed_at=now)

    def with_lineage(self, lineage: ColumnLineage | None) -> "TableRecord":
        """The entry with this lineage of its columns. An edit that leaves the same sources changes only the digest."""
        old = self.column_lineage
        is_same = old and lineage and (old.reads, old.sources) == (lineage.reads, lineage.sources)
        changed_at = self.columns_changed_at if is_same else time.time_ns()
        return replace(self, column_lineage=lineage, columns_changed_at=changed_at)


@dataclass(frozen=True)
class LakeRecord:
    """The content of the record. Tables are given by their full names, which `names.py` explains.

    It is stored as JSON under the names of its fields. A field with a default can be added freely.
    """

    # The format in which the lake's folders are laid out. Before format 3 there was no restricted prefix.
    layout_format: int = FORMAT
    # The paths in the lake of what a migration has copied into restricted storage, and has yet to delete.
    old_copies: list[str] = field(default_factory=list)
    # The catalog whose tables are directly in the lake's folder.
    first_catalog: str | None = None
    # The address of each catalog that is outside the lake's folder.
    catalog_places: dict[str, str] = field(default_factory=dict)
    # The catalogs in which this lake has written tables. It has only read any other.
    written_catalogs: list[str] = field(default_factory=list)
    # The tables that were stored before the lake told catalogs apart. They stay directly in the lake's folder, and each
    # belongs to the first catalog that names it. That is None until one has.
    uncatalogued: dict[str, str | None] = field(default_factory=dict)
    # Each pipeline that has run in the lake, under an id that it keeps when it is moved or renamed.
    pipelines: dict[str, PipelineRecord] = field(default_factory=dict)
    tables: dict[str, TableRecord] = field(default_factory=dict)
    # Each time that a table was renamed, oldest first.
    renames: list[Rename] = field(default_factory=list)

    def defined_tables(self) -> set[str]:
        """The tables that any pipeline defined when it last ran. Some may not have been made yet."""
        deployments = [each for known in self.pipelines.values() for each in known.latest_by_target.values()]
        return {name for deployment in deployments for name in deployment.tables}


_JSON = TypeAdapter(LakeRecord)


@dataclass(frozen=True)
class StoredRecord:
    """One version of the record of the lake at `root`. Version 0 stands for a lake that has no record yet."""

    root: Location
    version: int
    content: LakeRecord

    @classmethod
    def read_latest(cls, root: Location) -> "StoredRecord":
        numbers = [int(match[1]) for name in (root / OWN_FOLDER).children() if (match := _FILE_NAME.fullmatch(name))]
        if not numbers:
            return cls(root, 0, LakeRecord())
        file = _location(root, max(numbers))
        try:
            content = _JSON.validate_python(Manifest.read(file).content_if_known(FORMAT, f"The lake {root}"))
        except (UnreadableManifest, ValidationError):
            raise ResourceError(
                f"The lake's record {file} is damaged. Restore that file from a backup. If there is none, delete it "
                "and run each pipeline: the lake then goes on from the record before it."
            ) from None
        return cls(root, max(numbers), content)

    def is_latest(self) -> bool:
        return not _location(self.root, self.version + 1).exists()

    def write_next(self, content: LakeRecord) -> "StoredRecord":
        """Store the next version. Raises `FileExistsError` if another writer has stored one first."""
        file = _location(self.root, self.version + 1)
        file.parent.make_folder()
        file.write_new(Manifest(FORMAT, _JSON.dump_python(content, mode="json")).encoded())
        sync_files([file], up_to=self.root.parent)
        return StoredRecord(self.root, self.version + 1, content)


def _location(root: Location, version: int) -> Location:
    return root / OWN_FOLDER / f"{version:08}.lake.json.gz"
