"""Telling new deliveries from files that were only touched or moved, and from repeats.

A file is passed over only where it is plainly a delivery that was made: it is where that one was, or has been moved
from there. Any other file with known content is a repeat, and the source's `on_repeat` decides.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.archives import READ_ERRORS, is_packed
from medallion_resources.sources.file_settings import Source
from medallion_resources.sources.files.ledger import (
    Arrival,
    Delivery,
    FileHashCache,
    Survey,
    ends_a_line,
    half_written,
    starts_with,
)
from medallion_resources.sources.files.listing import Landed, folder_columns, modified_at
from medallion_resources.sources.files.reading import has_records, unreadable

# How many of the newest deliveries that are gone a new file may be, grown and renamed as logs are.
_ROTATED = 10


def survey(
    files: Sequence[Landed],
    loaded: Sequence[Delivery],
    withdrawn: Sequence[Delivery],
    seen: FileHashCache,
    source: Source,
) -> Survey:
    """Compare the files with the deliveries. `seen` is what the survey before saw."""
    result = Survey()
    known = sorted([*loaded, *withdrawn], key=lambda delivery: delivery.batch)
    latest = {delivery.key: delivery for delivery in known if not delivery.replaced}
    missed = set(seen.missed)
    others = []
    for found in _with_digests(files, known, latest, seen, source, result):
        result.digests[found.file] = found.digest
        delivery = latest.get(found.file.key)
        if delivery and delivery.content == found.content and delivery.batch not in missed:
            result.present[delivery.batch] = found.file
        else:
            others.append(found)

    absent = [delivery for delivery in known if delivery.batch not in result.present]
    moves = _moves(others, absent, seen, source)
    result.present |= {delivery.batch: file for file, delivery in moves.items()}
    result.moved = bool(moves)
    result.gone = [delivery for delivery in loaded if delivery.batch not in result.present]
    keys = {file.key for file in files}
    result.hash_cache.missed = [
        each.batch
        for each in absent
        if each.batch not in result.present and not each.replaced and (each.batch in missed or each.key not in keys)
    ]
    # What a file was last seen as tells its move apart from a repeat, until the ledger has that move.
    last_seen = {each.key: seen.hashes[each.key] for each in absent if each.key in seen.hashes}
    result.hash_cache.hashes = last_seen | result.hash_cache.hashes
    _sort_new([found for found in others if found.file not in moves], loaded, withdrawn, source, result)
    return result


def _with_digests(
    files: Sequence[Landed],
    known: Sequence[Delivery],
    latest: Mapping[str, Delivery],
    seen: FileHashCache,
    source: Source,
    result: Survey,
) -> list[Arrival]:
    """Each file with its digests. One whose size shows that it is like no other has none, and is hashed as it loads."""
    sizes = Counter(file.size for file in files) + Counter(delivery.size for delivery in known)
    any_packed = source.is_text and any(is_packed(each.key) for group in (files, known) for each in group)
    by_digest = {delivery.digest: delivery for delivery in known}
    found = []
    for file in files:
        if file.key in latest and latest[file.key].stamp == file.stamp:
            found.append(Arrival(file, latest[file.key].digest, latest[file.key].unpacked))
            continue
        if sizes[file.size] == 1 and not any_packed:
            found.append(Arrival(file))
            continue
        stamp, digest, unpacked = seen.hashes.get(file.key, ("", "", ""))
        try:
            if stamp != file.stamp:
                digest, unpacked = file.digest(), ""
            if digest in by_digest:
                unpacked = by_digest[digest].unpacked or ""
            elif not unpacked and source.is_text and is_packed(file.key) and file.size:
                unpacked = file.content_digest()
        except UnreadableFile as error:
            result.held_back[file] = str(error)
        except READ_ERRORS as error:
            result.held_back[file] = unreadable(source, error)
        else:
            result.hash_cache.hashes[file.key] = [file.stamp, digest, unpacked]
            found.append(Arrival(file, digest, unpacked or None))
    return found


def _moves(
    files: Sequence[Arrival], absent: Sequence[Delivery], seen: FileHashCache, source: Source
) -> dict[Landed, Delivery]:
    """The files that have the content of an absent delivery, and also its time, or its path under another folder."""
    candidates: dict[tuple[str | None, int | str], list[Delivery]] = defaultdict(list)
    for delivery in absent:
        stamp, digest, _ = seen.hashes.get(delivery.key, (delivery.stamp, delivery.digest, ""))
        # What is at its path now is no evidence of what it was.
        was_touched = digest == delivery.digest and delivery.batch not in seen.missed
        for time in {modified_at(delivery.stamp), modified_at(stamp if was_touched else delivery.stamp)}:
            candidates[delivery.content, time].append(delivery)
        if not delivery.replaced:
            candidates[delivery.content, delivery.key].append(delivery)
    moves: dict[Landed, Delivery] = {}
    taken: set[int] = set()

    def claim(found: Arrival, evidence: int | str) -> None:
        waiting = candidates.get((found.content, evidence), [])
        while waiting and found.file not in moves:
            delivery = waiting.pop()
            has_returned = delivery.replaced and delivery.key == found.file.key and source.on_change == "append"
            if delivery.batch not in taken and not has_returned:
                moves[found.file] = delivery
                taken.add(delivery.batch)

    for found in files:
        claim(found, found.file.modified)
    for found in files:
        parts = found.file.key.split("/")
        for path in ("/".join(parts[start:]) for start in range(1, len(parts))):
            if folder_columns(path) == found.file.folder_columns:
                claim(found, path)
    return moves


def _sort_new(
    files: Sequence[Arrival], loaded: Sequence[Delivery], withdrawn: Sequence[Delivery], source: Source, result: Survey
) -> None:
    """Each file that is no delivery yet is a repeat, a change to a loaded file, or new."""
    # A mirror of the folder loses the rows of a file that is gone, so that content is free to come again.
    in_table = [each for each in loaded if source.on_change != "reload" or each.batch in result.present]
    originals = {each.content: each.shown for each in reversed(in_table) if each.last_row}
    taken_back = {each.content: f"{each.shown}, which was withdrawn" for each in withdrawn if each.last_row}
    overwritten = {each.key: each for each in result.gone if not each.replaced}
    rotated = list(overwritten.values())[-_ROTATED:] if source.on_change == "append" else []
    firsts: dict[str, Landed] = {}
    for found in files:
        file, content = found.file, found.content or ""
        earlier = overwritten.get(file.key)
        has_returned = earlier is not None and earlier.content == content
        if earlier and source.on_change == "append":
            original = taken_back.get(content)
        elif earlier and not (has_returned and source.on_change != "reload"):
            original = None
        else:
            earlier = None
            first = firsts.setdefault(content, file) if content else file
            twin = first.shown if first != file and has_records(first, source) else None
            original = taken_back.get(content) or originals.get(content) or twin
        if original and source.on_repeat != "load":
            _refuse_repeat(file, original, source, result)
        elif earlier:
            _sort_changed(found, earlier, source, result)
        elif grown := next((each for each in rotated if source.on_repeat != "load" and starts_with(file, each)), None):
            result.held_back[file] = (
                f"it starts with the content of {grown.shown}. If it is that file, withdraw {grown.key}, and it will "
                "be loaded whole. If not, set on_repeat='load'"
            )
        elif file.size:
            result.arrivals.append(found)


def _refuse_repeat(file: Landed, original: str, source: Source, result: Survey) -> None:
    reason = f"it has the same content as {'an earlier file of its name' if original == file.shown else original}"
    if source.on_repeat == "ignore":
        result.ignored[file] = reason
    else:
        result.held_back[file] = f"{reason}. Remove it, or set on_repeat='load' or on_repeat='ignore' for such files"


def _sort_changed(found: Arrival, earlier: Delivery, source: Source, result: Survey) -> None:
    """A file at the path of a delivery, which it no longer is."""
    file, changed = found.file, "it has changed since it was loaded"
    if source.on_change == "reload":
        result.changed.append(found)
    elif source.on_change == "ignore":
        result.ignored[file] = changed
    elif source.on_change == "hold":
        result.held_back[file] = (
            f"{changed}. Give the new file another name, or take the old rows back with medallion withdraw"
        )
    elif not starts_with(file, earlier):
        if file.size:
            result.arrivals.append(found)
    elif ends_a_line(file, earlier.size):
        result.arrivals.append(replace(found, continues=earlier))
    else:
        result.held_back[file] = half_written(earlier)
