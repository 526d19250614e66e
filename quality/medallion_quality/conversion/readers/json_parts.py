"""Spark SQL that reads JSON text as a struct, an array or a map, and keeps the parts that fit, as Spark's reader does.

For `{"a": 1, "b": "x"}` as STRUCT<a: INT, b: INT>, the value is (1, NULL), and `{"b":"x"}` is lost. Of an array or a
map that loses anything, the whole text counts as lost.

As in nested.py, `from_json` reads only the structure, with the numbers marked and every value as text. Lambdas are
nested as little as possible, because Sail's time to plan multiplies with each level of them.
"""

from dataclasses import dataclass

from pyspark.sql import types as T

from medallion_quality.conversion.nested import NUMBER_MARK, with_quoted_numbers, with_text_values, without_number_marks
from medallion_quality.conversion.readers import values
from medallion_quality.conversion.readers.json_text import as_json, json_object, json_string, member, members_of
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.steps import Conversion
from medallion_quality.conversion.text import matches
from medallion_quality.spelling import INTERNAL, identifier, literal, type_name

CONTAINERS = (T.StructType, T.ArrayType, T.MapType)
_NOT_FINITE = "NaN|[+-]?Infinity|[+-]INF"
# These are counted to notice what `from_json` has dropped. Each is also found in JSON that has become a string.
_MEMBER_WITH_A_VALUE, _NULL_ELEMENT = r'"\s*:\s*[^n\s]', r"[\[,]\s*null"
_ENTRY = f"{INTERNAL}entry"


@dataclass(frozen=True)
class _Part:
    """One part of the JSON, as SQL for its `text`, for what `from_json` has `parsed` of it, and for its `value`."""

    text: str
    parsed: str
    value: str


@dataclass(frozen=True)
class _Level:
    """The intermediate columns of the structs at one depth. Without them, an engine would compute each many times.

    For each struct: the texts of its `members`, what it has lost itself, and its `losses` with those of its structs.
    """

    members: dict[str, str]
    own_losses: dict[str, str]
    losses: dict[str, str]


def in_parts(text: str, kind: T.DataType, reader: Reader, prefix: str) -> Conversion:
    """The conversion of a JSON text to `kind`. The names of the intermediate columns start with `prefix`."""
    whole = _Part(f"{prefix}_marked", f"{prefix}_parsed", f"{prefix}_value")
    opening = "[" if isinstance(kind, T.ArrayType) else "{"
    steps = [
        {whole.text: f"CASE WHEN startswith({text}, '{opening}') THEN {with_quoted_numbers(text)} END"},
        {whole.parsed: f"from_json({whole.text}, {literal(type_name(with_text_values(kind)))})"},
        {whole.value: _value(whole.parsed, kind, reader, 0)},
    ]
    if isinstance(kind, T.StructType):
        levels: list[_Level] = []
        lost = _lost_of_struct(whole, kind, reader, prefix, levels, 0)
        steps += [level.members for level in levels]
        steps.append({name: sql for level in levels for name, sql in level.own_losses.items()})
        steps += [level.losses for level in reversed(levels)]
        lost = f"CASE WHEN {prefix}_members IS NULL THEN {as_json(text)} ELSE {lost} END"
    else:
        lost = f"CASE WHEN {_loses_something(whole, reader)} THEN {as_json(text)} END"
    return Conversion(whole.value, steps=steps, lost=lost)


def _value(parsed: str, kind: T.DataType, reader: Reader, depth: int) -> str:
    """SQL: a part of the parsed JSON as `kind`. `depth` keeps the names in nested lambdas apart."""
    if isinstance(kind, T.StructType):
        fields = [
            f"{literal(field.name)}, {_value(f'{parsed}.{identifier(field.name)}', field.dataType, reader, depth)}"
            for field in kind
        ]
        return f"CASE WHEN {parsed} IS NOT NULL THEN named_struct({', '.join(fields)}) END"
    if isinstance(kind, T.ArrayType):
        converted, all_fit = _elements(parsed, kind.elementType, reader, depth)
        return f"CASE WHEN {all_fit} THEN {converted} END"
    if isinstance(kind, T.MapType):
        keys = f"transform(map_keys({parsed}), {_ENTRY} -> {values.value(_ENTRY, kind.keyType, reader)})"
        converted, all_fit = _elements(f"map_values({parsed})", kind.valueType, reader, depth)
        # A key that is NULL or repeated would fail the whole query.
        has_usable_keys = f"size(array_distinct(array_compact({keys}))) = size({parsed})"
        return f"CASE WHEN {has_usable_keys} AND {all_fit} THEN map_from_arrays({keys}, {converted}) END"
    if isinstance(kind, T.StringType):
        return without_number_marks(parsed)
    mark = literal(NUMBER_MARK)
    value = values.value(f"replace({parsed}, {mark}, '')", kind, reader)
    if reader.format == "json" and isinstance(kind, T.IntegralType | T.DoubleType | T.FloatType):
        # A string of digits is not a number.
        return f"CASE WHEN startswith({parsed}, {mark}) OR {matches(parsed, _NOT_FINITE)} THEN {value} END"
    return value


