"""JSON values that lose nothing: numbers keep the digits that the file had, and objects their repeated keys."""

import json

from medallion_resources.sources.formats.records import MAX_JSON_DEPTH

TOO_DEEP = f"nested deeper than the limit of {MAX_JSON_DEPTH} levels"


class Verbatim(str):
    """Text that is JSON already, such as a number's digits. `dump` writes it without quotes."""


class Members(list[tuple[str, object]]):
    """A JSON object as a list of keys and values, so that repeated keys are kept."""


DECODER = json.JSONDecoder(parse_int=Verbatim, parse_float=Verbatim, parse_constant=Verbatim, object_pairs_hook=Members)


def dump(value: object, depth: int = 1) -> str:
    """Return the value as JSON. Raises `ValueError` if it is nested too deeply."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(TOO_DEEP)
    match value:
        case Verbatim():
            return str(value)
        case Members():
            return "{" + ", ".join(f"{dump(key)}: {dump(item, depth + 1)}" for key, item in value) + "}"
        case list():
            return "[" + ", ".join(dump(item, depth + 1) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)
