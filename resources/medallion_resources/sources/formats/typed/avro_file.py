"""Reading an Avro container file. Each value becomes text that converts back to its type without loss.

fastavro decodes the records, but logical types, such as timestamps and decimals, are decoded here. fastavro's own
decoders fail beyond the year 9999, know no nanoseconds, and keep a decimal's precision in a variable that all threads
share.
"""

import base64
import io
import itertools
import json
import uuid
from collections.abc import Collection, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import IO, Any

import fastavro
import numpy as np
from fastavro.read import LOGICAL_READERS

from medallion_resources.engines.calendars import FIRST_SAFE_DATE, FIRST_SAFE_TIME, is_legacy
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats.json_values import Members, Verbatim, dump
from medallion_resources.sources.formats.records import Records, limit_columns
from medallion_resources.sources.formats.typed.avro_types import TIME_UNITS, arrow_type, logical_type

_MAGIC = b"Obj\x01"
_BUFFER_BYTES = 4 * 2**20
_VALUES_PER_CHUNK = 200_000
# The logical type under which fastavro hands a value to `_decoded`, with its schema.
_OURS = "medallion"


def read(stream: IO[bytes], source: FileSettings, columns: Collection[str]) -> Iterator[Records]:
    if stream.read(len(_MAGIC)) != _MAGIC:
        raise UnreadableFile("it is not an Avro file. Set format=, or narrow the path with a pattern like *.avro")
    stream.seek(0)
    # fastavro reads single bytes, each of which would be a request to an object store.
    buffered = io.BufferedReader(stream, _BUFFER_BYTES)  # type: ignore[type-var]
    try:
        yield from _chunks(fastavro.block_reader(buffered))
    except UnreadableFile:
        raise
    except Exception as error:  # fastavro and its codecs raise errors of many kinds for damaged bytes.
        raise UnreadableFile(f"it cannot be read as avro: {str(error) or type(error).__name__}") from error


def _chunks(blocks: Any) -> Iterator[Records]:
    schema = json.loads(blocks.metadata["avro.schema"])
    # A file of other values than records has one column, as it has in Spark.
    has_records = isinstance(schema, dict) and schema["type"] == "record"
    kind = arrow_type(schema)
    headers, kinds = (kind.names, [member.type for member in kind]) if has_records else (["value"], [kind])
    limit_columns(len(headers))
    yield replace(Records.of_rows(headers), kinds=kinds)

    notes = {name.encode(): text.encode() for name, text in blocks.metadata.items()}
    parsed = fastavro.parse_schema(_for_our_reader(schema, is_legacy(notes)))
    values = (fastavro.schemaless_reader(block.bytes_, parsed) for block in blocks for _ in range(block.num_records))
    number = 1
    while chunk := list(itertools.islice(values, _VALUES_PER_CHUNK // max(1, len(headers)))):
        records: list[Any] = chunk if has_records else [{"value": each} for each in chunk]
        rows = [[_text(record[header]) for header in headers] for record in records]
        yield Records.of_values(headers, rows, range(number, number + len(rows)))
        number += len(rows)


def _for_our_reader(schema: Any, in_legacy_calendar: bool) -> Any:
    """A copy of the schema in which each logical type, and each 32-bit float, is marked for `_decoded`."""
    if isinstance(schema, list):
        return [_for_our_reader(branch, in_legacy_calendar) for branch in schema]
    if isinstance(schema, str):
        return {"type": "float", "logicalType": _OURS, "meaning": "float"} if schema == "float" else schema
    copy = {key: value for key, value in schema.items() if key != "logicalType"}
    if "fields" in copy:
        copy["fields"] = [
            {"name": each["name"], "type": _for_our_reader(each["type"], in_legacy_calendar)} for each in copy["fields"]
        ]
    for key in copy.keys() & {"items", "values"}:
        copy[key] = _for_our_reader(copy[key], in_legacy_calendar)
    if meaning := "float" if copy["type"] == "float" else logical_type(schema):
        copy |= {"logicalType": _OURS, "meaning": meaning, "in_legacy_calendar": in_legacy_calendar}
    return copy


def _decoded(value: Any, schema: Any, _reader_schema: object) -> object:
    """Return the date, time, decimal, UUID or float that a stored number or stored bytes stand for."""
    meaning = schema["meaning"]
    if meaning == "float":  # 0.1, and not the 0.10000000149 that it is in 64 bits.
        return float(str(np.float32(value)))
    if meaning == "decimal":
        unscaled = int.from_bytes(value, signed=True)
        return Verbatim(format(Decimal(f"{unscaled}E-{schema.get('scale', 0)}"), "f"))
    if meaning == "uuid":
        return str(uuid.UUID(bytes=value))
    unit: Any = TIME_UNITS[meaning]
    moment = np.datetime64(value, unit)
    text = str(moment).removesuffix("." + "0" * {"D": 0, "ms": 3, "us": 6, "ns": 9}[unit])
    if meaning.startswith("time-"):
        return text.partition("T")[2]
    first_safe = FIRST_SAFE_DATE if meaning == "date" else FIRST_SAFE_TIME.date()
    if schema["in_legacy_calendar"] and moment < np.datetime64(first_safe):
        raise UnreadableFile(
            "it has dates before 1582 or times before 1900 in Spark's legacy calendar, which would be read days off. "
            "Write it again with Spark 3.1 or later, with the Avro rebase mode set to CORRECTED"
        )
    return f"{text}Z" if meaning.startswith("timestamp-") else text


LOGICAL_READERS.update({f"{stored}-{_OURS}": _decoded for stored in ("int", "long", "float", "bytes", "fixed")})


def _text(value: object) -> str | None:
    ready = _as_json(value)
    return ready if ready is None or isinstance(ready, str) else dump(ready)


def _as_json(value: object) -> object:
    match value:
        case dict():
            return Members((name, _as_json(item)) for name, item in value.items())
        case list():
            return [_as_json(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
    return value