def _elements(array: str, kind: T.DataType, reader: Reader, depth: int) -> tuple[str, str]:
    """SQL for the array with each element as `kind`, and for whether each element that is a single value fits."""
    item = f"{INTERNAL}item_{depth}"
    value = _value(item, kind, reader, depth + 1)
    all_fit = f"{array} IS NOT NULL"
    if not isinstance(kind, (*CONTAINERS, T.StringType)):
        all_fit = f"NOT exists({array}, {item} -> {item} IS NOT NULL AND {value} IS NULL)"
    return f"transform({array}, {item} -> {value})", all_fit


def _lost_of_struct(
    part: _Part, kind: T.StructType, reader: Reader, prefix: str, levels: list[_Level], depth: int
) -> str:
    """The column that has a JSON object with what a struct has lost, or NULL. It is added to `levels` at `depth`."""
    if len(levels) == depth:
        levels.append(_Level({}, {}, {}))
    members, own_losses, losses = f"{prefix}_members", f"{prefix}_own_losses", f"{prefix}_losses"
    levels[depth].members[members] = members_of(part.text)
    tests = [f"{_ENTRY}.key NOT IN ({', '.join(map(literal, kind.names))})"] if reader.rescues else []
    of_inner_structs = []
    for position, field in enumerate(kind):
        key, name = literal(field.name), identifier(field.name)
        inner = _Part(f"try_element_at({members}, {key})", f"{part.parsed}.{name}", f"{part.value}.{name}")
        if isinstance(field.dataType, T.StructType):
            lost = _lost_of_struct(inner, field.dataType, reader, f"{prefix}_{position}", levels, depth + 1)
            of_inner_structs.append(member(field.name, lost))
        if isinstance(field.dataType, T.ArrayType | T.MapType):
            tests.append(f"{_ENTRY}.key = {key} AND ({_loses_something(inner, reader)})")
        elif not isinstance(field.dataType, T.StringType):
            tests.append(f"{_ENTRY}.key = {key} AND {inner.value} IS NULL")

    is_lost = " OR ".join(tests) or "FALSE"
    spelled = f"concat({json_string(f'{_ENTRY}.key')}, ':', {_original(f'{_ENTRY}.value')})"
    own = f"transform(map_entries({members}), {_ENTRY} -> CASE WHEN {is_lost} THEN {spelled} END)"
    levels[depth].own_losses[own_losses] = f"array_join({own}, ',')"
    levels[depth].losses[losses] = json_object([f"nullif({own_losses}, '')", *of_inner_structs])
    return losses


def _loses_something(part: _Part, reader: Reader) -> str:
    """SQL: whether an array or a map lacks something that its text has."""

    def count(text: str, pattern: str) -> str:
        return f"regexp_count({text}, {literal(pattern)})"

    written = f"to_json({part.value})"
    # A field that the type lacks is in the text, and is not in what was parsed.
    before = part.text if reader.rescues else f"to_json({part.parsed})"
    has_fewer_members = f"{count(written, _MEMBER_WITH_A_VALUE)} < {count(before, _MEMBER_WITH_A_VALUE)}"
    has_more_nulls = f"{count(written, _NULL_ELEMENT)} > {count(part.text, _NULL_ELEMENT)}"
    return f"{part.value} IS NULL OR {has_fewer_members} OR {has_more_nulls}"


def _original(text: str) -> str:
    """SQL: a part of the JSON, whose numbers are marked, as the JSON that the file had."""
    is_string = f"{text} RLIKE {literal('^[-0-9]')}"  # A number would start with its mark.
    unmarked = f"WHEN contains({text}, {literal(NUMBER_MARK)}) THEN {without_number_marks(text)}"
    return f"CASE {unmarked} WHEN {is_string} THEN {json_string(text)} ELSE {as_json(text)} END"
