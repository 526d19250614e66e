"""The files that a source holds now."""

import hashlib
import os
import re
from dataclasses import dataclass
from typing import Any

from wcmatch import glob

from medallion_resources.landing.source import Source
from medallion_resources.storage import Place

_PASSED_OVER = re.compile(
    r"""
      (^|/) (\. | ~\$)                       # hidden, or an office program's lock
    | (^|/) _ ([^/]*/ | [^./]*$)             # Hadoop's working folders and markers
    | (\.(tmp|temp|part|partial|filepart|crdownload|swp|_copying_) | ~) $
    | (^|/) (thumbs\.db | desktop\.ini) $
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Landed:
    """`key` is relative to the source, so it survives moving the project. `stamp` changes whenever content may have."""

    key: str
    shown: str
    place: Place
    size: int
    modified: int
    stamp: str

    def digest(self, size: int | None = None) -> str:
        """A hash of the content, or of its first `size` bytes."""
        digest, left = hashlib.sha256(), self.size if size is None else size
        with self.place.open() as stream:
            while left and (block := stream.read(min(left, 2**20))):
                digest.update(block)
                left -= len(block)
        return digest.hexdigest()[:32]

    def has_changed(self) -> bool:
        info = self.place.info()
        return not info.is_file or _stamp(self.place, info) != self.stamp


def list_files(source: Source) -> list[Landed]:
    """In order of arrival: by modification time, then by name."""
    typed, pattern = _split(source)
    root = Place.parse(typed or ".", source.base)
    if pattern is None and (info := root.info()).is_file:
        return [_landed(root.name, typed, root, info)]
    matcher = glob.compile(pattern, flags=glob.GLOBSTAR | glob.BRACE | glob.IGNORECASE) if pattern else None

    def wanted(key: str) -> bool:
        if _PASSED_OVER.search(key):
            return False
        return matcher is None or any(matcher.match(key[: end.start()]) for end in re.finditer(r"/|\Z", key))

    found = [
        _landed(key, f"{typed}/{key}" if typed else key, root / key, info)
        for key, info in root.children(recursive=True).items()
        if info.is_file and wanted(key)
    ]
    return sorted(found, key=lambda file: (file.modified, file.key))


def _split(source: Source) -> tuple[str, str | None]:
    """The longest part of the path that exists or has no wildcard, and the pattern after it."""
    parts = source.path.rstrip("/").split("/")
    for n, part in enumerate(parts):
        if re.search(r"[*?\[{]", part) and not Place.parse("/".join(parts[: n + 1]), source.base).exists():
            return "/".join(parts[:n]), "/".join(parts[n:])
    return "/".join(parts), None


def _landed(key: str, shown: str, place: Place, info: Any) -> Landed:
    return Landed(key, shown, place, info.size, info.mtime_ns, _stamp(place, info))


def _stamp(place: Place, info: Any) -> str:
    # A copy can keep its size and modification time, but not the time its inode changed.
    return f"{info.size}:{info.mtime_ns}:{os.stat(place.address).st_ctime_ns if place.local else 0}"
