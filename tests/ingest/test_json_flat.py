"""Arrow reads JSON Lines only where it gives what reading them line by line gives."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import DEEP
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import json_file, json_flat, json_pieces

USUAL = '{"id": 7, "price": 12.50, "name": "Bodø", "sold": true, "note": null}'
NUMBERS = [
    "0",
    "-0",
    "12",
    "-3",
    "1.0",
    "1e2",
    "1E+2",
    "-0.0",
    "9" * 25,
    "1e999",
    "01",
    "1.",
    "NaN",
    "Inf",
    "-Infinity",
]
TEXTS = [
    '""',
    '" "',
    '"12"',
    '"price"',
    '":5"',
    '"2026-01-01"',
    r'"\"price\": 1"',
    r'"\u00f8\n"',
    r'"\ud800"',
    r'"\udc00"',
    '"\t"',
    r'"\u0000"',
]
OTHERS = ["null", "true", "false", "[1]", '{"price": 3}']
KEYS = ["id", "price", "name", "sold", "note", "ID", "other", r"pri\u0063e", r"a\"price", ""]
# Keys that a regular expression, a search in the text or UTF-8 could trip over.
KEYS += [":", ", ", "a.b (kr)", r"\ud800"]
values = st.sampled_from(NUMBERS + TEXTS + OTHERS)
objects = st.lists(st.tuples(st.sampled_from(KEYS), values), max_size=3).map(
    lambda members: "{" + ", ".join(f'"{key}":{value}' for key, value in members) + "}"
)
odd_lines = st.sampled_from(["", " ", USUAL + USUAL, USUAL + " ", USUAL[:-1], "[1]", '{"id":\r1}', "\ufeff" + USUAL])


def read(text):
    """Each record by its number, the malformed ones, the columns that were quoted, and the lines passed over."""
    rows, malformed, quoted, skipped = {}, [], set(), 0
    for records in json_file.read(io.BytesIO(text.encode()), FileSettings("", "", "json"), ()):
        columns = [column.to_pylist() for column in records.columns]
        for position, number in enumerate(records.numbers.to_pylist()):
            cells = zip(records.headers, (column[position] for column in columns), strict=True)
            rows[number] = sorted((header, value) for header, value in cells if value is not None)
        quoted |= {header for header, kind in zip(records.headers, records.kinds, strict=False) if kind}
        malformed, skipped = [*malformed, *records.malformed], skipped + records.skipped
    return rows, malformed, quoted, skipped


@pytest.mark.parametrize("searches", [0, 5])
@pytest.mark.deep
@settings(max_examples=1500 if DEEP else 250)
@given(st.lists(st.one_of(objects, objects, odd_lines), max_size=2), st.booleans(), st.sampled_from(["\n", "\r\n"]))
def test_any_lines_are_read_alike(searches, lines, are_sampled, end):
    text = end.join([USUAL, *lines, USUAL]) + end
    expected = read(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_pieces, "_LEAST_CHARACTERS", 1)
        patch.setattr(json_flat, "_MOST_SEARCHES", searches)
        patch.setattr(json_flat, "_SAMPLE", 50 if are_sampled else 1)
        assert read(text) == expected


def test_each_fraction_gets_its_own_digits_among_nulls_and_texts_that_spell_its_key():
    lines = ['{"a.b": 1.50, "note": "a.b"}', '{"a.b": null, "note": "x"}', '{"note": "a.b"}', '{"a.b" : 2e0}']
    assert json_flat.read("\n".join(lines).encode()).columns[0].to_pylist() == ["1.50", None, None, "2e0"]


def test_a_key_that_is_spelled_like_a_separator_is_not_found_in_a_text():
    rows, *_ = read('{"a":":5", ":": 7.50}\n' * 5000)
    assert rows[1] == [(":", "7.50"), ("a", ":5")]


def test_many_columns_of_fractions_keep_their_digits():
    rows = [{f"k{key}": f"{row}.{key}0" for key in range(40) if (row + key) % 7} for row in range(3000)]
    lines = ("{" + ", ".join(f'"{key}": {digits}' for key, digits in row.items()) + "}" for row in rows)
    records = json_flat.read("\n".join(lines).encode())
    for key, column in zip(records.headers, records.columns, strict=True):
        assert column.to_pylist() == [row.get(key) for row in rows]
    assert len(records.headers) == 40
