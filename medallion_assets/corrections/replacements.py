"""The corrected file that takes a withdrawn one's place, and where it belongs in the landing folder."""

import itertools
import shutil
from dataclasses import dataclass, replace
from typing import Self

from medallion_assets.ingest.files.plan import FilePlan
from medallion_assets.model.errors import Refused
from medallion_resources.sources.archives import is_zip
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import LandedFile, landed_at, selection_of, would_list
from medallion_resources.storage.location import Location


@dataclass(frozen=True)
class Replacement:
    """A corrected file, described as it is or will be in the source's folder.

    If it is not in that folder yet, `place` is where it is copied to after the commit.
    """

    file: LandedFile
    digest: str
    place: Location | None = None

    @classmethod
    def find(cls, typed: str, source: FileSettings, plan: FilePlan, beside: str) -> Self:
        """Find the file at the path that the user has `typed`, and choose its place in the source.

        A landed file with the same content is used as it is. Any other goes in the folder of the file that it replaces,
        whose key is `beside`. It gets a number, as in `a-2.csv`, if its name is taken.
        """
        location, folder = Location.parse(typed), plan.folder
        if not location.info().is_file:
            raise Refused(f"is left as it was: there is no file {typed}.")
        if is_zip(location.name):
            raise Refused(f"is left as it was: {typed} is an archive. Give one file that is not zipped.")
        file = landed_at(location)
        digest = file.digest()
        for each in (each for each in folder.files if each.size == file.size and each.member is None):
            if each.location == location or each.digest() == digest:
                return cls(each, digest)
        subfolder = beside[: beside.rfind("/") + 1] if ".zip/" not in beside.lower() else ""
        stem, dot, ending = location.name.partition(".")
        names = itertools.chain([location.name], (f"{stem}-{number}{dot}{ending}" for number in itertools.count(2)))
        key = next(subfolder + name for name in names if not (folder.location / (subfolder + name)).exists())
        if not would_list(source, key):
            raise Refused(
                f"is left as it was: its source, {source.path}, would not find a file named {key}. "
                "Put the corrected file where it does, and give that path."
            )
        file = replace(file, key=key, shown=folder.prefix + key, folder_columns=selection_of(source).columns(key))
        return cls(file, digest, folder.location / key)

    def land(self) -> None:
        """Copy the file into the source's folder, so that a full refresh finds it.

        Call this after the commit. Before that, another run could load the copy beside the old file.
        """
        if self.place:
            partial = self.place.parent / f".{self.place.name}.part"
            with self.file.open() as content, partial.create() as copy:
                shutil.copyfileobj(content, copy)
            partial.move(self.place)
