"""Parsing and merging the YAML files of bundles and data contracts, while keeping the file and line of each key.

PyYAML reads YAML 1.1, in which `NO` is false, `12:30` is 750 and `2026-01-01` is a date. To the Databricks CLI, and
in YAML 1.2, all three are text. So PyYAML only finds a file's structure here, and `scalar` says what each value means.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from medallion_assets.model.bundles.bundle import KeyPath, Place, required
from medallion_quality.errors import DefinitionError

# The file with the columns of a project's sources. It is for `medallion check` alone, and no bundle includes it.
COLUMNS_FILE = "source_columns.yaml"
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_WHOLE_NUMBER = re.compile(r"[-+]?\d+")
_IN_OTHER_BASE = re.compile(r"[-+]?0(x[0-9a-fA-F]+|o[0-7]+|b[01]+)")
_FRACTION = re.compile(r"[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d{1,2})?")


class Section(dict[str, Any]):
    """A YAML mapping. `places` has the file and line at which each of its keys was written.

    `repeated` are the keys that were written more than once. Each has its last value.
    """

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, Place] = {}
        self.repeated: list[str] = []

    def take(self, other: dict[str, Any], key: str, value: Any) -> None:
        """Set the key, and give it the place that it has in `other`."""
        self[key] = value
        if isinstance(other, Section) and key in other.places:
            self.places[key] = other.places[key]


def read_yaml(file: Path, what: str = "a bundle's YAML", usual_key: str = "resources") -> Section:
    """The file's top mapping. For error messages, `what` says what the file should be, and `usual_key` what it has."""
    try:
        root = next(iter(yaml.compose_all(file.read_bytes(), yaml.BaseLoader)), None)
        settings = _value(root, file) if root else None
    except (yaml.YAMLError, RecursionError, OSError) as error:
        raise DefinitionError(f"{file.name} is not {what}: {' '.join(str(error).split())}") from None
    if not isinstance(settings, Section | None):
        raise DefinitionError(f"{file.name} is not {what}: it has no keys such as {usual_key}.")
    return settings or Section()


def section(settings: dict[str, Any], key: str) -> dict[str, Any]:
    """The mapping under this key, or an empty one if the key is missing or has no value."""
    value = settings.get(key)
    if not isinstance(value, dict | None):
        required(value)
        place = settings.places.get(key) if isinstance(settings, Section) else None
        where = f"{place.file.name}:{place.line}: " if place else ""
        raise DefinitionError(f"{where}{key} must have keys with values under it, and is {value!r}.")
    return Section() if value is None else value


def as_list(setting: Any) -> list[Any]:
    """A setting that should be a list. A single value counts as a list of one."""
    if setting is None:
        return []
    return setting if isinstance(setting, list) else [setting]


def merged(first: Any, second: Any) -> Any:
    """Merge two settings: mappings key by key, and lists end to end. Otherwise `second` wins, unless it is None."""
    if isinstance(first, dict) and isinstance(second, dict):
        both = Section()
        for key in first | second:
            is_replaced = second.get(key) is not None and not isinstance(first.get(key), dict | list)
            written_in = second if is_replaced or key not in first else first
            both.take(written_in, key, merged(first.get(key), second.get(key)))
        return both
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    return first if second is None else second


def places_in(setting: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Place]]:
    """Yield the path and the place of every key in a setting, however deep."""
    if isinstance(setting, Section):
        yield from (((*path, key), place) for key, place in setting.places.items())
    if isinstance(setting, dict | list):
        for key, inner in setting.items() if isinstance(setting, dict) else enumerate(setting):
            yield from places_in(inner, (*path, key))


def _value(node: yaml.Node, file: Path) -> Any:
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, file)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, file) for item in node.value]
    assert isinstance(node, yaml.ScalarNode)
    is_quoted = node.style is not None
    return node.value if is_quoted else scalar(node.value)


def _mapping(node: yaml.MappingNode, file: Path) -> Section:
    """The mapping's own keys, and those that it takes from anchors, as in `<<: *defaults`."""
    mapping = Section()
    anchors_first = sorted(node.value, key=lambda pair: pair[0].value != "<<")  # So that its own keys win.
    for key, value_node in anchors_first:
        value, place = _value(value_node, file), Place(file, key.start_mark.line + 1)
        anchors = as_list(value)
        if key.value == "<<" and all(isinstance(anchor, Section) for anchor in anchors):
            for anchor in anchors:
                mapping.update(anchor)
                mapping.places.update(anchor.places)
        elif isinstance(key.value, str):
            mapping[key.value], mapping.places[key.value] = value, place
        else:
            raise yaml.YAMLError(f"line {place.line} has a key that is not text. Put quotes around a value with {{{{.")
    written = Counter(key.value for key, _ in node.value)
    mapping.repeated = [key for key, count in written.items() if count > 1 and key != "<<"]
    return mapping


def scalar(text: str) -> Any:
    """The meaning of a value that has no quotes."""
    if text.lower() in _WORDS and text in (text.lower(), text.upper(), text.capitalize()):
        return _WORDS[text.lower()]
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if _IN_OTHER_BASE.fullmatch(text):
        return int(text, 0)
    return float(text) if _FRACTION.fullmatch(text) else text
