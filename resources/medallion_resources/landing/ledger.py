"""The deliveries that a bronze table has loaded, and what that makes of the files that are there now."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from medallion_resources.landing.listing import Landed
from medallion_resources.landing.source import OnChange


@dataclass(frozen=True)
class Delivery:
    """One file as it was loaded. `key` follows the file when it moves; `shown` is what its rows say."""

    batch: int
    key: str
    shown: str
    size: int
    stamp: str
    digest: str
    loaded_at: int
    last_row: int

    def found_at(self, file: Landed | None) -> "Delivery":
        if file is None or (file.key, file.stamp) == (self.key, self.stamp):
            return self
        return replace(self, key=file.key, stamp=file.stamp)


@dataclass(frozen=True)
class Arrival:
    """A file to load. If it only grew, its rows up to `after_row` are loaded already."""

    file: Landed
    after_row: int = 0


@dataclass
class Survey:
    deliveries: list[Delivery]
    arrivals: list[Arrival] = field(default_factory=list)
    changed: list[Landed] = field(default_factory=list)
    gone: list[Delivery] = field(default_factory=list)
    unreadable: dict[Landed, str] = field(default_factory=dict)
    present: dict[int, Landed] = field(default_factory=dict)
    moved: bool = False
    hashed: dict[str, list[str]] = field(default_factory=dict)

    def irreplaceable(self) -> list[Delivery]:
        """The deliveries whose rows no file holds any longer. A file that only grew still holds them."""
        files = {file.key: file for file in [*self.present.values(), *(arrival.file for arrival in self.arrivals)]}
        return [each for each in self.gone if each.key not in files or not grew(files[each.key], each)]


def survey(
    files: Sequence[Landed],
    deliveries: Sequence[Delivery],
    withdrawn: Mapping[str, int],
    hashed: Mapping[str, Sequence[str]],
    on_change: OnChange,
) -> Survey:
    """Match files to deliveries by content. `withdrawn` maps digests to sizes; `hashed` is an earlier survey's."""
    result = Survey(list(deliveries))
    by_key = {delivery.key: delivery for delivery in deliveries}
    by_content = {(delivery.key, delivery.digest): delivery for delivery in deliveries}
    sizes = {delivery.size for delivery in deliveries} | set(withdrawn.values())

    strangers: list[tuple[Landed, str | None]] = []
    for file in files:
        known = by_key.get(file.key)
        digest = known.digest if known and known.stamp == file.stamp else None
        if digest is None and file.size in sizes:  # A file of any other size is new, and is hashed as it loads.
            stamp, digest = hashed.get(file.key, (None, None))
            try:
                digest = digest if digest and stamp == file.stamp else file.digest()
            except OSError as error:
                result.unreadable[file] = error.strerror or str(error)
                continue
            result.hashed[file.key] = [file.stamp, digest]
        if same := by_content.get((file.key, digest or "")):
            result.present[same.batch] = file
        else:
            strangers.append((file, digest))

    absent: dict[str | None, list[Delivery]] = defaultdict(list)
    for delivery in deliveries:
        if delivery.batch not in result.present:
            absent[delivery.digest].append(delivery)
    moves = {file: absent[digest].pop(0) for file, digest in strangers if absent[digest]}
    result.present |= {delivery.batch: file for file, delivery in moves.items()}
    result.moved = bool(moves)
    result.deliveries = [d.found_at(result.present.get(d.batch)) for d in deliveries]
    result.gone = [delivery for delivery in deliveries if delivery.batch not in result.present]

    vacated = {delivery.key for delivery in moves.values()}
    overwritten = {delivery.key: delivery for delivery in result.gone if delivery.key not in vacated}
    for file, digest in strangers:
        earlier = overwritten.get(file.key)
        if file in moves or digest in withdrawn or not (file.size or earlier):
            continue
        if earlier is None:
            result.arrivals.append(Arrival(file))
        elif on_change == "append" and file.size:
            result.arrivals.append(Arrival(file, earlier.last_row if grew(file, earlier) else 0))
        elif on_change in ("hold", "reload"):
            result.changed.append(file)
    return result


def grew(file: Landed, earlier: Delivery) -> bool:
    """Whether the file is an earlier delivery with more lines after it."""
    if file.size <= earlier.size or file.digest(earlier.size) != earlier.digest:
        return False
    with file.place.open() as stream:
        seam = stream.read_at(2, earlier.size - 1)
    return b"\n" in seam or b"\r" in seam or file.key.lower().endswith(".gz")
