"""The survey: comparing the files in a source's folder with the ledger of what the table has loaded.

A *delivery* is one file as it was loaded. A file counts as loaded only if it plainly is the file of a delivery: it has
the same content, and is at the same path or has been moved from there. Any other file with content that was loaded
before is a *repeat*, and the source's `on_repeat` says what happens to it. Its `on_change` says what happens to a
loaded file whose content has changed.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.archives import READ_ERRORS, is_packed
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.ledger import (
    Arrival,
    Delivery,
    FileHashCache,
    Survey,
    ends_a_line,
    half_written,
    starts_with,
)
from medallion_resources.sources.files.listing import LandedFile, modified_at
from medallion_resources.sources.files.reading import has_records, unreadable
from medallion_resources.sources.files.selection import folder_columns

# A log that is rotated grows and is then renamed. A new file is compared with this many of the latest that are gone.
_ROTATED = 10


def survey(
    files: Sequence[LandedFile],
    loaded: Sequence[Delivery],
    withdrawn: Sequence[Delivery],
    cache: FileHashCache,
    source: FileSettings,
) -> Survey:
    """Compare the files with the `loaded` and `withdrawn` deliveries. `cache` is what the last survey found out."""
    result = Survey()
    known = sorted([*loaded, *withdrawn], key=attrgetter("batch"))
    latest = {delivery.key: delivery for delivery in known if not delivery.replaced}
    missed = set(cache.missed)
    # Nearly all files of a large folder are as they were loaded, so nothing else is done for those.
    doubtful = []
    for file in files:
        delivery = latest.get(file.key)
        if delivery and delivery.stamp == file.stamp and delivery.batch not in missed:
            result.present[delivery.batch] = file
        else:
            doubtful.append(file)
    others = []
    for found in _with_digests(doubtful, known, latest, cache, source, result):
        result.digests[found.file] = found.digest
        delivery = latest.get(found.file.key)
        if delivery and delivery.content == found.content and delivery.batch not in missed:
            result.present[delivery.batch] = found.file
        else:
            others.append(found)

    absent = [delivery for delivery in known if delivery.batch not in result.present]
    moves = _moves(others, absent, cache, source)
    result.present |= {delivery.batch: file for file, delivery in moves.items()}
    result.moved = bool(moves)
    result.gone = [delivery for delivery in loaded if delivery.batch not in result.present]
    keys = {file.key for file in files}
    result.hash_cache.missed = [
        each.batch
        for each in absent
        if each.batch not in result.present and not each.replaced and (each.batch in missed or each.key not in keys)
    ]
    # The stamp that an absent file last had tells a move from a repeat. It is kept unless the ledger has that stamp.
    last_seen = {
        each.key: cached for each in absent if (cached := cache.hashes.get(each.key)) and cached[0] != each.stamp
    }
    result.hash_cache.hashes = last_seen | result.hash_cache.hashes
    _classify_new([found for found in others if found.file not in moves], loaded, withdrawn, source, result)
    return result


def _with_digests(
    files: Sequence[LandedFile],
    known: Sequence[Delivery],
    latest: Mapping[str, Delivery],
    cache: FileHashCache,
    source: FileSettings,
    result: Survey,
) -> list[Arrival]:
    """Return each file with its hashes, and hold back in `result` any file that cannot be read.

    `latest` has the newest delivery at each path. A file whose size is unique cannot equal another, so it gets no hash
    here, and is hashed while it is loaded.
    """
    if not files:
        return []
    sizes = Counter(map(attrgetter("size"), [*files, *known]))
    any_packed = source.is_text and any(map(is_packed, map(attrgetter("key"), [*files, *known])))
    by_digest = {delivery.digest: delivery for delivery in known}
    found = []
    for file in files:
        if file.key in latest and latest[file.key].stamp == file.stamp:
            found.append(Arrival(file, latest[file.key].digest, latest[file.key].unpacked))
            continue
        if sizes[file.size] == 1 and not any_packed:
            found.append(Arrival(file))
            continue
        stamp, digest, unpacked = cache.hashes.get(file.key, ("", "", ""))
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
    files: Sequence[Arrival], absent: Sequence[Delivery], cache: FileHashCache, source: FileSettings
) -> dict[LandedFile, Delivery]:
    """Return the files that are `absent` deliveries under another path, each with its delivery.

    Such a file has the delivery's content. It also has its modification time, or its old path under another folder, as
    `archive/a.csv` has for `a.csv`.
    """
    candidates: dict[tuple[str | None, int | str], list[Delivery]] = defaultdict(list)
    contents, missed = {found.content for found in files}, set(cache.missed)
    for delivery in (each for each in absent if each.content in contents):
        stamp, digest, _ = cache.hashes.get(delivery.key, (delivery.stamp, delivery.digest, ""))
        # The cached time counts only if it is that of the same file, touched. Another file at its path says nothing.
        was_touched = digest == delivery.digest and delivery.batch not in missed
        for time in {modified_at(delivery.stamp), modified_at(stamp if was_touched else delivery.stamp)}:
            candidates[delivery.content, time].append(delivery)
        if not delivery.replaced:
            candidates[delivery.content, delivery.key].append(delivery)
    moves: dict[LandedFile, Delivery] = {}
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
            if folder_columns(path) == folder_columns(found.file.key):
                claim(found, path)
    return moves


def _classify_new(
    files: Sequence[Arrival],
    loaded: Sequence[Delivery],
    withdrawn: Sequence[Delivery],
    source: FileSettings,
    result: Survey,
) -> None:
    """Decide for each file that is not a delivery whether it is a repeat, a changed file or a new file."""
    if not files:
        return
    contents = {found.content for found in files}
    # A mirror of the folder loses the rows of a file that is gone, so that content is free to come again.
    equal = [each for each in loaded if each.content in contents]
    in_table = [each for each in equal if source.on_change != "reload" or each.batch in result.present]
    loaded_by_content = {each.content: each.shown for each in reversed(in_table) if each.last_row}
    withdrawn_by_content = {each.content: f"{each.shown}, which was withdrawn" for each in withdrawn if each.last_row}
    overwritten = {each.key: each for each in result.gone if not each.replaced}
    rotated = list(overwritten.values())[-_ROTATED:] if source.on_change == "append" else []
    first_with_content: dict[str, LandedFile] = {}
    for found in files:
        file, content = found.file, found.content or ""
        earlier = overwritten.get(file.key)
        # Whether a loaded file was removed, and the same content has landed at its path again.
        has_returned = earlier is not None and earlier.content == content
        # `original` names the file that this one repeats, if it repeats any.
        if earlier and source.on_change == "append":
            original = withdrawn_by_content.get(content)
        elif earlier and (not has_returned or source.on_change == "reload"):
            original = None
        else:
            earlier = None
            first = first_with_content.setdefault(content, file) if content else file
            twin = first.shown if first != file and has_records(first, source) else None
            original = withdrawn_by_content.get(content) or loaded_by_content.get(content) or twin
        if original and source.on_repeat != "load":
            _refuse_repeat(file, original, source, result)
        elif earlier:
            _classify_changed(found, earlier, source, result)
        elif grown := next((each for each in rotated if source.on_repeat != "load" and starts_with(file, each)), None):
            result.held_back[file] = (
                f"it starts with the content of {grown.shown}. If it is that file, withdraw {grown.key}, and it will "
                "be loaded from its start. If not, set on_repeat='load'"
            )
        elif file.size:
            result.arrivals.append(found)


def _refuse_repeat(file: LandedFile, original: str, source: FileSettings, result: Survey) -> None:
    """Hold back or ignore a file that has the content of `original`."""
    reason = f"it has the same content as {'an earlier file of its name' if original == file.shown else original}"
    if source.on_repeat == "ignore":
        result.ignored[file] = reason
    else:
        result.held_back[file] = f"{reason}. Remove it, or set on_repeat='load' or on_repeat='ignore' for such files"


def _classify_changed(found: Arrival, earlier: Delivery, source: FileSettings, result: Survey) -> None:
    """Apply `on_change` to a file that is at the path of the `earlier` delivery, and has other content."""
    file, changed = found.file, "it has changed since it was loaded"
    if source.on_change == "reload":
        result.changed.append(found)
    elif source.on_change == "ignore":
        result.ignored[file] = changed
    elif source.on_change == "hold":
        result.held_back[file] = (
            f"{changed}. Give the new file another name, or take the old rows back with medallion withdraw"
        )
    elif source.spark or not starts_with(file, earlier):  # Auto Loader reads a file that has grown from its start.
        if file.size:
            result.arrivals.append(found)
    elif ends_a_line(file, earlier.size):
        result.arrivals.append(replace(found, continues=earlier))
    else:
        result.held_back[file] = half_written(earlier)
