"""The deliveries that a bronze table has loaded, and what that makes of the files that are there now.

A file is passed over only where it is plainly a delivery that was made: it is where that one was, or has been moved
from there. Any other file with known content is a repeat, and the source's `on_repeat` decides.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from medallion_resources.errors import UnreadableFile
from medallion_resources.landing.archives import is_packed
from medallion_resources.landing.listing import Landed, modified_at
from medallion_resources.landing.reading import has_records
from medallion_resources.landing.source import Source

# The stamp and digest of files that were hashed, by key. It only saves hashing them again.
Hashes = dict[str, list[str]]


@dataclass(frozen=True)
class Delivery:
    """One file as it was loaded. `batch` numbers it in order of arrival.

    `key` and `stamp` follow the file when it moves, while `shown` stays what its rows say. `last_row` is 0 if it had no
    records. It is `replaced` once another delivery has been seen at its key.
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
    replaced: bool = False


@dataclass(frozen=True)
class Arrival:
    """A file to load. If it only grew since `continues`, the rows of that delivery are loaded already."""

    file: Landed
    digest: str | None = None
    continues: Delivery | None = None


@dataclass
class Survey:
    """What each file in the source is. `held` and `ignored` give the reason, as the rest of a sentence about it."""

    # The file that each delivery still is, by batch. Withdrawn ones are among them.
    present: dict[int, Landed] = field(default_factory=dict)
    moved: bool = False
    # The deliveries in the table that no file is any longer.
    gone: list[Delivery] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    # Files with new content, in a source that mirrors its folder.
    changed: list[Landed] = field(default_factory=list)
    held: dict[Landed, str] = field(default_factory=dict)
    ignored: dict[Landed, str] = field(default_factory=dict)
    hashes: Hashes = field(default_factory=dict)

    def updated(self, deliveries: Iterable[Delivery], loaded: Iterable[Delivery] = ()) -> list[Delivery]:
        """The deliveries as they stand after this survey, and after `loaded` have been made."""
        taken = {file.key for file in self.present.values()} | {delivery.key for delivery in loaded}
        result = []
        for delivery in deliveries:
            if file := self.present.get(delivery.batch):
                if (file.key, file.stamp, False) != (delivery.key, delivery.stamp, delivery.replaced):
                    delivery = replace(delivery, key=file.key, stamp=file.stamp, replaced=False)
            elif delivery.key in taken:
                delivery = replace(delivery, replaced=True)
            result.append(delivery)
        return result

    def irreplaceable(self) -> list[Delivery]:
        """The deliveries whose rows no file holds any longer. A file that only grew still holds them."""
        files = {file.key: file for file in [*self.present.values(), *(arrival.file for arrival in self.arrivals)]}
        return [each for each in self.gone if each.key not in files or not _starts_with(files[each.key], each)]


def survey(
    files: Sequence[Landed], loaded: Sequence[Delivery], withdrawn: Sequence[Delivery], hashes: Hashes, source: Source
) -> Survey:
    """Compare the files with the deliveries. `hashes` are those of the survey before."""
    result = Survey()
    known = sorted([*loaded, *withdrawn], key=lambda delivery: delivery.batch)
    latest = {delivery.key: delivery for delivery in known if not delivery.replaced}
    strangers: dict[Landed, str | None] = {}
    for file, digest in _digests(files, known, latest, hashes, result).items():
        if file.key in latest and latest[file.key].digest == digest:
            result.present[latest[file.key].batch] = file
        else:
            strangers[file] = digest

    absent = [delivery for delivery in known if delivery.batch not in result.present]
    for file, delivery in _moves(strangers, absent, hashes, source).items():
        result.present[delivery.batch] = file
        result.moved = True
        del strangers[file]
    result.gone = [delivery for delivery in loaded if delivery.batch not in result.present]
    # What a file was last seen as tells its move apart from a repeat, until the ledger has that move.
    result.hashes = {each.key: hashes[each.key] for each in absent if each.key in hashes} | result.hashes
    for delivery in withdrawn:
        still_there = result.present.get(delivery.batch)
        if still_there and still_there.modified != modified_at(delivery.stamp):
            result.ignored[still_there] = "it was withdrawn"

    # A mirror of the folder loses the rows of a file that is gone, so that content is free to come again.
    in_table = [each for each in loaded if source.on_change != "reload" or each.batch in result.present]
    originals = {each.digest: each.shown for each in reversed(in_table) if each.last_row}
    taken_back = {each.digest: f"{each.shown}, which was withdrawn" for each in withdrawn if each.last_row}
    overwritten = {each.key: each for each in result.gone if not each.replaced}
    firsts: dict[str, Landed] = {}
    for file, digest in strangers.items():
        earlier = overwritten.get(file.key)
        original = taken_back.get(digest or "") if not earlier or source.on_change == "append" else None
        if digest and not earlier and not original and file.size:
            first = firsts.setdefault(digest, file)
            original = originals.get(digest) or (first.shown if first != file and has_records(first, source) else None)
        if original and source.on_repeat != "load":
            _refuse_repeat(result, file, original, source)
        elif earlier:
            _sort_changed(result, file, digest, earlier, source)
        elif file.size:
            result.arrivals.append(Arrival(file, digest))
    return result


