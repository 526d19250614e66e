"""The fast path for nested JSON gives exactly what the careful reader gives, for lines and arrays drawn at random."""

import io
import json
import random

import pytest

from harness import DEEP
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.column_names import unique_headers
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import list_files
from medallion_resources.sources.files.reading import read_start
from medallion_resources.sources.formats import json_document, json_file, json_nested, json_pieces
from medallion_resources.sources.formats.spark import json_file as spark_json
from medallion_resources.sources.spark_rules import RECORD_TEXT, SparkRules

NUMBERS = ["0", "-0", "12", "1.50", "1e2", "1E+2", "-0.0", "9" * 25, "1e999"]
STRING_PARTS = ["a", " ", "ø", "中", "😀", "\x7f", "\u2028", "null", ":", ",", "[", "]", "{", "}", "/", "u00f8", "},{"]
STRING_PARTS += [rf"\{mark}" for mark in '"\\/bfnrt']
STRING_PARTS += [rf"\u{code}" for code in ("00f8", "00F8", "0000", "001F", "000a", "0022", "005c", "007f", "2028")]
STRING_PARTS += [r"\ud83d\ude00", r"\",\"", r"\"\n\""]
KEYS = ["id", "user", "items", "a.b (kr)", "pris på", r"pris p\u00e5", r"a\/b", "$", "rare"]
# Keys that share a column with another, have no name, or need an escape.
ODD_KEYS = ["ID", " id", "", " ", r"a\"b", r"a\nb", r"\ud800", RECORD_TEXT]
ODD_VALUES = ["NaN", "-Infinity", r'"\ud800"', r'["\udc00"]', r'"\ud800\u0041"']
ODD_VALUES += ["[" * depth + inner + "]" * depth for depth in (98, 99, 100) for inner in ("", "1", "{}")]
INVALID_VALUES = ["01", "1.", "+1", ".5", "1e", "tru", "[1,]", '{"a"}', '"\t"', r'"\x"', r'"\u12"', "'a'", "\f1", ""]
INVALID_VALUES += ["[" * 3000 + "]" * 3000]
OTHER_RECORDS = ["{}", "[]", "7", "null", '"text"', '[{"id": 1}, {"id": 2}]']
ODD_LINES = ["", " ", "\f", '{"id": 1}{"id": 2}', '{"id": 1},', '{"id": [{}', "{}]}", '{"id":\r1}', '\ufeff{"id": 1}']

READS = {
    "files": None,
    "spark": SparkRules(),
    "spark_with_texts": SparkRules(corrupt_column="_corrupt_record", keeps_text=True),
    "spark_dropping": SparkRules(keeps_malformed=False),
}
EVENT = '{"id":7,"user":{"name":"Bod\\u00f8","tags":[]},"items":[{"id":1,"price":12.50},{"id":2,"price":1e2}]}'


class Draw:
    """Draws JSON text. `oddness` is the share of the keys, values and records that the fast path has to leave."""

    def __init__(self, seed, spaces, is_valid):
        self.random, self.spaces = random.Random(seed), spaces
        self.oddness = self.random.choice([0, 0.005, 0.03])
        self.odd_values = ODD_VALUES if is_valid else ODD_VALUES + INVALID_VALUES
        self.respells_keys = self.random.random() < 0.5

    def is_odd(self):
        return self.random.random() < self.oddness

    def spaced(self, text):
        return self.random.choice(self.spaces) + text + self.random.choice(self.spaces)

    def object(self, keys, depth):
        members = (self.spaced(f'"{key}"') + ":" + self.spaced(self.value(depth + 1)) for key in keys)
        return "{" + ",".join(members) + "}"

    def value(self, depth):
        pick = self.random
        if self.is_odd():
            return pick.choice(self.odd_values)
        match pick.randrange(5 if depth < 4 else 3):
            case 0:
                return pick.choice(NUMBERS)
            case 1:
                return pick.choice(["true", "false", "null"])
            case 2:
                return '"' + "".join(pick.choices(STRING_PARTS, k=pick.randrange(5))) + '"'
            case 3:
                return "[" + ",".join(self.spaced(self.value(depth + 1)) for _ in range(pick.randrange(3))) + "]"
        return self.object(pick.choices(KEYS + ODD_KEYS[:6], k=pick.randrange(3)), depth)

    def record(self, others):
        if self.is_odd():
            return self.random.choice(others)
        keys = [key for key in KEYS[:5] + KEYS[6:8] if self.random.random() < 0.8]
        keys = [KEYS[5] if key == KEYS[4] and self.random.random() < 0.5 else key for key in keys]
        if self.random.random() < 0.02:
            keys.insert(self.random.randint(0, len(keys)), f"rare {self.random.randrange(3)}")
        if self.respells_keys and self.is_odd():
            keys.insert(self.random.randint(0, len(keys)), self.random.choice(KEYS + ODD_KEYS))
        return self.spaced(self.object(keys, 1))


