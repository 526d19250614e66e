"""What a property demands of its values: its type, its `logicalTypeOptions`, its `enum`, and those of its members."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pyspark.sql import types as T

from medallion_assets.frontends.odcs.column_types import NUMBER_FORMATS, UNSIGNED_FORMATS, length_limit, spark_type
from medallion_assets.frontends.odcs.parts import Part
from medallion_assets.frontends.odcs.values import read_value
from medallion_quality.conversion.options import Options
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.value_checks import ValueCheck
from medallion_quality.spelling import INTERNAL, identifier, literal, type_name

# For each of the standard's bounds: our check, and the name of that check's argument.
BOUNDS = {
    "minimum": ("greater_than_or_equal_to", "min_value"),
    "exclusiveMinimum": ("greater_than", "min_value"),
    "maximum": ("less_than_or_equal_to", "max_value"),
    "exclusiveMaximum": ("less_than", "max_value"),
}
DESCRIPTIVE_OF_PROPERTY = """
    name businessName deprecated synonyms semanticType examples criticalDataElement encryptedName partitioned
    partitionKeyPosition primaryKeyPosition transformSourceObjects transformLogic transformDescription
""".split()
# The classifications that are known not to ask for secrecy. Any other marks its column as sensitive.
_OPEN_CLASSIFICATIONS = ("public", "open", "internal", "unclassified", "none")
_OCTET = r"(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_TEXT_FORMATS = {
    "uuid": r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    "email": r"^[^@\s]+@[^@\s]+$",
    "uri": r"^[A-Za-z][A-Za-z0-9+.-]*:\S*$",
    "ipv4": rf"^{_OCTET}(\.{_OCTET}){{3}}$",
}
_TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)


@dataclass(frozen=True)
class Limit:
    """A SQL condition for a value that is not NULL. `name` ends the name of its rule, and `where` is its line."""

    name: str
    text: str
    condition: str
    where: str
    check: ValueCheck | None = None


@dataclass(frozen=True)
class Shape:
    """A property's type and limits, how its text is read, and whether it or any of its members is sensitive."""

    kind: T.DataType | None
    limits: list[Limit]
    formats: tuple[str, ...]
    timezone: str | None
    is_sensitive: bool


def read_shape(prop: Part, value: str, depth: int = 0, is_untyped: bool = False) -> Shape:
    """Read a property, or a member of one at some `depth`. `value` is the SQL for its value.

    A column that `is_untyped` keeps the type that it arrives with.
    """
    options, physical = prop.part("logicalTypeOptions"), prop.get("physicalType", str)
    logical, kind = prop.get("logicalType", str), None
    nested, members = _read_members(prop, value, depth)
    with prop.refusing("logicalType"):
        kind = spark_type(logical, physical)
        if nested and logical not in (None, "array", "object", "map"):
            raise DefinitionError(f"A property with members cannot be of the type {logical}.")
        kind = nested or kind
        if logical and kind is None:
            raise DefinitionError(f"The {logical} does not say what is in it. Give it properties, items or a map.")
    kind = None if is_untyped else kind
    limits = [limit for member in members for limit in member.limits]
    formats: tuple[str, ...] = ()
    if (format := options.get("format", str)) and isinstance(kind, _TIMES):
        with options.refusing("format"):
            if depth and format != "yyyy-MM-dd":
                raise DefinitionError("Inside an array, a map or an object, a time must be in ISO 8601.")
            formats = Options(formats=(format,)).formats
    elif format:
        with options.refusing("format"):
            kind, checks = _read_format(format, kind)
            limits += [_limit(check, f"format {format}", value, options.where("format")) for check in checks]
    timezone = None
    if isinstance(kind, T.TimestampType | T.TimestampNTZType):
        with options.refusing("defaultTimezone"):
            given = options.get("defaultTimezone", str)
            if given and depth:
                raise DefinitionError("Inside an array, a map or an object, a time is in the pipeline's zone.")
            timezone = Options(timezone=given).timezone
        has_zone = options.get("timezone", bool)
        if timezone or has_zone is not None:
            kind = T.TimestampType() if timezone or has_zone else T.TimestampNTZType()
    if isinstance(kind, T.StringType) and (most := length_limit(physical)):
        limits.append(_limit(_length(None, most), physical, value, prop.where("physicalType")))
    limits += _read_options(options, kind, timezone, value)
    options.finish(reason=f"It cannot be enforced on {type_name(kind) if kind else 'a column without a type'}.")
    with prop.refusing("enum"):
        if entries := prop.get("enum", list):
            listed = [entry.get("value") if isinstance(entry, dict) else entry for entry in entries]
            limits.append(_limit(one_of(listed, kind, timezone), f"one of {listed}", value, prop.where("enum")))
    classification = (prop.get("classification", str) or "none").lower()
    is_sensitive = classification not in _OPEN_CLASSIFICATIONS or format == "password"
    return Shape(kind, limits, formats, timezone, is_sensitive or any(member.is_sensitive for member in members))


