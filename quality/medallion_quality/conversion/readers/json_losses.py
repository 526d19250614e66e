"""Spark SQL that says what a JSON text has lost in its conversion, as JSON.

A struct loses single members: `{"a": 1, "b": "x"}` as STRUCT<a: INT, b: INT> loses `{"b":"x"}`. Of an array or a map
that loses anything, the whole text counts as lost.
"""

from dataclasses import dataclass, field

from pyspark.sql import types as T

from medallion_quality.conversion.nested import NUMBER_MARK, without_number_marks
from medallion_quality.conversion.readers.json_text import as_json, json_object, json_string, member, members_of
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.steps import Step
from medallion_quality.spelling import INTERNAL, identifier, literal

# These are counted to notice what `from_json` has dropped. Each is also found in JSON that has become a string.
_MEMBER_WITH_A_VALUE, _NULL_ELEMENT = r'"\s*:\s*[^n\s]', r"[\[,]\s*null"
# A member of an object, within a lambda.
_ENTRY = f"{INTERNAL}entry"


@dataclass(frozen=True)
class Part:
    """One part of the JSON, as SQL for its `text`, for what `from_json` has `parsed` of it, and for its `value`."""

    text: str
    parsed: str
    value: str


@dataclass(frozen=True)
class _Struct:
    """A struct at some `depth` in the JSON, with the structs among its fields by their keys.

    Each struct gets three intermediate columns, whose names start with `prefix`. Without them, an engine would compute
    each many times.
    """

    part: Part
    kind: T.StructType
    prefix: str
    depth: int
    inner_structs: dict[str, "_Struct"] = field(default_factory=dict)

    @property
    def members(self) -> str:
        """The column with the text of each member, by its key."""
        return f"{self.prefix}_members"

    @property
    def own_losses(self) -> str:
        """The column with the members that this struct has lost as a whole, with commas between them."""
        return f"{self.prefix}_own_losses"

    @property
    def losses(self) -> str:
        """The column with a JSON object of its own losses and those of its inner structs, or NULL if there are none."""
        return f"{self.prefix}_losses"

    def part_at(self, key: str) -> Part:
        name = identifier(key)
        text = f"try_element_at({self.members}, {literal(key)})"
        return Part(text, f"{self.part.parsed}.{name}", f"{self.part.value}.{name}")


def lost(text: str, whole: Part, kind: T.DataType, reader: Reader, prefix: str) -> tuple[str, list[Step]]:
    """Return the SQL for what the JSON `text` has lost, which is NULL if nothing, and the steps that this SQL needs."""
    if not isinstance(kind, T.StructType):
        return f"CASE WHEN {_loses_something(whole, reader)} THEN {as_json(text)} END", []
    outermost = _Struct(whole, kind, prefix, 0)
    structs = _with_inner_structs(outermost)
    levels = [[each for each in structs if each.depth == depth] for depth in sorted({each.depth for each in structs})]
    # Texts are taken apart from the outside in, and losses are put together from the inside out.
    steps: list[Step] = [{each.members: members_of(each.part.text) for each in level} for level in levels]
    steps.append({each.own_losses: _own_losses(each, reader) for each in structs})
    steps += [{each.losses: _all_losses(each) for each in level} for level in reversed(levels)]
    return f"CASE WHEN {outermost.members} IS NULL THEN {as_json(text)} ELSE {outermost.losses} END", steps


def _with_inner_structs(struct: _Struct) -> list[_Struct]:
    """Fill in the struct's `inner_structs`, and return the struct with all those below it."""
    found = [struct]
    for position, each in enumerate(struct.kind):
        if isinstance(each.dataType, T.StructType):
            inner = _Struct(struct.part_at(each.name), each.dataType, f"{struct.prefix}_{position}", struct.depth + 1)
            struct.inner_structs[each.name] = inner
            found += _with_inner_structs(inner)
    return found


def _own_losses(struct: _Struct, reader: Reader) -> str:
    """SQL: the members whose values do not fit, and those that the type lacks if the reader rescues them."""
    key, value = f"{_ENTRY}.key", f"{_ENTRY}.value"
    tests = [f"{key} NOT IN ({', '.join(map(literal, struct.kind.names))})"] if reader.rescues else []
    for each in struct.kind:
        part = struct.part_at(each.name)
        if isinstance(each.dataType, T.ArrayType | T.MapType):
            tests.append(f"{key} = {literal(each.name)} AND ({_loses_something(part, reader)})")
        elif not isinstance(each.dataType, T.StringType):
            tests.append(f"{key} = {literal(each.name)} AND {part.value} IS NULL")
    is_lost = " OR ".join(tests) or "FALSE"
    as_member = f"concat({json_string(key)}, ':', {_original(value)})"
    members = f"transform(map_entries({struct.members}), {_ENTRY} -> CASE WHEN {is_lost} THEN {as_member} END)"
    return f"array_join({members}, ',')"


def _all_losses(struct: _Struct) -> str:
    of_inner_structs = [member(key, inner.losses) for key, inner in struct.inner_structs.items()]
    return json_object([f"nullif({struct.own_losses}, '')", *of_inner_structs])


def _loses_something(part: Part, reader: Reader) -> str:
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
