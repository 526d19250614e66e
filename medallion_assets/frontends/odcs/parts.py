"""Walking through a document so that no field goes unnoticed: each is read, known to be descriptive, or refused."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from medallion_assets.frontends.yaml_files import Section, as_list
from medallion_quality.errors import DefinitionError, nearest

# Our name in a document: of the custom property with what the standard has no field for, and of our quality engine.
VENDOR = "medallion"
# Any part of a document may have these fields, which say nothing about rows.
_ALWAYS_DESCRIPTIVE = {"id", "description", "tags", "authoritativeDefinitions", "customProperties"}
# An entry of a list is called by the first of these fields that it has.
_LABELS = ("name", "id", "metric", "rule", "engine", "property", "to", "type")
# These fields can hold names of columns. Backticks make those safe in SQL, except from Spark's ${variables}.
_NAMES_IN_SQL = ("name", "physicalName", "physicalType")
_KIND_NAMES = {str: "text", bool: "true or false", int: "a whole number", list: "a list", Section: "keys with values"}


@dataclass(frozen=True)
class Refusal:
    """Something in a document that cannot be enforced. `ignore=` takes its `name`."""

    name: str
    line: int
    reason: str


@dataclass
class Findings:
    """What one reading of a document has refused, and which of the names that the user `ignores` it has met."""

    file: Path
    ignores: Collection[str]
    refusals: list[Refusal] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)

    def leaves_out(self, name: str) -> bool:
        if name not in self.ignores:
            return False
        self.left_out.update(each for each in self.ignores if f"{each}.".startswith(f"{name}."))
        return True


class Part:
    """One mapping of a document, such as a property or a quality rule.

    Its `name` is its path, such as `orders.properties.amount`. What the user has left out reads as if it were absent.
    """

    def __init__(self, fields: Section, name: str, findings: Findings) -> None:
        self.fields = fields
        self.name = name
        self._findings = findings
        self._read: set[str] = set()

    def where(self, key: str | None = None) -> str:
        """The file and line of a field, or of the part's first field."""
        return f"{self._findings.file.name}:{self._line(key)}"

    def get(self, key: str, kind: type = object) -> Any:
        """A field's value, or None. A value of another `kind` is refused."""
        self._read.add(key)
        value = self.fields.get(key)
        if (key in self.fields and self._findings.leaves_out(self._name_of(key))) or value is None:
            return None
        if kind is not object and type(value) is not kind:
            self.refuse(key, f"It must be {_KIND_NAMES[kind]}, and is {value!r}.")
            return None
        if key in _NAMES_IN_SQL and "${" in str(value):
            self.refuse(key, "It has ${, which Spark would replace with a setting.")
            return None
        return value

    def part(self, key: str) -> "Part":
        """The mapping under a key. It is empty if there is none."""
        return Part(self.get(key, Section) or Section(), self._name_of(key), self._findings)

    def parts(self, key: str, is_named_by_key: bool = True) -> list["Part"]:
        """The mappings in the list under a key. A repeated name gets a number, as in `nullValues_2`."""
        found = []
        seen: Counter[str] = Counter()
        for entry in self.get(key, list) or []:
            if not isinstance(entry, Section):
                self.refuse(key, f"Each entry must have keys with values, and one is {entry!r}.")
                continue
            label = next((str(as_list(entry[each])[0]) for each in _LABELS if entry.get(each)), "entry")
            seen[label] += 1
            label += f"_{seen[label]}" if seen[label] > 1 else ""
            name = f"{self._name_of(key)}.{label}" if is_named_by_key else label
            if not self._findings.leaves_out(name):
                found.append(Part(entry, name, self._findings))
        return found

    def own_settings(self) -> "Part":
        """The value of our own custom property. It is empty if there is none."""
        listed = self.fields.get("customProperties")
        entries = [each for each in listed if isinstance(each, Section)] if isinstance(listed, list) else []
        ours = [each.get("value") for each in entries if each.get("property") == VENDOR]
        if len(ours) > 1 or (ours and not isinstance(ours[0], Section)):
            self.refuse(VENDOR, "There must be one such custom property, whose value has keys with values.")
        is_usable = ours and isinstance(ours[0], Section) and not self._findings.leaves_out(self._name_of(VENDOR))
        return Part(ours[0] if is_usable and ours[0] else Section(), self._name_of(VENDOR), self._findings)

    def refuse(self, key: str | None, reason: str) -> None:
        """Refuse a field, or with None the whole part."""
        name = self._name_of(key) if key else self.name
        if not self._findings.leaves_out(name):
            self._findings.refusals.append(Refusal(name, self._line(key), reason))

    @contextlib.contextmanager
    def refusing(self, key: str | None = None) -> Iterator[None]:
        """Turn a `DefinitionError` in this block into a refusal of the field, or of the whole part, and go on."""
        try:
            yield
        except DefinitionError as error:
            self.refuse(key, str(error))

    def finish(self, descriptive: Collection[str] = (), reason: str = "") -> None:
        """Refuse each field that has not been read and is not `descriptive`."""
        known = {*self._read, *descriptive, *_ALWAYS_DESCRIPTIVE}
        for key in self.fields.repeated:
            self.refuse(key, "It is given twice.")
        for key in self.fields:
            if key in known:
                self._findings.leaves_out(self._name_of(key))
            elif self.get(key) is not None:
                suggestion = nearest(key, sorted(known))
                hint = f" {suggestion}" if suggestion.endswith("?") else ""
                self.refuse(key, (reason or "No such field is known here.") + hint)

    def _name_of(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def _line(self, key: str | None) -> int:
        places = self.fields.places
        return places[key].line if key in places else min((place.line for place in places.values()), default=1)
