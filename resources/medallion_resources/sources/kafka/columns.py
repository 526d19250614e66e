"""Making bronze's columns of text from Kafka's messages, a chunk at a time and with whole-column operations.

No bytes are lost on the way. A key or a value that is not UTF-8 text goes to a column of its own, as Base64.
"""

import base64
import datetime as dt
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import json_file
from medallion_resources.sources.formats.records import Malformed, Records, empty_as_null
from medallion_resources.sources.kafka.offsets import PartitionKey
from medallion_resources.sources.kafka.settings import Format, KafkaSettings

KEY, KEY_BASE64, TOPIC, PARTITION = "kafka_key", "kafka_key_base64", "kafka_topic", "kafka_partition"
OFFSET, TIMESTAMP, TIMESTAMP_TYPE = "kafka_offset", "kafka_timestamp", "kafka_timestamp_type"
IS_TOMBSTONE, HEADERS = "kafka_is_tombstone", "kafka_headers"
MESSAGE_COLUMNS = (KEY, KEY_BASE64, TOPIC, PARTITION, OFFSET, TIMESTAMP, TIMESTAMP_TYPE, IS_TOMBSTONE, HEADERS)
VALUE, VALUE_BASE64 = "value", "value_base64"
# The columns that a message's value becomes. Those of JSON depend on its keys.
VALUE_COLUMNS: dict[Format, list[str]] = {"json": [], "text": [VALUE], "bytes": [VALUE, VALUE_BASE64]}

HEADERS_TYPE = pa.map_(pa.string(), pa.binary())

_JSON_LINES = FileSettings("", "", "json")
_LAST_MILLISECOND = int(dt.datetime(9999, 12, 31, tzinfo=dt.UTC).timestamp()) * 1000


@dataclass(frozen=True)
class Messages:
    """A chunk of messages, as Arrow arrays of one length. The messages of a partition are in their order."""

    topics: Any
    partitions: Any
    offsets: Any
    # In milliseconds since 1970. Its type is 0 if the producer has set it, and 1 if the broker has.
    timestamps: Any
    timestamp_types: Any
    keys: Any
    # NULL for a tombstone: a message without a value, which says that its key has been deleted.
    values: Any
    # Of `HEADERS_TYPE`. None if they were not asked for.
    headers: Any = None

    def __len__(self) -> int:
        return len(self.offsets)

    def filter(self, is_kept: Any) -> "Messages":
        return Messages(**{name: column.filter(is_kept) for name, column in vars(self).items() if column is not None})

    def indices_by_partition(self) -> dict[PartitionKey, Any]:
        """For each partition that has messages here: their indices, as a NumPy array in rising order."""
        rows = pa.table({"topic": self.topics, "partition": self.partitions, "index": pa.arange(0, len(self))})
        groups = rows.group_by(["topic", "partition"], use_threads=False).aggregate([("index", "list")])
        keys = zip(groups["topic"].to_pylist(), groups["partition"].to_pylist(), strict=True)
        return {key: indices.values.to_numpy() for key, indices in zip(keys, groups["index_list"], strict=True)}

    @property
    def times(self) -> Any:
        """The timestamps as instants. NULL for a message that has none, or one that is no date."""
        is_date = pc.and_(pc.greater_equal(self.timestamps, 0), pc.less_equal(self.timestamps, _LAST_MILLISECOND))
        return pc.if_else(is_date, self.timestamps, None).cast(pa.timestamp("ms"))


def message_column_names(settings: KafkaSettings) -> list[str]:
    """The columns that each row has beside those of its value."""
    return [name for name in MESSAGE_COLUMNS if name != HEADERS or settings.headers]


def message_columns(messages: Messages) -> dict[str, Any]:
    """Return all that the messages have but their values, as text, by `message_column_names`."""
    keys, keys_base64 = _text_or_base64(messages.keys)
    columns = {
        KEY: keys,
        KEY_BASE64: keys_base64,
        TOPIC: messages.topics,
        PARTITION: messages.partitions.cast(pa.string()),
        OFFSET: messages.offsets.cast(pa.string()),
        TIMESTAMP: pc.binary_join_element_wise(messages.times.cast(pa.string()), "Z", ""),
        TIMESTAMP_TYPE: messages.timestamp_types.cast(pa.string()),
        IS_TOMBSTONE: messages.values.is_null().cast(pa.string()),
    }
    if messages.headers is not None:
        columns[HEADERS] = pa.array(
            [_headers_as_json(each) if each else None for each in messages.headers.to_pylist()], pa.string()
        )
    return columns


