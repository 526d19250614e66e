"""The deliveries that a bronze table has loaded, and how they stand to the files that are there now."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from medallion_resources.sources.archives import is_packed
from medallion_resources.sources.files.listing import Landed


@dataclass(frozen=True)
class Delivery:
    """One file as it was loaded. `batch` numbers it in order of arrival.

    `key`, `size`, `stamp` and `digest` follow the file when it moves, while `shown` stays what its rows say. `last_row`
    is 0 if it had no records. It is `replaced` once another delivery has been seen at its key. A packed file also has
    the digest of what it `unpacked` to.
    """

    batch: int
    key: str
    shown: str
    size: int
    stamp: str
    digest: str
    loaded_at: int
    last_row: int
    rows_skipped: int = 0
    rows_malformed: int | None = None
    replaced: bool = False
    unpacked: str | None = None
    # Its records, malformed ones included. None if it only continued a file, or is stored in format 1.
    records: int | None = None

    @property
    def content(self) -> str:
        return self.unpacked or self.digest


@dataclass(frozen=True)
class Arrival:
    """A file to load, with its digests if they are known. If it only grew, it `continues` an earlier delivery."""

    file: Landed
    digest: str | None = None
    unpacked: str | None = None
    continues: Delivery | None = None

    @property
    def content(self) -> str | None:
        return self.unpacked or self.digest


@dataclass
class FileHashCache:
    """What earlier surveys saw, beyond what the ledger has. It is kept outside any commit."""

    # The stamp, the digest and the unpacked digest, or "", of files that were hashed, by key.
    hashes: dict[str, list[str]] = field(default_factory=dict)
    # The deliveries whose path was seen empty, by batch. What lands there afterwards is not the same file touched.
    missed: list[int] = field(default_factory=list)


@dataclass
class Survey:
    """What each file in the source is to the table. `held_back` and `ignored` give the reason for each file."""

    # The file that each delivery still is, by batch. Withdrawn ones are among them.
    present: dict[int, Landed] = field(default_factory=dict)
    digests: dict[Landed, str | None] = field(default_factory=dict)
    moved: bool = False
    # The deliveries in the table that no file is any longer.
    gone: list[Delivery] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    # Files with new content, in a source that mirrors its folder.
    changed: list[Arrival] = field(default_factory=list)
    held_back: dict[Landed, str] = field(default_factory=dict)
    ignored: dict[Landed, str] = field(default_factory=dict)
    hash_cache: FileHashCache = field(default_factory=FileHashCache)

    def updated(self, deliveries: Iterable[Delivery], loaded: Iterable[Delivery] = ()) -> list[Delivery]:
        """The deliveries as they stand after this survey, and after `loaded` have been made."""
        taken = {file.key for file in self.present.values()} | {delivery.key for delivery in loaded}
        result = []
        for delivery in deliveries:
            file = self.present.get(delivery.batch)
            if file and (file.key != delivery.key or file.stamp != delivery.stamp or delivery.replaced):
                digest = self.digests[file] or delivery.digest
                unpacked = delivery.content if digest != delivery.content else None
                delivery = replace(delivery, key=file.key, size=file.size, stamp=file.stamp, replaced=False)
                delivery = replace(delivery, digest=digest, unpacked=unpacked)
            elif not file and delivery.key in taken:
                delivery = replace(delivery, replaced=True)
            result.append(delivery)
        return result

    def irreplaceable(self, deliveries: Iterable[Delivery]) -> list[Delivery]:
        """The deliveries whose rows no file holds any longer. A file that only grew still holds them."""
        files = {each.shown: self.present[each.batch] for each in deliveries if each.batch in self.present}
        files |= {file.key: file for file in [*self.present.values(), *(arrival.file for arrival in self.arrivals)]}
        lost = []
        for delivery in self.gone:
            file = files.get(delivery.key) or files.get(delivery.shown)
            if file is None or not starts_with(file, delivery):
                lost.append(delivery)
        return lost


def half_written(earlier: Delivery) -> str:
    return (
        f"its row {earlier.last_row} was loaded while it was half written, and has grown since. "
        "Take the file back with medallion withdraw, and it will be loaded whole"
    )


def starts_with(file: Landed, earlier: Delivery) -> bool:
    """Whether the file is an earlier delivery with more after it."""
    return earlier.last_row > 0 and file.size > earlier.size and file.digest(earlier.size) == earlier.digest


def ends_a_line(file: Landed, size: int) -> bool:
    """Whether a line ends right before or after the first `size` bytes. In UTF-16, zero bytes stand around its end."""
    if is_packed(file.key):
        return True
    with file.open() as stream:
        stream.seek(max(0, size - 4))
        before, after = stream.read(min(4, size)).rstrip(b"\0"), stream.read(4).lstrip(b"\0")
    return before.endswith((b"\n", b"\r")) or after.startswith((b"\n", b"\r"))
