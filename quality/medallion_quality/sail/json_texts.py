"""Corrections for reading JSON on Sail, whose parser accepts and rejects other texts than Spark's does.

In their SQL, `slot(0)` stands for the JSON text, and CALL for the call itself: see `Correction`.
"""

import re

from medallion_quality.sail.calls import CALL, Call, Correction, Differs, fail_if, slot
from medallion_quality.spelling import literal

# A schema is refused if it has one of these types, or is an array as a whole.
_DIFFERING_SCHEMA = re.compile(
    r"(?i)\b(int|integer|smallint|short|tinyint|byte|decimal|dec|numeric)\b|^\s*array\s*<|"
    r"[\w`:<]\s*(?<=[\s:<])(timestamp\w*|date|binary)\s*([,>]|$|not\b)"
)
_IS_MALFORMED = f"isnull(json_object_keys({slot(0)})) AND isnull(json_array_length({slot(0)}))"


def get_json_object(call: Call) -> Correction:
    """get_json_object(). Spark reformats a number or an object, such as 1.50 to 1.5, and Sail returns it as written.

    A value that Spark would reformat fails the query.
    """
    path = call.operands[1].constant
    if not isinstance(path, str) or "*" in path:
        raise Differs("get_json_object() with a path that has * or is not a literal", "Use from_json()")
    reprinted_number = r"[0-9](\.[0-9]+0|[eE][+-]?[0-9]+)\z|[0-9]{8}\.|\.[0-9]{16}|\A-?0\.000|\A-0\z"
    reprinted = literal(rf"(?s){reprinted_number}|\A[\[{{].*([0-9][.eE][0-9+-]|[\[{{:,]\s|\s[\]}}:,]|\\)")
    is_string = f"""contains({slot(0)}, concat('"', {CALL}, '"'))"""
    not_a_string = literal(r"\A([\[{]|-?[0-9.eE+-]+\z)")
    may_differ = f"rlike({CALL}, {not_a_string}) AND rlike({CALL}, {reprinted}) AND NOT {is_string}"
    value = fail_if(may_differ, "get_json_object() of an object, or of a number such as 1.50")
    # Sail stops reading at the value, and so finds one in a text that is cut off after it.
    return Correction(replacement=_require_strict_json(call, f"CASE WHEN NOT ({_IS_MALFORMED}) THEN {value} END"))


def from_json(call: Call) -> Correction:
    """from_json()."""
    schema = call.operands[1].constant
    if not isinstance(schema, str) or _DIFFERING_SCHEMA.search(schema) or len(call.operands) > 2:
        raise Differs("from_json() with this schema or with options", "Use BIGINT or STRING in a literal schema")
    not_blank = literal(r"[^ \t\r\n]")  # For a blank text, Sail would give a struct of NULLs, and Spark NULL.
    return Correction(
        replacement=_require_strict_json(call, f"CASE WHEN rlike({slot(0)}, {not_blank}) THEN {CALL} END")
    )


def _require_strict_json(call: Call, value: str) -> str:
    """SQL: `value`, but the query fails on JSON with single quotes, NaN or Infinity, which only Spark can read."""
    only_spark_reads = literal(r"[\[{:,]\s*('|[+-]?(NaN|Inf|INF))")
    return fail_if(
        f"rlike({slot(0)}, {only_spark_reads}) AND {_IS_MALFORMED}",
        f"{call.name}() of text in single quotes, or of NaN",
        value,
    )