def read_values(values: Any, format: Format) -> Iterator[Records]:
    """Yield the records that these values of messages hold. A record's number is its index in `values`.

    Each value gives exactly one record or one malformed record. A tombstone gives a record without values.
    """
    texts, base64_texts = _text_or_base64(values)
    indices = pa.arange(0, len(values))
    if format == "bytes":
        yield Records([VALUE, VALUE_BASE64], [texts, base64_texts], indices)
        return
    is_text = base64_texts.is_null()
    if format == "text":
        yield Records([VALUE], [texts.filter(is_text)], indices.filter(is_text))
        is_malformed = pc.invert(is_text)
    else:
        lines = pc.utf8_ltrim(texts, " \t\r\n\ufeff")
        is_object = pc.starts_with(lines, "{").fill_null(False)
        yield from _read_json(lines.filter(is_object), indices.filter(is_object))
        yield Records([], [], indices.filter(values.is_null()))
        is_malformed = pc.and_not(values.is_valid(), is_object)
    malformed = [_malformed(index, values[index].as_py()) for index in indices.filter(is_malformed).to_pylist()]
    yield Records.of_rows([], malformed=malformed)


def _read_json(texts: Any, indices: Any) -> Iterator[Records]:
    """Read texts that start with `{`, as the lines of one JSON Lines file. The records get `indices` as numbers.

    If the texts do not give one record each, their two halves are read apart, until the text at fault is alone.
    """
    if not len(texts):
        return
    try:
        chunks = list(json_file.read(io.BytesIO(_as_json_lines(texts)), _JSON_LINES, ()))
        problem = None if sum(each.count for each in chunks) == len(texts) + 1 else "more than one JSON value"
    except UnreadableFile:
        problem = "too long, too many keys, or not text"
    if problem and len(texts) == 1:
        yield Records.of_rows([], malformed=[Malformed(indices[0].as_py(), texts[0].as_py(), problem)])
    elif problem:
        half = len(texts) // 2
        yield from _read_json(texts[:half], indices[:half])
        yield from _read_json(texts[half:], indices[half:])
    else:
        yield from (_by_message(records, texts, indices) for records in chunks)


def _as_json_lines(texts: Any) -> bytes:
    """Return the texts as lines, after a first line of `{}`, which tells the reader that this is no single document.

    A line break within a text becomes a tab. JSON allows both between values, and neither within a string.
    """

    def joined(lines: Any) -> bytes:
        return bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())

    data = joined(texts)
    if b"\r" in data or data.count(b"\n") >= len(texts):
        data = joined(
            pc.replace_substring(pc.replace_substring(pc.ascii_rtrim(texts, " \t\r\n"), "\n", "\t"), "\r", "\t")
        )
    return b"{}\n" + data + b"\n"


def _by_message(records: Records, texts: Any, indices: Any) -> Records:
    """Return the records of `_as_json_lines` without its first line, and numbered by their messages' `indices`."""
    lines, columns = pc.subtract(records.numbers, 2), list(map(empty_as_null, records.columns))
    if len(lines) and lines[0].as_py() < 0:
        lines, columns = lines[1:], [column[1:] for column in columns]
    malformed = [
        replace(each, number=indices[each.number - 2].as_py(), text=texts[each.number - 2].as_py())
        for each in records.malformed
    ]
    return Records(records.headers, columns, indices.take(lines), malformed)


def _malformed(index: int, value: bytes) -> Malformed:
    """The malformed record for a value that is not text, or that does not start like a JSON object."""
    try:
        text, reason = value.decode(), "not a JSON object" if value else "the value is empty"
    except UnicodeDecodeError:
        text = value.replace(b"\\", b"\\\\").decode(errors="backslashreplace")
        reason = r"not UTF-8 text. raw_text has \xNN for each byte that is not, and \\ for a backslash"
    if value.startswith(b"\0"):
        reason += ". It starts with a zero byte, as a schema registry's messages do. Load those with format='bytes'"
    return Malformed(index, text, reason)


def _text_or_base64(values: Any) -> tuple[Any, Any]:
    """Divide binary values between two columns: those that are UTF-8 as their text, and the others as Base64."""
    try:
        return values.cast(pa.string()), pa.nulls(len(values), pa.string())
    except pa.ArrowInvalid:
        texts, base64_texts = zip(*map(_one_text_or_base64, values.to_pylist()), strict=True)
        return pa.array(texts, pa.string()), pa.array(base64_texts, pa.string())


def _one_text_or_base64(value: bytes | None) -> tuple[str | None, str | None]:
    if value is None:
        return None, None
    try:
        return value.decode(), None
    except UnicodeDecodeError:
        return None, base64.b64encode(value).decode()


def _headers_as_json(headers: Sequence[tuple[str, bytes | None]]) -> str:
    """A JSON array with an object for each header: its `key`, and its `value` or `value_base64` unless it has none."""
    objects = []
    for name, value in headers:
        members = zip(("key", VALUE, VALUE_BASE64), (name, *_one_text_or_base64(value)), strict=True)
        objects.append({member: text for member, text in members if text is not None})
    return json.dumps(objects, ensure_ascii=False)
