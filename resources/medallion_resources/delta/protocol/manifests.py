"""Manifests: small gzipped JSON files that we keep beside a table's log, such as the state of its last update."""

import gzip
import json
import zlib
from dataclasses import dataclass
from typing import Any

from medallion_resources.errors import ResourceError, UnreadableManifest
from medallion_resources.storage.location import Location

# The folder that has the manifests, inside a table's folder, its restricted folder, or the lake's folder.
OWN_FOLDER = "_medallion"


@dataclass(frozen=True)
class Manifest:
    """JSON `content`, and the number of its `format`. The module that defines the content also numbers its formats.

    A table's state need not repeat what seldom changes. It can keep that in *segments*: manifests that one update
    writes, and that later states go on naming. `segments` has the id of each update whose segment the content needs.

    `attachments` are the names of files beside the state's values from rows, in the table's restricted folder. They
    too never change, and each is deleted as soon as the table's latest state does not name it.
    """

    format: int
    content: dict[str, Any]
    segments: tuple[int, ...] = ()
    attachments: tuple[str, ...] = ()

    @classmethod
    def read(cls, location: Location) -> "Manifest":
        """Raises `FileNotFoundError` or `UnreadableManifest`. gzip's checksum finds damage within the file."""
        data = location.read()
        try:
            stored = json.loads(gzip.decompress(data))
            segments, attachments = tuple(stored.get("segments", ())), tuple(stored.get("attachments", ()))
            return cls(stored["format"], stored["content"], segments, attachments)
        except (EOFError, gzip.BadGzipFile, zlib.error, ValueError, KeyError, TypeError) as error:
            raise UnreadableManifest(f"{location} cannot be read.") from error

    def write(self, location: Location) -> None:
        location.write(self.encoded())

    def encoded(self) -> bytes:
        stored = {"format": self.format, "content": self.content}
        if self.segments:
            stored["segments"] = self.segments
        if self.attachments:
            stored["attachments"] = self.attachments
        return gzip.compress(json.dumps(stored).encode(), compresslevel=1)

    def content_if_known(self, known_format: int, table: str) -> dict[str, Any]:
        """The content. Raises `ResourceError` if a later release has written it in a format above `known_format`."""
        if self.format > known_format:
            raise ResourceError(
                f"{table} is stored in format {self.format}, and this release reads up to {known_format}. "
                "Upgrade medallion-assets."
            )
        return self.content


@dataclass(frozen=True, eq=False)
class Segment:
    """A manifest that one `update` has written, and that never changes. `stamp` is its file's size and time."""

    update: int
    manifest: Manifest
    stamp: tuple[int, int]

    @classmethod
    def read(cls, update: int, location: Location, known: "Segment | None") -> "Segment":
        """Read the segment, unless its file is still that of the `known` one. Raises as `Manifest.read` does."""
        info = location.info()
        stamp = (info.size, info.mtime_ns)
        return known if known and known.stamp == stamp else cls(update, Manifest.read(location), stamp)
