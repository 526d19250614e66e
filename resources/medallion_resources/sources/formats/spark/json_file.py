"""Reading a JSON file as Spark does.

Each line has one value, or with `multiLine` the whole file has. An object is a record, and so is each item of an array
of objects. Spark drops whatever follows that value in silence, and here it goes to quarantine.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_resources.errors import LineTooLong
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import json_pieces, text
from medallion_resources.sources.formats.json_chunks import Chunk
from medallion_resources.sources.formats.json_document import Document, Found, ReadItems
from medallion_resources.sources.formats.json_values import DECODER, TOO_DEEP, Members
from medallion_resources.sources.formats.records import Records, record_too_long
from medallion_resources.sources.spark_rules import RECORD_TEXT, SparkRules

_MULTI_LINE_ADVICE = "; if a record spans lines, set multiLine to true"
_NOT_AN_OBJECT = "not a JSON object, or an array of objects"
_SINGLE_QUOTES = re.compile(r"[{\[,:]\s*'")


@dataclass(frozen=True)
class _Record:
    """A record's text, with its `members`, or else with the `problem` that it has.

    `is_corrupt` says that Spark cannot read the record either, so the read's `mode` decides what becomes of it. Any
    other record with a problem goes to quarantine.
    """

    text: str
    members: Members | None = None
    problem: str = ""
    is_corrupt: bool = False


def read(stream: IO[bytes], source: FileSettings, rules: SparkRules, schema: Sequence[str]) -> Iterator[Records]:
    blocks = text.blocks(stream, source)
    chunk, flaws, number, skipped = Chunk(), {}, 0, 0
    try:
        for found in _of_document(blocks, rules) if rules.multi_line else _of_lines(blocks, rules):
            if isinstance(found, Records):
                yield from [*chunk.records(), replace(found, numbers=pc.add(found.numbers, number))]
                chunk, number = Chunk(), number + found.count
                continue
            number += 1
            if found is None:
                skipped += 1
            elif found.members is not None:
                members = dict(found.members)  # Of equal keys, the last counts.
                if rules.keeps_text:
                    members[RECORD_TEXT] = found.text
                chunk.add(number, found.text, Members(members.items()))
            elif found.is_corrupt and rules.keeps_malformed:
                only_its_text = [(rules.corrupt_column, found.text)] if rules.corrupt_column else []
                chunk.add(number, found.text, Members(only_its_text))
                flaws[number] = found.problem
            else:
                chunk.reject(number, found.text, found.problem)
            if chunk.full:
                yield from [*chunk.records(), replace(Records.of_rows([]), flaws=flaws)]
                chunk, flaws = Chunk(), {}
    except LineTooLong:
        raise record_too_long(number + 1) from None
    yield from [*chunk.records(), replace(Records.of_rows([], skipped=skipped), flaws=flaws)]


def _of_document(blocks: Iterator[str], rules: SparkRules) -> Iterator[_Record | Records]:
    """Yield each record. Items that the fast path could read are yielded together."""
    for position, found_in_value in enumerate(Document(blocks).values()):
        for found in found_in_value:
            if position == 0 and isinstance(found, ReadItems) and _can_take(found.records, rules):
                yield _with_texts(found.records, found.texts) if rules.keeps_text else found.records
                continue
            for raw, value in _one_by_one(found):
                if position:
                    yield _Record(raw, problem="with multiLine, only the first JSON value of a file is read")
                elif isinstance(value, Members):
                    yield _Record(raw, value)
                else:
                    yield _Record(raw, problem=_NOT_AN_OBJECT)


def _one_by_one(found: Found) -> list[tuple[str, object]]:
    """Return the text and the value of each record that a `Document` has yielded."""
    if not isinstance(found, ReadItems):
        return [found]
    return [(raw, DECODER.decode(raw)) for raw in (str(text, "utf-8") for text in found.texts)]


def _of_lines(blocks: Iterator[str], rules: SparkRules) -> Iterator[_Record | Records | None]:
    """Yield each record, and None for a line that has none. Lines that a fast path could read are yielded together."""
    for piece, records in json_pieces.read_ahead(blocks):
        if records and _can_take(records, rules):
            yield _with_texts(records, piece.splitlines()) if rules.keeps_text else records
            continue
        for line in text.lines(piece.decode()):
            if on_line := _of_line(line.rstrip("\r\n")):
                yield from on_line
            else:
                yield None


def _can_take(records: Records, rules: SparkRules) -> bool:
    """Whether records from a fast path will do. They will not if a key would share the column of the records' texts."""
    return not (rules.keeps_text and RECORD_TEXT in map(clean_name, records.headers))


def _with_texts(records: Records, texts: Sequence[Any]) -> Records:
    """Return the records with a column of their own texts. As in a `Chunk`, it follows the first record's keys."""
    column = pc.ascii_trim(pa.array(list(map(bytes, texts)), pa.string()), " \t")
    at = len(DECODER.decode(column[0].as_py()))
    return replace(
        records,
        headers=[*records.headers[:at], RECORD_TEXT, *records.headers[at:]],
        columns=[*records.columns[:at], column, *records.columns[at:]],
        kinds=[*records.kinds[:at], pa.string(), *records.kinds[at:]],
    )


def _of_line(line: str) -> list[_Record]:
    start = len(line) - len(line.lstrip(" \t"))
    if start == len(line):
        return []
    try:
        value, end = DECODER.raw_decode(line, start)
    except RecursionError:
        return [_Record(line, problem=TOO_DEEP)]
    except json.JSONDecodeError as error:
        if line[error.pos : error.pos + 1] == "'" and _SINGLE_QUOTES.search(line):
            return [_Record(line, problem="JSON with single quotes cannot be read here")]
        problem = f"invalid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
        if error.pos == len(line):
            problem += _MULTI_LINE_ADVICE
        return [_Record(line, problem=problem, is_corrupt=True)]
    if isinstance(value, Members):
        records = [_Record(line[start:end], value)]
    elif isinstance(value, list) and all(isinstance(item, Members) for item in value):
        records = [
            _Record(raw, item)
            for found in Document(iter([line[start:end]])).records(None)
            for raw, item in _one_by_one(found)
            if isinstance(item, Members)
        ]
    else:
        return [_Record(line, problem=_NOT_AN_OBJECT, is_corrupt=True)]
    if line[end:].strip(" \t,"):
        records.append(_Record(line[end:].strip(), problem="only the first JSON value of a line is read"))
    return records
