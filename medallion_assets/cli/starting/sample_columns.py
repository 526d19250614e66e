"""The columns of the sample file that `medallion init` is given, each with a type that is drafted from its values."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from medallion_quality.conversion.text import WHITE_SPACE
from medallion_quality.profiling.drafting import FINER_THAN_MICROSECONDS, MAX_PRECISION, Draft, draft, text_because
from medallion_quality.spelling import counted, type_name
from medallion_resources.sources import column_names
from medallion_resources.sources.file_settings import TYPED_FORMATS, FileSettings
from medallion_resources.sources.files.listing import list_files
from medallion_resources.sources.files.reading import read_file
from medallion_resources.sources.formats.records import Records
from medallion_resources.sources.formats.tabular.rows import is_number

_SAMPLE_ROWS = 50_000
_NOT_FINITE = re.compile(r"(?:^|[\[ ])-?(?:nan|inf|NaN|Infinity)(?:$|[,\]}])")
# Spark has no unsigned integers, so each takes the next wider type.
_SPARK_TYPES: dict[Any, T.DataType] = {
    pa.bool_(): T.BooleanType(),
    pa.int8(): T.ByteType(),
    pa.int16(): T.ShortType(),
    pa.int32(): T.IntegerType(),
    pa.int64(): T.LongType(),
    pa.uint8(): T.ShortType(),
    pa.uint16(): T.IntegerType(),
    pa.uint32(): T.LongType(),
    pa.uint64(): T.DecimalType(20, 0),
    pa.float16(): T.FloatType(),
    pa.float32(): T.FloatType(),
    pa.float64(): T.DoubleType(),
    pa.date32(): T.DateType(),
    pa.date64(): T.DateType(),
    pa.binary(): T.BinaryType(),
    pa.large_binary(): T.BinaryType(),
    pa.binary_view(): T.BinaryType(),
}


@dataclass(frozen=True)
class SampleColumn:
    """A column under the name that bronze gives it. It is `nullable` if some row of the sample has no value in it."""

    name: str
    draft: Draft
    nullable: bool


@dataclass
class _Values:
    """How often each text occurs in a column, and the Arrow type that the file's format gives the column, if any."""

    counts: Counter[str] = field(default_factory=Counter)
    arrow_type: Any = None
    first: str | None = None


def sample_columns(source: FileSettings) -> list[SampleColumn]:
    """The columns of the first rows of a source's files. There are none if the files have no rows."""
    values, rows = _read(source)
    if not rows:
        return []
    columns = []
    for name, found in values.items():
        drafted = _typed_draft(found) if source.format in TYPED_FORMATS else _text_draft(found)
        if source.format not in ("json", "text", *TYPED_FORMATS) and _starts_with_a_word(found):
            todo = (
                "all its values but the first are numbers. "
                "If that row has units or more names, set --header and --skip-rows"
            )
            drafted = replace(drafted, todos=(*drafted.todos, todo))
        nullable = bool(drafted.options.null_values) or found.counts.total() < rows
        columns.append(SampleColumn(name, drafted, nullable))
    return columns


def has_short_rows(source: FileSettings) -> bool:
    """Whether some of the first rows of a source's files leave out their last fields."""
    return any(record.is_short for records in _first_records(source) for record in records.malformed)


def doubts_about_reading(source: FileSettings) -> list[str]:
    """What suggests that a source's files need other settings: malformed records, or JSON that is one large record."""
    malformed = 0
    doubts: list[str] = []
    for records in _first_records(source):
        malformed += len(records.malformed)
        if source.format == "json":
            doubts += records.notes
    if malformed:
        doubts.append(f"{counted(malformed, 'line')} cannot be read as a record, and will go to bronze's quarantine")
    return doubts


def _first_records(source: FileSettings) -> Iterator[Records]:
    rows = 0
    for records in (each for file in list_files(source).files for each in read_file(file, source)):
        yield records
        rows += records.count
        if rows >= _SAMPLE_ROWS:
            return


def _read(source: FileSettings) -> tuple[dict[str, _Values], int]:
    """The values of each column in the first rows of a source's files, and how many rows were read."""
    values: dict[str, _Values] = {}
    known: dict[str, str] = {}
    rows = 0
    stretches = (records for file in list_files(source).files for records in read_file(file, source, values))
    for records in stretches:
        columns, learnt = column_names.assign(known, records.headers)
        known |= learnt
        for name, column, arrow_type in zip(columns.values(), records.columns, records.kinds, strict=True):
            found = values.setdefault(name, _Values())
            texts = column[:_SAMPLE_ROWS].to_pylist()
            if not rows:
                found.first = next(iter(texts), None)
            found.counts.update(text for text in texts if text and text.strip(WHITE_SPACE))
            if arrow_type is not None:
                found.arrow_type = arrow_type
        rows += min(len(records.numbers), _SAMPLE_ROWS)
        if rows >= _SAMPLE_ROWS:
            break
    return values, rows


def _starts_with_a_word(values: _Values) -> bool:
    """Whether the column's first value is a word and all others are numbers, as when the first row has units."""
    words = [text for text in values.counts if not is_number(text)]
    return words == [values.first] and values.counts[words[0]] == 1 < len(values.counts)


def _text_draft(values: _Values) -> Draft:
    """The type that a column's texts suggest. Digits that JSON holds in quotes stay text, though dates do not."""
    drafted = draft(values.counts)
    is_quoted = str(values.arrow_type).endswith("string")
    if is_quoted and isinstance(drafted.kind, T.NumericType):
        return text_because(f"as in the file, though {type(drafted.kind).__name__} would fit")
    return drafted


def _typed_draft(values: _Values) -> Draft:
    """The type that the file states, unless that would change a value."""
    kind = _spark_type(values.arrow_type)
    spelled = type_name(kind)
    if "TIMESTAMP" in spelled and any(FINER_THAN_MICROSECONDS.search(text) for text in values.counts):
        return text_because("because TimestampType would cut its times to microseconds")
    if ("DOUBLE" in spelled or "FLOAT" in spelled) and any(_NOT_FINITE.search(text) for text in values.counts):
        return Draft(kind, todos=("rows with NaN or an infinity go to quarantine, unless null_values= names them",))
    return Draft(kind)


def _spark_type(arrow_type: Any) -> T.DataType:
    """The Spark type that holds every value of an Arrow type. A type that Spark lacks becomes text."""
    if arrow_type is None:
        return T.StringType()
    if pa.types.is_dictionary(arrow_type):
        return _spark_type(arrow_type.value_type)
    if pa.types.is_decimal(arrow_type) and arrow_type.precision <= MAX_PRECISION:
        return T.DecimalType(arrow_type.precision, arrow_type.scale)
    if pa.types.is_timestamp(arrow_type):
        return T.TimestampType()
    if pa.types.is_fixed_size_binary(arrow_type):
        return T.BinaryType()
    if pa.types.is_struct(arrow_type):
        return T.StructType([T.StructField(member.name, _spark_type(member.type)) for member in arrow_type])
    if pa.types.is_map(arrow_type):
        return T.MapType(_spark_type(arrow_type.key_type), _spark_type(arrow_type.item_type))
    if isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return T.ArrayType(_spark_type(arrow_type.value_type))
    return _SPARK_TYPES.get(arrow_type, T.StringType())
