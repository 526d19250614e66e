"""Spark SQL that reads JSON text as a struct, an array or a map, and keeps the parts that fit, as Spark's reader does.

The JSON is taken apart one level at a time, because the engines' `from_json` differ in what they keep of a value that
fits only in part. Each function gives a *reading*: a struct of the `value`, and the JSON of what was `lost` from it.
For `{"a": 1, "b": "x"}` as STRUCT<a: INT, b: INT>, the value is (1, NULL), and `{"b":"x"}` is lost.
"""

from collections.abc import Callable
from json import dumps

from pyspark.sql import types as T

from medallion_quality.conversion.nested import NUMBER_MARK, with_quoted_numbers, without_number_marks
from medallion_quality.conversion.readers import values
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.text import matches
from medallion_quality.spelling import INTERNAL, identifier, literal, type_name

CONTAINERS = (T.StructType, T.ArrayType, T.MapType)
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_BARE_VALUE = f"true|false|{_NUMBER}"
_NOT_FINITE = "NaN|[+-]?Infinity|[+-]INF"


def reading(text: str, kind: T.DataType, reader: Reader) -> str:
    """SQL: the reading of a JSON text as `kind`."""
    opens = f"startswith({text}, '{{') OR startswith({text}, '[')"
    is_number = matches(text, _NUMBER)
    with_marks = (
        f"CASE WHEN {opens} THEN {with_quoted_numbers(text)} "
        f"WHEN {is_number} THEN concat({literal(NUMBER_MARK)}, {text}) ELSE {text} END"
    )
    return _with_name(with_marks, "json", lambda marked: _reading(marked, kind, reader, 0))


def json_string(text: str) -> str:
    """SQL: the text as a JSON string, in quotes. NULL stays NULL."""
    in_object = f"to_json(named_struct('v', {text}))"
    return f"CASE WHEN {text} IS NOT NULL THEN regexp_extract({in_object}, {literal('(?s):(.*).')}, 1) END"


def as_json(text: str) -> str:
    """SQL: the text itself if it is a JSON number, boolean, object or array, or else the text as a JSON string."""
    return f"CASE WHEN {matches(text, _BARE_VALUE)} OR {_is_container(text)} THEN {text} ELSE {json_string(text)} END"


def json_object(members: list[str]) -> str:
    """SQL: a JSON object of those `members` that are not NULL, or NULL if all are. A member is text such as `"a":1`."""
    return f"nullif(concat('{{', concat_ws(',', {', '.join(members)}), '}}'), '{{}}')"


def member(key: str, json: str) -> str:
    """SQL: a member of a JSON object, or NULL if its value is NULL. `key` is the name itself, and `json` is SQL."""
    return f"concat({literal(dumps(key, ensure_ascii=False) + ':')}, {json})"


def _reading(text: str, kind: T.DataType, reader: Reader, depth: int) -> str:
    """SQL: the reading of one part of the JSON, whose numbers are marked. `depth` keeps the lambdas' names apart."""
    if isinstance(kind, T.StructType):
        return _struct(text, kind, reader, depth)
    if isinstance(kind, T.ArrayType):
        return _array(text, kind, reader, depth)
    if isinstance(kind, T.MapType):
        return _map(text, kind, reader, depth)
    if isinstance(kind, T.StringType):
        return _pair(without_number_marks(text), "CAST(NULL AS STRING)")
    value = _single_value(text, kind, reader)
    return _pair(value, f"CASE WHEN {value} IS NULL THEN {_original(text)} END")


def _single_value(text: str, kind: T.DataType, reader: Reader) -> str:
    """SQL: a value that is no container. In a JSON file, a string of digits is not a number."""
    value = values.value(f"replace({text}, {literal(NUMBER_MARK)}, '')", kind, reader)
    if reader.format != "json" or not isinstance(kind, T.IntegralType | T.DoubleType | T.FloatType):
        return value
    return f"CASE WHEN startswith({text}, {literal(NUMBER_MARK)}) OR {matches(text, _NOT_FINITE)} THEN {value} END"


def _struct(text: str, kind: T.StructType, reader: Reader, depth: int) -> str:
    """SQL: the reading of an object. A field that does not fit is NULL, and the other fields stay."""

    def read_fields(parsed: str) -> str:
        members = f"{parsed}.members"
        parts = [f"'text', {parsed}.text", f"'fits', {members} IS NOT NULL"]
        for position, field in enumerate(kind):
            of_field = _reading(f"{parsed}.known.{identifier(field.name)}", field.dataType, reader, depth + 1)
            parts.append(f"'field_{position}', {of_field}")
        if reader.rescues:
            parts.append(f"'unknown', {_unknown_members(members, kind, depth)}")
        return f"named_struct({', '.join(parts)})"

    def combine(read: str) -> str:
        fields = [f"{literal(name)}, {read}.field_{position}.value" for position, name in enumerate(kind.names)]
        lost = [member(name, f"{read}.field_{position}.lost") for position, name in enumerate(kind.names)]
        if reader.rescues:
            lost.append(f"{read}.unknown")
        return _unless_misfit(read, f"named_struct({', '.join(fields)})", json_object(lost), f"{read}.fits")

    as_texts = T.StructType([T.StructField(name, T.StringType()) for name in kind.names])
    known = f"from_json(CASE WHEN startswith({text}, '{{') THEN {text} END, {literal(type_name(as_texts))})"
    parsed = f"named_struct('text', {text}, 'members', {_members(text)}, 'known', {known})"
    return _with_name(_with_name(parsed, f"object_{depth}", read_fields), f"fields_{depth}", combine)