def one_of(listed: list[object], kind: T.DataType | None, zone: str | None) -> ValueCheck:
    return ValueCheck("isin", {"allowed_values": [read_value(each, kind, zone) for each in listed if each is not None]})


def matching(pattern: str, kind: T.DataType | None) -> ValueCheck:
    """The check that a regular expression is found in the value. As in JSON Schema, it need not match all of it."""
    if not isinstance(kind, T.StringType):
        raise DefinitionError("A pattern needs a column of text.")
    try:  # Python lacks Unicode's classes, and names groups in its own way.
        re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", re.sub(r"\\[pP]\{\w+\}|\\z", "x", pattern)))
    except re.error as error:
        raise DefinitionError(f"{pattern!r} is not a regular expression: {error}.") from None
    return ValueCheck("str_contains", {"pattern": pattern})


def _limit(check: ValueCheck, text: str, value: str, where: str) -> Limit:
    return Limit(check.name, text, check.condition(value), where, check)


def _length(least: int | None, most: int | None) -> ValueCheck:
    return ValueCheck("str_length", {"min_value": least, "max_value": most, "exact_value": None})


def _read_format(format: str, kind: T.DataType | None) -> tuple[T.DataType | None, list[ValueCheck]]:
    """The type and the checks that follow from the `format` of a number or a text."""
    if isinstance(kind, T.NumericType) and format in NUMBER_FORMATS:
        return NUMBER_FORMATS[format], []
    if isinstance(kind, T.NumericType) and format in UNSIGNED_FORMATS:
        ends = {"min_value": 0, "max_value": 2 ** int(format[1:]) - 1, "include_min": True, "include_max": True}
        return UNSIGNED_FORMATS[format], [ValueCheck("in_range", ends)]
    if isinstance(kind, T.StringType) and format in _TEXT_FORMATS:
        return kind, [matching(_TEXT_FORMATS[format], kind)]
    if isinstance(kind, T.StringType | T.BinaryType) and format in ("byte", "password"):
        return T.BinaryType() if format == "byte" else kind, []
    raise DefinitionError(f"The format {format!r} cannot be checked on this type.")


def _read_options(options: Part, kind: T.DataType | None, zone: str | None, value: str) -> Iterator[Limit]:
    """The limits among the options that apply to the type. The others stay unread, and so are refused."""
    if isinstance(kind, (T.NumericType, *_TIMES)):
        yield from _read_bounds(options, kind, zone, value)
    if isinstance(kind, T.IntegralType | T.DecimalType) and (step := options.get("multipleOf")) is not None:
        with options.refusing("multipleOf"):
            if not (divisor := read_value(step, kind, zone)):
                raise DefinitionError("It must not be zero.")
            condition = f"{value} % {literal(divisor)} = 0"
            yield Limit("multiple_of", f"multipleOf {step}", condition, options.where("multipleOf"))
    if isinstance(kind, T.StringType):
        least, most = options.get("minLength", int), options.get("maxLength", int)
        if least is not None or most is not None:
            text = f"length from {least or 0}" + ("" if most is None else f" to {most}")
            yield _limit(_length(least, most), text, value, options.where("maxLength" if most else "minLength"))
        with options.refusing("pattern"):
            if pattern := options.get("pattern", str):
                yield _limit(matching(pattern, kind), f"pattern {pattern}", value, options.where("pattern"))
    if isinstance(kind, T.ArrayType | T.MapType):
        counted = "Items" if isinstance(kind, T.ArrayType) else "Properties"
        for end, sign in (("min", ">="), ("max", "<=")):
            if (size := options.get(end + counted, int)) is not None:
                condition = f"size({value}) {sign} {literal(size)}"
                yield Limit(f"{end}_size", f"{end}{counted} {size}", condition, options.where(end + counted))
    if isinstance(kind, T.ArrayType) and options.get("uniqueItems", bool):
        condition = f"size(array_distinct({value})) = size({value})"
        yield Limit("unique_items", "uniqueItems", condition, options.where("uniqueItems"))
    if isinstance(kind, T.StructType):
        for name in options.get("required", list) or []:
            if name in kind.names:
                condition = f"{value}.{identifier(name)} IS NOT NULL"
                yield Limit(f"{name}_not_null", f"{name} is required", condition, options.where("required"))
            else:
                options.refuse("required", f"The object has no property {name!r}.")


