"""The Arrow type that an Avro schema stands for."""

from typing import Any

import pyarrow as pa

# For each logical type of date or time: the unit of the number that is stored.
TIME_UNITS = {
    "date": "D",
    "time-millis": "ms",
    "time-micros": "us",
    "timestamp-millis": "ms",
    "timestamp-micros": "us",
    "timestamp-nanos": "ns",
    "local-timestamp-millis": "ms",
    "local-timestamp-micros": "us",
    "local-timestamp-nanos": "ns",
}
_PRIMITIVES = {
    "null": pa.string(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
    "string": pa.string(),
    "enum": pa.string(),
}
_WIDEST_DECIMAL = 38


def logical_type(schema: dict[str, Any]) -> str | None:
    """The logical type that gives a schema's values another meaning. Avro says to ignore one that does not fit."""
    name, stored = schema.get("logicalType"), schema["type"]
    if name in TIME_UNITS and stored == ("int" if name in ("date", "time-millis") else "long"):
        return str(name)
    if name == "decimal" and stored in ("bytes", "fixed") and "precision" in schema:
        return "decimal"
    return "uuid" if name == "uuid" and stored == "fixed" and schema["size"] == 16 else None


def arrow_type(schema: Any, named: dict[str, Any] | None = None) -> Any:
    """Return the Arrow type of an Avro schema. A union of unlike types is text, and so is a recursive record.

    `named` has the types that the schema has defined so far, by their names without a namespace.
    """
    named = {} if named is None else named
    if isinstance(schema, str):
        return _PRIMITIVES.get(schema, named.get(schema.rpartition(".")[2], pa.string()))
    if isinstance(schema, list):
        return _of_union({arrow_type(branch, named) for branch in schema if branch != "null"})
    if meaning := logical_type(schema):
        kind = _of_logical_type(meaning, schema)
    elif schema["type"] == "record":
        kind = pa.struct([(each["name"], arrow_type(each["type"], named)) for each in schema["fields"]])
    elif schema["type"] == "array":
        kind = pa.list_(arrow_type(schema["items"], named))
    elif schema["type"] == "map":
        kind = pa.map_(pa.string(), arrow_type(schema["values"], named))
    else:
        kind = arrow_type(schema["type"], named)
    if "name" in schema:
        name = schema["name"].rpartition(".")[2]
        # Two namespaces may each have a type of this name.
        named[name] = kind if named.get(name, kind) == kind else pa.string()
    return kind


def _of_union(kinds: set[Any]) -> Any:
    if kinds == {pa.int32(), pa.int64()}:
        return pa.int64()
    if kinds == {pa.float32(), pa.float64()}:
        return pa.float64()
    return kinds.pop() if len(kinds) == 1 else pa.string()


def _of_logical_type(name: str, schema: dict[str, Any]) -> Any:
    if name == "decimal" and schema["precision"] <= _WIDEST_DECIMAL:
        return pa.decimal128(schema["precision"], schema.get("scale", 0))
    if name == "date":
        return pa.date32()
    if "timestamp" in name:
        return pa.timestamp(TIME_UNITS[name], None if name.startswith("local") else "UTC")
    return pa.string()