def read(text, rules=None, **settings):
    """All that a load takes from the reader, whichever way its records are divided into chunks."""
    stream, source = io.BytesIO(text.encode()), FileSettings("", "", "json", **settings)
    found = {"rows": {}, "headers": {}, "quoted": set(), "malformed": [], "flaws": {}, "skipped": 0}
    try:
        for records in spark_json.read(stream, source, rules, ()) if rules else json_file.read(stream, source, ()):
            headers = unique_headers(records.headers)
            columns = [column.to_pylist() for column in records.columns]
            for number, *cells in zip(records.numbers.to_pylist(), *columns, strict=True):
                # A header with no name goes by its position, which depends on the chunk.
                named = zip(records.headers, cells, strict=True)
                found["rows"][number] = sorted(pair for pair in named if pair[1] is not None)
            found["headers"] |= dict.fromkeys(header for header in headers if header[0] != "\0")
            found["quoted"] |= {name for name, kind in zip(records.headers, records.kinds, strict=False) if kind}
            found["malformed"] += records.malformed
            found["flaws"] |= records.flaws
            found["skipped"] += records.skipped
    except UnreadableFile as error:
        return {"error": str(error)}
    return found


def assert_read_alike(monkeypatch, draw, text, rules, **settings):
    monkeypatch.setattr(json_pieces, "_LEAST_CHARACTERS", 10**9)
    monkeypatch.setattr(json_document, "_LEAST_CHARACTERS", 10**9)
    careful = read(text, rules, **settings)
    monkeypatch.setattr(json_pieces, "_LEAST_CHARACTERS", 1)
    monkeypatch.setattr(json_document, "_LEAST_CHARACTERS", draw.random.choice([0, 500]))
    monkeypatch.setattr(json_document, "_STRETCH_CHARACTERS", draw.random.choice([2000, 10**6]))
    monkeypatch.setattr(json_nested, "_SHORTEST_RUN", draw.random.choice([2, 10]))
    monkeypatch.setattr(json_nested, "_SAMPLE", draw.random.choice([1, 50]))
    quick = read(text, rules, **settings)

    for fact, expected in careful.items():
        assert quick.get(fact) == expected, fact
    # The careful reader groups a chunk's records by their spellings, so then its own order depends on the chunks.
    if not draw.respells_keys:
        assert list(quick.get("headers", ())) == list(careful.get("headers", ())), "the order of the columns"


@pytest.mark.parametrize("name", READS)
def test_any_lines_are_read_alike(monkeypatch, name):
    for seed in range(400 if DEEP else 20):
        draw = Draw(seed, ["", "", " ", "\t "], is_valid=False)
        lines = [draw.record(OTHER_RECORDS + ODD_LINES) for _ in range(100)]
        text = draw.random.choice(["\n", "\r\n", "\r"]).join([EVENT, *lines]) + draw.random.choice(["", "\n"])
        assert_read_alike(monkeypatch, draw, text, READS[name])


@pytest.mark.parametrize("name", ["files", "envelope", "spark", "spark_with_texts", "spark_on_a_line"])
def test_any_array_is_read_alike(monkeypatch, name):
    multi_line = {
        "spark": SparkRules(multi_line=True),
        "spark_with_texts": SparkRules(multi_line=True, keeps_text=True),
    }
    rules = SparkRules() if name == "spark_on_a_line" else multi_line.get(name)
    for seed in range(400 if DEEP else 15):
        spaces = [""] if seed % 2 or name == "spark_on_a_line" else ["", "", "", "\n "]
        draw = Draw(seed, spaces, is_valid=seed % 5 > 0)
        array = "[" + ",".join([EVENT, *(draw.record(OTHER_RECORDS) for _ in range(100))]) + "]"
        if name == "envelope":
            assert_read_alike(monkeypatch, draw, f'{{"data": {array}, "more": {array}}}', None, records="data")
        else:
            assert_read_alike(monkeypatch, draw, array * draw.random.choice([1, 1, 2]), rules)


@pytest.mark.parametrize("usual", [EVENT, '{"id": 7, "price": 12.50}'])
def test_a_bad_line_takes_no_other_to_the_careful_reader(usual):
    lines = [usual] * 2000
    lines[1000] = usual[:-1]

    pieces = json_pieces.pieces("\n".join(lines))

    assert [piece.decode() for piece, records in pieces if not records] == [usual[:-1] + "\n"]


@pytest.mark.parametrize("indent", [None, 2])
def test_most_of_a_large_array_takes_the_fast_path(indent):
    document = json_document.Document(iter([json.dumps([json.loads(EVENT)] * 5000, indent=indent)]))

    found = list(document.records(None))

    assert sum(each.records.count for each in found if isinstance(each, json_document.ReadItems)) > 4500


def test_nested_values_keep_their_digits_and_lose_needless_escapes():
    rows = read(f"{EVENT}\n" * 1000)["rows"]

    assert dict(rows[1000]) == {
        "id": "7",
        "user": '{"name": "Bodø", "tags": []}',
        "items": '[{"id": 1, "price": 12.50}, {"id": 2, "price": 1e2}]',
    }


def test_the_start_of_a_file_has_the_keys_that_follow_a_bad_line(tmp_path):
    (tmp_path / "a.json").write_text(f"{EVENT}\n" * 1000 + 'bad\n{"late": 1}\n')
    source = FileSettings(str(tmp_path), "*.json", "json")

    chunks = read_start(list_files(source).files[0], source, ())

    assert {header for records in chunks for header in records.headers} == {"id", "user", "items", "late"}