def _read_bounds(options: Part, kind: T.DataType, zone: str | None, value: str) -> Iterator[Limit]:
    given = {key: options.get(key) for key in BOUNDS}
    for inclusive, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(given[exclusive], bool):  # In version 3.0, it only says whether the other bound is exclusive.
            given[inclusive], given[exclusive] = (
                (None, given[inclusive]) if given[exclusive] else (given[inclusive], None)
            )
    for key, (name, argument) in BOUNDS.items():
        if given[key] is not None:
            with options.refusing(key):
                check = ValueCheck(name, {argument: read_value(given[key], kind, zone)})
                yield _limit(check, f"{key} {given[key]}", value, options.where(key))


def _read_members(prop: Part, value: str, depth: int) -> tuple[T.DataType | None, list[Shape]]:
    """The type of an object, array or map that lists its members, and those members, with limits on the whole value."""
    item = f"{INTERNAL}item_{depth}"
    if listed := prop.parts("properties"):
        fields: dict[str, Shape] = {}
        for each in listed:
            name = each.get("name", str)
            if name and name.lower() not in map(str.lower, fields):
                fields[name] = _read_member(each, name, f"{value}.{identifier(name)}", depth)
            else:
                each.refuse(None, "It needs a name of its own.")
        kind = T.StructType([T.StructField(name, shape.kind or T.StringType()) for name, shape in fields.items()])
        return kind, list(fields.values())
    if (items := prop.part("items")).fields:
        element = _for_all(_read_member(items, "items", item, depth), value, item)
        return T.ArrayType(element.kind or T.StringType()), [element]
    if (entries := prop.part("map")).fields:
        keys = _for_all(_read_member(entries.part("key"), "keys", item, depth), f"map_keys({value})", item)
        values = _for_all(_read_member(entries.part("value"), "values", item, depth), f"map_values({value})", item)
        entries.finish()
        return T.MapType(keys.kind or T.StringType(), values.kind or T.StringType()), [keys, values]
    return None, []


def _read_member(member: Part, name: str, value: str, depth: int) -> Shape:
    """A member of an object, array or map. Its limits hold for NULL too, unless it is required."""
    shape = read_shape(member, value, depth + 1)
    limits = [
        Limit(f"{name}_{each.name}", f"{name}: {each.text}", f"{value} IS NULL OR ({each.condition})", each.where)
        for each in shape.limits
    ]
    if member.get("required", bool):
        limits.append(
            Limit(f"{name}_not_null", f"{name} is required", f"{value} IS NOT NULL", member.where("required"))
        )
    for key in ("unique", "primaryKey", "quality", "relationships"):
        if member.get(key):
            member.refuse(key, "It can be enforced only on a whole column, and this is a member of one.")
    if member.get("physicalName", str) not in (None, name):
        member.refuse("physicalName", "A member is read only under its name.")
    member.own_settings().finish(reason="It can be set only on a whole column, and this is a member of one.")
    member.finish(DESCRIPTIVE_OF_PROPERTY)
    return replace(shape, limits=limits)


def _for_all(shape: Shape, array: str, item: str) -> Shape:
    """The shape of the items of an array, with each limit asked of every item."""
    limits = [replace(each, condition=f"forall({array}, {item} -> {each.condition})") for each in shape.limits]
    return replace(shape, limits=limits)
