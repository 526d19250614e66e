"""Listing the files that a source has now. Each member of a zip archive counts as a file of its own."""

import hashlib
import os
import re
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import IO, Any

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources import archives
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.selection import FolderColumns, OwnSelection, Selection, SparkSelection
from medallion_resources.storage.location import Location
from medallion_resources.storage.recent import Recent

# In the flags of a ZIP member, bit 0 is for a password, and bit 6 for strong encryption, which zipfile names itself.
_ZIP_PASSWORD_FLAG, _ZIP_ENCRYPTION_FLAGS = 0x01, 0x41


@dataclass(frozen=True)
class LandedFile:
    """A file that has landed in a source's folder.

    For the file `landing/orders/2026/a.csv` of the source `landing/orders`, the `key` is `2026/a.csv`, which stays the
    same when the project is moved. `shown` is the path that its rows get, here the whole one.
    """

    key: str
    shown: str
    location: Location
    size: int
    # In nanoseconds since 1970.
    modified: int
    # Its size and times as text, which changes whenever its content may have.
    stamp: str
    # For a member of a zip archive: its position in the archive at `location`.
    member: int | None = None
    # The name and value of each `name=value` folder in its path.
    folder_columns: FolderColumns = ()

    def open(self) -> IO[bytes]:
        if self.member is None:
            stream: IO[bytes] = self.location.open()
            return stream
        try:
            archive = archives.open_zip(self.location, self.stamp)
            members = archive.infolist()
            archives.limit_expansion(members[self.member].file_size, members[self.member].compress_size)
            if members[self.member].flag_bits & _ZIP_ENCRYPTION_FLAGS == _ZIP_PASSWORD_FLAG:
                raise UnreadableFile("it cannot be unpacked: it has a password")
            return archive.open(members[self.member])
        except (zipfile.BadZipFile, IndexError, RuntimeError) as error:  # The last for an odd method.
            raise UnreadableFile(f"it cannot be unpacked: {error}") from error

    def digest(self, size: int | None = None) -> str:
        """A hash of the content, or of its first `size` bytes."""
        digest, left = hashlib.sha256(), self.size if size is None else size
        try:
            with self.open() as stream:
                while left and (block := stream.read(min(left, 2**20))):
                    digest.update(block)
                    left -= len(block)
        except archives.READ_ERRORS as error:
            raise UnreadableFile(f"it cannot be read: {error}") from error
        return digest.hexdigest()[:32]

    def content_digest(self) -> str:
        """A hash of what it unpacks to, so that it does not depend on how or when the file was packed."""
        with self.open() as stream:
            return archives.unpacked_digest(self.key, stream)

    def has_changed(self) -> bool:
        """Whether the file has been changed or removed since it was listed."""
        info = self.location.info()
        return not info.is_file or _stamp(self.location, info) != self.stamp


@dataclass(frozen=True)
class Folder:
    """A source's folder and its files. `prefix` is put before a file's key to make the path that its rows show."""

    location: Location
    prefix: str
    files: list[LandedFile]
    # The keys of files that Spark would not read because of the folder they are in, each with the reason.
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def is_missing(self) -> bool:
        """Whether it is a folder on a disk that does not exist. In an object store, an empty folder looks the same."""
        return not self.files and self.location.local and not self.location.exists()

    def shown_as(self, prefix: str) -> "Folder":
        """Return the same folder, with its files shown under another prefix."""
        if prefix == self.prefix:
            return self
        return replace(self, prefix=prefix, files=[replace(file, shown=prefix + file.key) for file in self.files])


# For each source: the files of its last listing by their keys, apart from zip archives and their members.
_last_listed: Recent[dict[str, LandedFile]] = Recent(most_keys=256)


def list_files(source: FileSettings) -> Folder:
    """The source's files in order of arrival: by modification time, then by name.

    Storage is asked about every file each time. Only a file with the same stamp as last time is not described again.
    """
    typed, pattern = _split(source)
    root = Location.parse(typed or ".", source.base)
    selection = _selection(source, pattern)

    listed_before = _last_listed.get((source, root, pattern)) or {}

    def may_hold_wanted(key: str) -> bool:
        if key in listed_before:
            return True
        picks_members = archives.is_zip(key) and ".zip/" in (pattern or "").lower()
        return selection.wants(key) or (picks_members and not selection.is_hidden(key))

    is_one_file = (info := root.info()).is_file
    if is_one_file:
        found, prefix, root = {root.name: _stamp(root, info)}, typed.removesuffix(root.name), root.parent
        listed_before = {}
        if pattern:  # It picks among the members of one archive.
            selection = _selection(source, f"*/{pattern}")
        elif source.spark:  # Spark's filters also hold for a file that the path names.
            found = {key: stamp for key, stamp in found.items() if selection.wants(key)}
    else:
        prefix = f"{typed}/" if typed else ""
        listed = _walk(root, may_hold_wanted, selection.is_hidden) if root.local else _objects(root, may_hold_wanted)
        found = dict(listed)
    left_out = selection.left_out(found)
    plain, zipped = {}, []
    for key, stamp in found.items():
        if key in left_out:
            continue
        if (known := listed_before.get(key)) and known.stamp == stamp:
            plain[key] = known
            continue
        size = int(stamp.partition(":")[0])
        file = LandedFile(key, prefix + key, root / key, size, modified_at(stamp), stamp, None, selection.columns(key))
        if archives.is_zip(key):
            members = _members(file) if file.size else [file]
            wanted = [each for each in members if each.key == key or selection.wants(each.key)]
            zipped += [replace(each, folder_columns=selection.columns(each.key)) for each in wanted]
        else:
            plain[key] = file
    if not is_one_file:
        _last_listed.put((source, root, pattern), plain)
    return Folder(root, prefix, sorted([*plain.values(), *zipped], key=attrgetter("modified", "key")), left_out)


