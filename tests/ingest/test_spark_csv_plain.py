"""Under Spark's rules, Arrow reads a line of CSV only where it gives what splitting that line by itself gives."""

import io
import random

import numpy as np
import pyarrow as pa

from harness import DEEP
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.formats import text
from medallion_resources.sources.formats.spark import csv_file, csv_plain
from medallion_resources.sources.spark_rules import SparkRules

VALUES = ["a", "ø 1", "", " ", " a ", "\ta\x01", "\xa0", "NA", " NA", "#", "\ufeffa", 'a"b', "a\\", '"a"', '"NA"', '""']
VALUES += ['"a,b;c"', '" a "', '" "', '"a\\b"']
ODD_VALUES = ['"a""b"', '""""', r'"a\"b"', ' "a"', '"a" ', '"a"b', '"a', '"a\nb"', '"a\nx,y,z\nb"', "a\rb"]


def drawn(seed):
    """Return a file's text, and the settings and rules to read it with."""
    pick = random.Random(seed)
    delimiter, line_end = pick.choice([",", ",", ";", "\t", " "]), pick.choice(["\n", "\n", "\r\n", "\r"])
    corrupt_column = pick.choice([None, "_corrupt_record"])
    rules = SparkRules(
        keeps_malformed=pick.random() < 0.7,
        corrupt_column=corrupt_column,
        keeps_text=bool(corrupt_column) and pick.random() < 0.5,
        multi_line=pick.random() < 0.3,
        null_value=pick.choice(["", "", "NA"]),
        empty_value=pick.choice(["", "", "none"]),
        trims_start=pick.random() < 0.4,
        trims_end=pick.random() < 0.4,
    )
    options = {"quote": '"', "escape": pick.choice(["\\", '"', None]), "comment": pick.choice([None, "#"])}
    source = FileSettings("", "", "csv", delimiter=delimiter, header=pick.random() < 0.5, spark=rules, **options)
    values, width = VALUES * pick.choice([1, 10]) + ODD_VALUES, pick.choice([1, 3, 3])
    widths = pick.choices([width, width - 1, width + 1], [8, 1, 1], k=40)
    lines = [delimiter.join("xyz"[:width]), *(delimiter.join(pick.choices(values, k=count)) for count in widths)]
    return line_end.join(lines) + pick.choice(["", line_end]), source, rules


def read(content, source, rules):
    found = {"rows": [], "malformed": [], "flaws": {}, "skipped": 0}
    try:
        for records in csv_file.read(io.BytesIO(content.encode()), source, rules, ()):
            found["rows"] += zip(*(column.to_pylist() for column in [records.numbers, *records.columns]), strict=True)
            found["malformed"] += records.malformed
            found["flaws"] |= records.flaws
            found["skipped"] += records.skipped
    except UnreadableFile as error:
        return {"error": str(error)}
    return found


def test_any_lines_are_read_alike(monkeypatch):
    for seed in range(5000 if DEEP else 150):
        case = drawn(seed)
        with monkeypatch.context() as patch:
            patch.setattr(csv_plain, "are_plain", lambda lines, *_: np.zeros(len(lines), bool))
            careful = read(*case)
        with monkeypatch.context() as patch:
            patch.setattr(text, "BLOCK_CHARACTERS", 150 if seed % 3 == 0 else 10**6)
            assert read(*case) == careful, case


def test_padded_lines_are_plain_beside_an_odd_one():
    lines = text.line_array(b' a , b \n"a"b,c\n"a b",c\n').view(pa.string())
    rules = SparkRules(trims_start=True, trims_end=True)

    assert csv_plain.are_plain(lines, FileSettings("", "", "csv", quote='"'), rules, "\n").tolist() == [
        True,
        False,
        True,
    ]