def _unknown_members(members: str, kind: T.StructType, depth: int) -> str:
    """SQL: the members of an object that `kind` has no field for, as JSON with commas between them, or NULL."""
    entry = f"{INTERNAL}entry_{depth}"
    is_unknown = f"{entry}.key NOT IN ({', '.join(map(literal, kind.names))})"
    spelled = f"concat({json_string(f'{entry}.key')}, ':', {_original(f'{entry}.value')})"
    unknown = f"transform(map_entries({members}), {entry} -> CASE WHEN {is_unknown} THEN {spelled} END)"
    return f"nullif(array_join({unknown}, ','), '')"


def _array(text: str, kind: T.ArrayType, reader: Reader, depth: int) -> str:
    """SQL: the reading of an array. One element that does not fit at all makes the whole array NULL."""
    item = f"{INTERNAL}item_{depth}"
    items = f"transform({_elements(text)}, {item} -> {_reading(item, kind.elementType, reader, depth + 1)})"

    def combine(read: str) -> str:
        each_lost = f"array_join(transform({read}.items, {item} -> coalesce({item}.lost, 'null')), ',')"
        lost = (
            f"CASE WHEN exists({read}.items, {item} -> {item}.lost IS NOT NULL) THEN concat('[', {each_lost}, ']') END"
        )
        return _unless_misfit(
            read, f"transform({read}.items, {item} -> {item}.value)", lost, _all_fit(f"{read}.items", item)
        )

    return _with_name(f"named_struct('text', {text}, 'items', {items})", f"array_{depth}", combine)


def _map(text: str, kind: T.MapType, reader: Reader, depth: int) -> str:
    """SQL: the reading of an object as a map. If any part of a value is lost, the whole text is given as lost."""
    item = f"{INTERNAL}item_{depth}"
    keys = f"transform(map_keys({_members(text)}), {item} -> {values.value(item, kind.keyType, reader)})"
    items = f"transform(map_values({_members(text)}), {item} -> {_reading(item, kind.valueType, reader, depth + 1)})"

    def combine(read: str) -> str:
        # A key that is NULL or repeated would fail the whole query.
        has_usable_keys = f"size(array_distinct(array_compact({read}.keys))) = size({read}.keys)"
        value = f"map_from_arrays({read}.keys, transform({read}.items, {item} -> {item}.value))"
        lost = f"CASE WHEN exists({read}.items, {item} -> {item}.lost IS NOT NULL) THEN {_original(f'{read}.text')} END"
        return _unless_misfit(read, value, lost, f"{has_usable_keys} AND {_all_fit(f'{read}.items', item)}")

    return _with_name(f"named_struct('text', {text}, 'keys', {keys}, 'items', {items})", f"map_{depth}", combine)


def _all_fit(readings: str, item: str) -> str:
    return f"NOT exists({readings}, {item} -> {item}.value IS NULL AND {item}.lost IS NOT NULL)"


def _unless_misfit(read: str, value: str, lost: str, fits: str) -> str:
    """SQL: the reading with this `value` and `lost` if the container `fits`. If not, all of its text is lost."""
    return _pair(
        f"CASE WHEN {fits} THEN {value} END", f"CASE WHEN {fits} THEN {lost} ELSE {_original(f'{read}.text')} END"
    )


def _pair(value: str, lost: str) -> str:
    return f"named_struct('value', {value}, 'lost', {lost})"


def _original(text: str) -> str:
    """SQL: a part of the JSON, whose numbers are marked, as the JSON that the file had."""
    is_bare = f"startswith({text}, {literal(NUMBER_MARK)}) OR {text} IN ('true', 'false') OR {_is_container(text)}"
    return f"CASE WHEN {is_bare} THEN {without_number_marks(text)} ELSE {json_string(text)} END"


def _is_container(text: str) -> str:
    return f"{_members(text)} IS NOT NULL OR {_elements(text)} IS NOT NULL"


def _members(text: str) -> str:
    """SQL: the texts of a JSON object's values by their keys, or NULL if the text is no object."""
    return f"from_json(CASE WHEN startswith({text}, '{{') THEN {text} END, 'MAP<STRING, STRING>')"


def _elements(text: str) -> str:
    """SQL: the texts of a JSON array's elements, or NULL if the text is no array."""
    return f"from_json(CASE WHEN startswith({text}, '[') THEN {text} END, 'ARRAY<STRING>')"


def _with_name(value: str, name: str, body: Callable[[str], str]) -> str:
    """SQL: `body` of the value. The value gets a name in a lambda, so that it is computed only once.

    With `element_at` in place of `get`, Sail's time to plan would multiply with each level of nesting.
    """
    return f"get(transform(array({value}), {INTERNAL}{name} -> {body(INTERNAL + name)}), 0)"
