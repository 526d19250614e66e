"""The ledger of files that a bronze table has loaded, and the result of comparing it with the files in the folder.

`survey.py` does the comparison. This module has its types.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

from medallion_resources.sources.archives import is_packed
from medallion_resources.sources.files.listing import LandedFile


@dataclass(frozen=True)
class Delivery:
    """One file as it was loaded: an entry of the ledger, which is stored in the table's state.

    A file that grows and is loaded in parts has one delivery for each part.
    """

    # Its number, in order of arrival. Its rows have this in the column `_batch`.
    batch: int
    # The file's path within the source. This, `size`, `stamp` and `digest` follow the file when it is moved.
    key: str
    # The path that its rows have in `source_file_path`. It never changes.
    shown: str
    size: int
    # The file's size and times as text. While this stays the same, the content is taken to be the same.
    stamp: str
    # A hash of the file's bytes.
    digest: str
    # In microseconds since 1970.
    loaded_at: int
    # The row on which its last record starts, or 0 if it had no records.
    last_row: int
    rows_skipped: int = 0
    rows_malformed: int | None = None
    # Whether another delivery has since been seen at its key.
    replaced: bool = False
    # For a compressed file: a hash of what it unpacks to.
    unpacked: str | None = None
    # The number of its records, malformed ones included. None if it only continued a file, or is stored in format 1.
    records: int | None = None
    # What the ids of its rows start with (see `source_ids.py`). It never changes. The parts of one file share it.
    id: str = ""
    # The size that the file had when it got that id, if the ledger has no delivery from then.
    first_size: int | None = None

    @property
    def content(self) -> str:
        """A hash of the content, which is the same however the file was compressed."""
        return self.unpacked or self.digest


@dataclass(frozen=True)
class Arrival:
    """A file that is to be loaded.

    `digest` is a hash of its bytes, and `unpacked` a hash of what a compressed file unpacks to, if those have been
    computed. If the file was loaded before and has only grown, `continues` is that earlier delivery.
    """

    file: LandedFile
    digest: str | None = None
    unpacked: str | None = None
    continues: Delivery | None = None

    @property
    def content(self) -> str | None:
        return self.unpacked or self.digest


def _as_runs(numbers: list[int]) -> list[list[int]]:
    """Store `[1, 2, 3, 7]` as `[[1, 3], [7, 7]]`. That stays short where each file is deleted once it is loaded."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return runs


def _from_runs(stored: list[list[int] | int]) -> list[int]:
    """The numbers in these runs. A number by itself is a run too."""
    runs = ([run, run] if isinstance(run, int) else run for run in stored)
    return [number for first, last in runs for number in range(first, last + 1)]


@dataclass
class FileHashCache:
    """What earlier surveys found out about files that the ledger does not have. It is kept in a sidecar file."""

    # For the key of each file that was hashed: its stamp, its digest, and its unpacked digest or "".
    hashes: dict[str, list[str]] = field(default_factory=dict)
    # The batch numbers of deliveries whose path was seen without a file. What lands there later is another file.
    missed: Annotated[list[int], PlainSerializer(_as_runs), BeforeValidator(_from_runs)] = field(default_factory=list)


@dataclass
class Survey:
    """The result of comparing the files in a source's folder with the ledger."""

    # By batch number, the file of each delivery that is still in the folder. Withdrawn deliveries are included.
    present: dict[int, LandedFile] = field(default_factory=dict)
    # The hash of each file whose path and stamp do not say what it is, or None if it did not have to be computed.
    digests: dict[LandedFile, str | None] = field(default_factory=dict)
    # Whether the file of some delivery has been moved or renamed.
    moved: bool = False
    # The deliveries in the table whose file has been removed or changed.
    gone: list[Delivery] = field(default_factory=list)
    # The files that are new, or have grown.
    arrivals: list[Arrival] = field(default_factory=list)
    # Loaded files with new content, in a source that mirrors its folder (`on_change="reload"`).
    changed: list[Arrival] = field(default_factory=list)
    # The files that are not loaded, each with the reason. A held-back file needs a person; an ignored one does not.
    held_back: dict[LandedFile, str] = field(default_factory=dict)
    ignored: dict[LandedFile, str] = field(default_factory=dict)
    hash_cache: FileHashCache = field(default_factory=FileHashCache)

    def updated(self, deliveries: Iterable[Delivery], loaded: Iterable[Delivery] = ()) -> list[Delivery]:
        """Return the deliveries with the paths and stamps that their files have now.

        A delivery whose file is gone is marked as `replaced` if another delivery is at its path, or one of the newly
        `loaded` ones.
        """
        taken = {file.key for file in self.present.values()} | {delivery.key for delivery in loaded}
        result = []
        for delivery in deliveries:
            file = self.present.get(delivery.batch)
            if file and (file.key != delivery.key or file.stamp != delivery.stamp or delivery.replaced):
                digest = self.digests.get(file) or delivery.digest
                unpacked = delivery.content if digest != delivery.content else None
                delivery = replace(delivery, key=file.key, size=file.size, stamp=file.stamp, replaced=False)
                delivery = replace(delivery, digest=digest, unpacked=unpacked)
            elif not file and delivery.key in taken:
                delivery = replace(delivery, replaced=True)
            result.append(delivery)
        return result

    def irreplaceable(self, deliveries: Iterable[Delivery]) -> list[Delivery]:
        """Return the deliveries whose rows could not be loaded again. A file that only grew still has its old rows."""
        files = {each.shown: self.present[each.batch] for each in deliveries if each.batch in self.present}
        files |= {file.key: file for file in [*self.present.values(), *(arrival.file for arrival in self.arrivals)]}
        lost = []
        for delivery in self.gone:
            file = files.get(delivery.key) or files.get(delivery.shown)
            if file is None or not starts_with(file, delivery):
                lost.append(delivery)
        return lost


def half_written(earlier: Delivery) -> str:
    """The reason for holding back a file whose last loaded line has since become longer."""
    return (
        f"its row {earlier.last_row} was loaded while it was half written, and has grown since. "
        "Take the file back with medallion withdraw, and it will be loaded again from its start"
    )


def starts_with(file: LandedFile, earlier: Delivery) -> bool:
    """Whether the file has the bytes of the earlier delivery, and more after them."""
    return earlier.last_row > 0 and file.size > earlier.size and file.digest(earlier.size) == earlier.digest


def ends_a_line(file: LandedFile, size: int) -> bool:
    """Whether a line ends right before or right after the first `size` bytes of the file.

    Zero bytes are ignored, because UTF-16 has them around a line break.
    """
    if is_packed(file.key):
        return True
    with file.open() as stream:
        stream.seek(max(0, size - 4))
        before, after = stream.read(min(4, size)).rstrip(b"\0"), stream.read(4).lstrip(b"\0")
    return before.endswith((b"\n", b"\r")) or after.startswith((b"\n", b"\r"))
