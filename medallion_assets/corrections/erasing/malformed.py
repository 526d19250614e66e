"""Finding the malformed records that an erasure is about.

A malformed record has no columns, only its `raw_text`. So a condition such as `town = 'Moss'` cannot be tested on it.
If the record may be one that the user means, the erasure is refused until the condition has a test of `raw_text` too.
"""

import json
import re
from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from medallion_assets.catalog.layout.quarantine_columns import RELEASED_AT
from medallion_assets.corrections import selecting
from medallion_assets.model.errors import Refused
from medallion_assets.update.inputs.decided_rows import as_frame
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import INTERNAL
from medallion_resources.delta.protocol.row_ids import BATCH, position
from medallion_resources.delta.update import Update
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.frames import union
from medallion_resources.sources.column_names import LAYOUT, PROVENANCE, RAW_TEXT, ROW_NUMBER
from medallion_resources.sources.kafka.columns import MESSAGE_COLUMNS

# The most rows that one erasure may match. Their ids stay in the state of every table downstream.
MOST_ROWS = 100_000
# A run of JSON's escapes, such as `\u00e5` or `\"`. An emoji takes two, which have to be decoded together.
_JSON_ESCAPES = re.compile(r"""(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+""")
# What may stand for an ASCII letter or digit: its escape, or one of four other letters that equal it but for case.
_LETTERS_IN_DISGUISE = r"\\u(00[3-7]|013[01]|017f|212a)|[" + "\u0130\u0131\u017f\u212a]"
ADVICE_ON_MALFORMED = (
    f"To erase the malformed records that have a value, such as a name, add OR contains({RAW_TEXT}, 'THE VALUE') to "
    f"--where. To keep all malformed records, add AND {RAW_TEXT} IS NULL."
)
_UNESCAPED = f"{INTERNAL}unescaped"


def matching_records(
    update: Update, engine: Engine, records: DataFrame, columns: Sequence[str], where: str, resolver: Resolver
) -> set[int]:
    """Return the positions of the `records` in bronze's quarantine that match `where`. `columns` are bronze's own.

    A record matches if its text does, either as the file had it or without the file's escapes.
    """
    if not re.search(rf"\b{RAW_TEXT}\b", where, re.IGNORECASE):
        held = records.filter(F.col(RELEASED_AT).isNull())
        named = [_known_value(name) for name in MESSAGE_COLUMNS if name in columns and name in where.lower()]
        _require_none_may_match(held.withColumn(RAW_TEXT, F.concat_ws(" ", RAW_TEXT, *named)), where)
        return set()
    place = {name: F.col(name) for name in (BATCH, ROW_NUMBER)}
    known = [_known_value(name).alias(name) for name in columns if name not in (*PROVENANCE, RAW_TEXT)]
    frame = _in_both_spellings(update, engine, records).select(*known, *PROVENANCE, RAW_TEXT, *place)
    matches = selecting.collect(frame.filter(selecting.condition(frame, where, resolver)), place, MOST_ROWS)
    return {position(row[BATCH], row[ROW_NUMBER]) for row in matches}


def _known_value(column: str) -> Column:
    """A malformed record's value in a column of bronze. Only a Kafka message has any: its key, offset and the like."""
    if column not in MESSAGE_COLUMNS:
        return F.lit(None).cast("string")
    return F.get_json_object(F.col(LAYOUT), f"$.{column}")


def _require_none_may_match(records: DataFrame, where: str) -> None:
    """Raise `Refused` unless it is plain that no record would meet the condition if it had columns."""
    from medallion_assets.analysis.sql.conditions import values_looked_for  # Most commands do without sqlglot.

    values = values_looked_for(where)
    if values is None:
        count = records.count()
        problem = f"the condition cannot be tested on its malformed records ({count:,}), which have no columns"
    else:
        count = _count_with_any(records, values)
        problem = f"a value of the condition is also in malformed records ({count:,}), which have no columns to test"
    if count:
        raise Refused(f"is left as it was: {problem}. {ADVICE_ON_MALFORMED}")


def _count_with_any(records: DataFrame, values: Sequence[str]) -> int:
    """How many records have one of the values as a word of their text, in any case."""
    if not values:
        return 0
    words = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, values))})(?!\w)", re.IGNORECASE)
    candidates = records.filter(_may_have_any(values))
    return sum(any(map(words.search, [text, *_unescaped(text)])) for text in _texts(candidates))


def _may_have_any(values: Sequence[str]) -> Column:
    """A test for the engine that passes every record with one of the values, so that few others reach the driver.

    It looks for the longest run of ASCII letters and digits in each value, which no file has a reason to escape.
    """
    runs = {max(re.findall("[A-Za-z0-9]+", value), key=len, default="") for value in values}
    return F.col(RAW_TEXT).rlike("(?i)" + "|".join([*sorted(runs), _LETTERS_IN_DISGUISE]))


def _in_both_spellings(update: Update, engine: Engine, records: DataFrame) -> DataFrame:
    """The malformed records, plus decoded copies of each record whose text has escapes.

    For example, a record with `""Bo""` in its text is returned twice: as it is, and with `"Bo"`.
    """
    texts = sorted(set(_texts(records.filter(F.col(RAW_TEXT).contains("\\") | F.col(RAW_TEXT).contains('""')))))
    if not texts:
        return records
    pairs = [{RAW_TEXT: text, _UNESCAPED: decoded} for text in texts for decoded in _unescaped(text)]
    spellings = as_frame(update, engine, pa.Table.from_pylist(pairs))
    copies = records.join(spellings, RAW_TEXT).withColumn(RAW_TEXT, F.col(_UNESCAPED)).drop(_UNESCAPED)
    return union([records, copies])


def _texts(records: DataFrame) -> list[str]:
    return [text for text in records.select(RAW_TEXT).toArrow()[RAW_TEXT].to_pylist() if text]


def _unescaped(text: str) -> set[str]:
    """The text with JSON's escapes decoded, CSV's doubled quotes, or both. Half of an emoji becomes a question mark."""
    decoded = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text).encode(errors="replace").decode()
    return {decoded, decoded.replace('""', '"'), text.replace('""', '"')}