def root_of(source: FileSettings) -> Location:
    """The source's folder, without any glob pattern. For a source of one file, it is that file."""
    return Location.parse(_split(source)[0] or ".", source.base)


def would_list(source: FileSettings, key: str) -> bool:
    """Whether a new file at this path within the source would be one of the source's files."""
    is_one_file = root_of(source).info().is_file
    selection = selection_of(source)
    return not is_one_file and selection.wants(key) and not selection.left_out([key])


def selection_of(source: FileSettings) -> Selection:
    """The rules that choose the source's files."""
    return _selection(source, _split(source)[1])


def landed_at(location: Location) -> LandedFile:
    """Describe a single file that belongs to no source. Its key is its name."""
    info = location.info()
    return LandedFile(location.name, location.name, location, info.size, info.mtime_ns, _stamp(location, info))


def modified_at(stamp: str) -> int:
    """Return the modification time that a file's stamp holds, in nanoseconds."""
    return int(stamp.split(":")[1])


def _selection(source: FileSettings, pattern: str | None) -> Selection:
    return SparkSelection(pattern, source.spark) if source.spark else OwnSelection(pattern)


def _split(source: FileSettings) -> tuple[str, str | None]:
    """Split the source's path into a folder and a glob pattern: `in/*.csv` gives `in` and `*.csv`.

    A part with a wildcard character is no pattern if a folder or file of that very name exists.
    """
    parts = source.path.rstrip("/").split("/")
    for n, part in enumerate(parts):
        if re.search(r"[*?\[{]", part) and not Location.parse("/".join(parts[: n + 1]), source.base).exists():
            return "/".join(parts[:n]), "/".join(parts[n:])
    return "/".join(parts), None


def _objects(root: Location, wanted: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Yield the key and the stamp of each wanted file in an object store."""
    listed = root.children(recursive=True).items()
    return ((key, _stamp(root / key, info)) for key, info in listed if info.is_file and wanted(key))


def _walk(root: Location, wanted: Callable[[str], bool], is_hidden: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Yield the key and the stamp of each wanted file on a disk. That takes one system call for each file.

    A file that several links lead to is yielded once: by its own path, if it has one under `root`.
    """
    top = Path(root.address).resolve()
    seen = {str(folder) for folder in top.parents}  # A link up would bring in the folders beside the source.
    # The folders and links that are still to be looked at. Links go last.
    waiting = deque([("", str(top))])
    while waiting:
        key, real_path = waiting.popleft()
        if real_path in seen:
            continue
        if os.path.isfile(real_path):
            if wanted(key) and (stamp := _local_stamp(real_path)):
                seen.add(real_path)
                yield key, stamp
            continue
        if is_hidden(f"{key}/"):
            continue
        seen.add(real_path)
        prefix, folders_and_links = f"{key}/" if key else "", []
        for entry in _entries(real_path):
            child_key, path = prefix + entry.name, entry.path
            if not entry.is_file(follow_symlinks=False):
                folders_and_links.append((child_key, path))
            elif path not in seen and wanted(child_key) and (stamp := _local_stamp(path)):
                seen.add(path)
                yield child_key, stamp
        for child_key, path in sorted(folders_and_links):
            if os.path.islink(path):
                waiting.append((child_key, os.path.realpath(path)))
            else:
                waiting.appendleft((child_key, path))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """What is in a folder on a disk. Nothing if it is missing, or is no folder."""
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _members(file: LandedFile) -> list[LandedFile]:
    """Return a file for each member of a zip archive. A name that is repeated gets `#2`, `#3` and so on."""
    try:
        members = archives.open_zip(file.location, file.stamp).infolist()
    except archives.READ_ERRORS:
        return [replace(file, member=0)]  # Reading it says what is wrong.
    seen: Counter[str] = Counter()
    found = []
    for position, member in enumerate(members):
        name = "/".join(part for part in re.split(r"[/\\]", member.filename) if part not in ("", ".", ".."))
        seen[name] += 1
        if seen[name] > 1:
            name += f"#{seen[name]}"
        if not member.is_dir():
            key, shown = f"{file.key}/{name}", f"{file.shown}/{name}"
            found.append(replace(file, key=key, shown=shown, size=member.file_size, member=position))
    return found


def _stamp(location: Location, info: Any) -> str:
    return (location.local and _local_stamp(location.address)) or f"{info.size}:{info.mtime_ns}:0"


def _local_stamp(path: str) -> str | None:
    """The stamp of a file on a disk, or None if the file has just been removed."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    # A copy can keep its size and modification time, but not the time its inode changed.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
