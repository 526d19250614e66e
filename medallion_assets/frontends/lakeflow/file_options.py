"""The options of a Lakeflow read of files, such as `header => true`."""

from pyspark.sql.types import StructType

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.frontends.column_lists import read_columns
from medallion_assets.frontends.lakeflow.known_options import ALIASES, KNOWN_OPTIONS
from medallion_assets.frontends.lakeflow.project.declarations import FileRead
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.errors import DefinitionError


class Options:
    """The options of one read, by their keys in lower case.

    Asking for an option removes it, so that `finish` can refuse any that nothing has asked for.
    """

    def __init__(self, files: FileRead, source_location: SourceLocation) -> None:
        self._source_location = source_location
        # The options that nothing has taken yet, each with the user's spelling of its key and its value.
        self._given: dict[str, tuple[str, str]] = {}
        for spelling, value in files.options:
            key = spelling.lower().removeprefix("cloudfiles.")
            key = ALIASES.get(key, key)
            if not (key in KNOWN_OPTIONS and KNOWN_OPTIONS[key].no_effect):
                self._given[key] = spelling, value
        self._values = {key: value for key, (_, value) in self._given.items()}

    def narrow_to(self, reader: str, kind: str) -> None:
        """Drop the options that this reader or format does not have, and check those that may have only one value."""
        for key in [key for key in self._given if key in KNOWN_OPTIONS]:
            known = KNOWN_OPTIONS[key]
            reader_has_it = not known.readers or reader in known.readers
            format_has_it = not known.formats or kind in known.formats
            if not (reader_has_it and format_has_it):
                del self._given[key], self._values[key]
            elif known.only:
                self.choice(key, known.only)

    def __contains__(self, key: str) -> bool:
        return key in self._given

    def peek(self, key: str) -> str:
        """Return an option's value, or "" if it was not given. Unlike `text`, this can be asked again and again."""
        return self._values.get(key, "")

    def text(self, key: str) -> str | None:
        """Take an option, and return its value. None if it was not given, or has been taken already."""
        return self._given.pop(key)[1] if key in self._given else None

    def choice(self, key: str, *allowed: str) -> str:
        """Take an option that must be one of `allowed`, and return it in lower case. The first is the default."""
        spelling, value = self._given.pop(key, (key, allowed[0]))
        if value.lower() not in map(str.lower, allowed):
            raise DefinitionError(f"{spelling} => {value!r} is not supported. It can be {', '.join(allowed)}.")
        return value.lower()

    def flag(self, key: str, default: bool) -> bool:
        allowed = ("true", "false") if default else ("false", "true")
        return self.choice(key, *allowed) == "true"

    def columns(self, key: str) -> StructType:
        return read_columns(Tokens.of(self.text(key) or "", self._source_location)).schema

    def finish(self) -> None:
        """Refuse the options that nothing has taken."""
        if left := [spelling for spelling, _ in self._given.values()]:
            raise DefinitionError(f"The option {', '.join(left)} is not supported.")
