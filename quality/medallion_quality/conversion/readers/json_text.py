"""Spark SQL that writes JSON from texts, and takes a JSON text apart."""

from json import dumps

from medallion_quality.conversion.text import matches
from medallion_quality.spelling import literal

_BARE_VALUE = r"true|false|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"


def json_string(text: str) -> str:
    """SQL: the text as a JSON string, in quotes. NULL stays NULL."""
    in_object = f"to_json(named_struct('v', {text}))"
    return f"CASE WHEN {text} IS NOT NULL THEN regexp_extract({in_object}, {literal('(?s):(.*).')}, 1) END"


def as_json(text: str) -> str:
    """SQL: the text itself if it is a JSON number, boolean, object or array, or else the text as a JSON string."""
    elements = f"from_json(CASE WHEN startswith({text}, '[') THEN {text} END, 'ARRAY<STRING>')"
    is_json = f"{matches(text, _BARE_VALUE)} OR {members_of(text)} IS NOT NULL OR {elements} IS NOT NULL"
    return f"CASE WHEN {is_json} THEN {text} ELSE {json_string(text)} END"


def json_object(members: list[str]) -> str:
    """SQL: a JSON object of those `members` that are not NULL, or NULL if all are. A member is text such as `"a":1`."""
    return f"nullif(concat('{{', concat_ws(',', {', '.join(members)}), '}}'), '{{}}')"


def member(key: str, json: str) -> str:
    """SQL: a member of a JSON object, or NULL if its value is NULL. `key` is the name itself, and `json` is SQL."""
    return f"concat({literal(dumps(key, ensure_ascii=False) + ':')}, {json})"


def members_of(text: str) -> str:
    """SQL: the texts of a JSON object's values by their keys, or NULL if the text is no object."""
    return f"from_json(CASE WHEN startswith({text}, '{{') THEN {text} END, 'MAP<STRING, STRING>')"