def _digests(
    files: Sequence[Landed], known: Sequence[Delivery], latest: Mapping[str, Delivery], hashes: Hashes, result: Survey
) -> dict[Landed, str | None]:
    """Each file's digest. It is None for one whose size shows that it is like no other, which is hashed as it loads."""
    sizes = Counter(file.size for file in files) + Counter(delivery.size for delivery in known)
    digests: dict[Landed, str | None] = {}
    for file in files:
        if file.key in latest and latest[file.key].stamp == file.stamp:
            digests[file] = latest[file.key].digest
        elif sizes[file.size] == 1:
            digests[file] = None
        else:
            stamp, digest = hashes.get(file.key, ("", ""))
            try:
                digests[file] = digest = digest if stamp == file.stamp else file.digest()
            except UnreadableFile as error:
                result.held[file] = str(error)
            else:
                result.hashes[file.key] = [file.stamp, digest]
    return digests


def _moves(
    strangers: Mapping[Landed, str | None], absent: Sequence[Delivery], hashes: Hashes, source: Source
) -> dict[Landed, Delivery]:
    """The files that have the content of an absent delivery, and also its time, or its path under another folder."""
    candidates: dict[tuple[str | None, int | str], list[Delivery]] = defaultdict(list)
    for delivery in absent:
        stamp, digest = hashes.get(delivery.key, (delivery.stamp, delivery.digest))
        times = {modified_at(delivery.stamp), modified_at(stamp if digest == delivery.digest else delivery.stamp)}
        for time in times:
            candidates[delivery.digest, time].append(delivery)
        if not delivery.replaced:
            candidates[delivery.digest, delivery.key].append(delivery)
    moves: dict[Landed, Delivery] = {}
    taken: set[int] = set()

    def claim(file: Landed, sign: int | str) -> None:
        waiting = candidates.get((strangers[file], sign), [])
        while waiting and file not in moves:
            delivery = waiting.pop()
            has_returned = delivery.key == file.key and source.on_change == "append"
            if delivery.batch not in taken and not has_returned:
                moves[file] = delivery
                taken.add(delivery.batch)

    for file in strangers:
        claim(file, file.modified)
    for file in strangers:
        parts = file.key.split("/")
        for start in range(1, len(parts)):
            claim(file, "/".join(parts[start:]))
    return moves


def _refuse_repeat(result: Survey, file: Landed, original: str, source: Source) -> None:
    reason = f"it has the same content as {original}"
    if source.on_repeat == "ignore":
        result.ignored[file] = reason
    else:
        result.held[file] = f"{reason}. Remove it, or set on_repeat='load' or on_repeat='ignore' for such files"


def _sort_changed(result: Survey, file: Landed, digest: str | None, earlier: Delivery, source: Source) -> None:
    """A file that has other content than it had when it was loaded."""
    changed = "it has changed since it was loaded"
    if source.on_change == "reload":
        result.changed.append(file)
    elif source.on_change == "ignore":
        result.ignored[file] = changed
    elif source.on_change == "hold":
        result.held[file] = (
            f"{changed}. Give the new file another name, or take the old rows back with medallion withdraw"
        )
    elif not _starts_with(file, earlier):
        result.arrivals += [Arrival(file, digest)] if file.size else []
    elif _ends_a_line(file, earlier.size):
        result.arrivals.append(Arrival(file, digest, earlier))
    else:
        result.held[file] = (
            f"its row {earlier.last_row} was loaded while it was half written, and has grown since. "
            "Take the file back with medallion withdraw, and it will be loaded whole"
        )


def _starts_with(file: Landed, earlier: Delivery) -> bool:
    """Whether the file is an earlier delivery with more after it."""
    return earlier.last_row > 0 and file.size > earlier.size and file.digest(earlier.size) == earlier.digest


def _ends_a_line(file: Landed, size: int) -> bool:
    """Whether a line ends right before or after the first `size` bytes. In UTF-16, zero bytes stand around its end."""
    if is_packed(file.key):
        return True
    with file.open() as stream:
        stream.seek(max(0, size - 4))
        before, after = stream.read(min(4, size)).rstrip(b"\0"), stream.read(4).lstrip(b"\0")
    return before.endswith((b"\n", b"\r")) or after.startswith((b"\n", b"\r"))
