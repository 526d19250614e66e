"""Reading JSON on Sail, whose parsers take other mistakes in a text than Spark's does."""

import re

from medallion_quality.sail.calls import CALL, Call, Correction, Differs, slot, unless
from medallion_quality.spelling import literal

# A schema is refused if it has one of these types, or is an array as a whole.
_DIFFERING_SCHEMA = re.compile(
    r"(?i)\b(int|integer|smallint|short|tinyint|byte|decimal|dec|numeric)\b|^\s*array\s*<|"
    r"[\w`:<]\s*(?<=[\s:<])(timestamp\w*|date|binary)\s*([,>]|$|not\b)"
)
_IS_MALFORMED = f"isnull(json_object_keys({slot(0)})) AND isnull(json_array_length({slot(0)}))"


def value_at(call: Call) -> Correction:
    """get_json_object(). Spark prints a number or an object anew, and Sail gives it as it was written."""
    path = call.operands[1].constant
    if not isinstance(path, str) or "*" in path:
        raise Differs("get_json_object() with a path that has * or is not a literal", "Use from_json()")
    odd_number = r"[0-9](\.[0-9]+0|[eE][+-]?[0-9]+)\z|[0-9]{8}\.|\.[0-9]{16}|\A-?0\.000|\A-0\z"
    odd = literal(rf"(?s){odd_number}|\A[\[{{].*([0-9][.eE][0-9+-]|[\[{{:,]\s|\s[\]}}:,]|\\)")
    is_string = f"""contains({slot(0)}, concat('"', {CALL}, '"'))"""
    is_json = literal(r"\A([\[{]|-?[0-9.eE+-]+\z)")
    doubt = f"rlike({CALL}, {is_json}) AND rlike({CALL}, {odd}) AND NOT {is_string}"
    value = unless(doubt, "get_json_object() of an object, or of a number such as 1.50")
    # Sail stops reading at the value, and so finds one in a text that is cut off after it.
    return Correction(whole=_in_double_quotes(call, f"CASE WHEN NOT ({_IS_MALFORMED}) THEN {value} END"))


def parsed(call: Call) -> Correction:
    """from_json()."""
    schema = call.operands[1].constant
    if not isinstance(schema, str) or _DIFFERING_SCHEMA.search(schema) or call.operands[2:]:
        raise Differs("from_json() with this schema or with options", "Use BIGINT or STRING in a literal schema")
    is_filled = literal(r"[^ \t\r\n]")  # Of a blank, Sail makes a struct of NULLs.
    return Correction(whole=_in_double_quotes(call, f"CASE WHEN rlike({slot(0)}, {is_filled}) THEN {CALL} END"))


def _in_double_quotes(call: Call, value: str) -> str:
    """Spark also reads single quotes, NaN and Infinity, where Sail sees no JSON."""
    is_lenient = literal(r"[\[{:,]\s*('|[+-]?(NaN|Inf|INF))")
    return unless(
        f"rlike({slot(0)}, {is_lenient}) AND {_IS_MALFORMED}",
        f"{call.name}() of text in single quotes, or of NaN",
        value,
    )
