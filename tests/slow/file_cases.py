"""Drawing a read of files at random: its folder, its files, its schema and its options."""

import json
import random
from dataclasses import dataclass, field

NAMES = ["id", "name", "amount"]
PLAIN = ["a", "b c", "7", "", "NA", " x", "y ", " ", "é", "#1", r"C:\dir", 'in"ch', "a;b", "x|y"]
QUOTED = [
    "",
    "a",
    "a,b",
    " a ",
    "NA",
    r"say \"hi\"",
    'say ""hi""',
    '""a""',
    r"a\\",
    r"a\b",
    "one\ntwo",
    "a\n\nb",
    "x;y",
]
ODD = ['"open', '"a"b', '"a" ', ' "a,b"', '"a" b', '""""', '"', '"a,b"c"', "'a,b'"]
JSON_VALUES = ['"a"', '""', "null", "1", "1.50", "true", '" x "', r'"q\"\n"', '"é"', '{"k": 1}', "[1, 2]"]
JSON_ODD = [
    "",
    "  ",
    "5",
    "null",
    "[]",
    "{}",
    '{"id":',
    "oops",
    '{"id": "a"},',
    '{"id": "a", "id": "b"}',
    "{'id': 'a'}",
]
JSON_ODD += ['[{"id": "a"}, {"name": "b"}]', '[{"id": "a"}, 1]', '{"id": "a"} {"id": "b"}', "[", "}"]
TYPED_VALUES = {
    "INT": ["1", "-20", "300"],
    "DOUBLE": ["1.5", "2", "-1e3"],
    "BOOLEAN": ["true", "false"],
    "DATE": ["2026-01-15", "1999-12-31"],
    "TIMESTAMP": ["2026-01-15T10:30:00", "2026-01-15T10:30:00Z", "2026-01-15 10:30:00.5"],
    "STRING": ["a", "b c", "x1"],
}
LAYOUTS = [
    ["a.csv", "B.CSV", "ab.txt", "_m.json", ".h", "c.tmp", "sub/d.csv", "sub/deep/e.csv", "ab/f.csv", "_t/g.csv"],
    ["day=2026-01-01/a.csv", "day=2026-01-02/b.csv", "day=2026-01-02/_SUCCESS", "day=2026-01-03/x/c.txt", "top.csv"],
    ["y=1/m=a%20b/a.csv", "y=1/m=c/b.txt", "y=2/m=__HIVE_DEFAULT_PARTITION__/ab.csv", "_t/c.csv"],
]
PATTERNS = ["", "", "", "*", "*.csv", "*/*", "a*", "{sub,ab}", "**/*.csv", "[a-b]*", "[^a]*", "?.csv", "*=*", "y=1"]


@dataclass
class Case:
    """A read with Spark's own reader. `path` and the names of the `files` are within the case's folder."""

    kind: str
    files: dict[str, str]
    schema: str = ""
    options: dict[str, str] = field(default_factory=dict)
    path: str = ""


def some_options(draw: random.Random, **choices: list[str]) -> dict[str, str]:
    return {name: draw.choice(values) for name, values in choices.items() if draw.random() < 0.3}


def folders(draw: random.Random) -> Case:
    """Files whose one value is their own path, in subfolders and partition folders."""
    layout = draw.choice(LAYOUTS)
    files = {name: name for name in layout if draw.random() < 0.8}
    options = some_options(draw, recursiveFileLookup=["true", "false"], pathGlobFilter=["*.csv", "a*", "{a,B}.*"])
    return Case("csv", files, "file STRING", options, draw.choice(PATTERNS))


def csv_text(draw: random.Random) -> Case:
    """CSV with odd quotes, white space and rows of any width, all of whose columns are text."""
    options = some_options(
        draw,
        sep=[";", "\t", "||"],
        escape=['"', '"', "", "~"],
        quote=["'", ""],
        header=["true"],
        multiLine=["true"],
        comment=["#"],
        nullValue=["NA"],
        emptyValue=["E"],
        mode=["DROPMALFORMED"],
        ignoreLeadingWhiteSpace=["true"],
        ignoreTrailingWhiteSpace=["true"],
    )
    separator, line_end = options.get("sep", ","), draw.choice(["\n", "\n", "\r\n"])
    values = PLAIN + [f'"{each}"' for each in draw.choice([QUOTED, QUOTED[:5]])] + draw.choice([ODD, []])
    widths = draw.choice([[3], [3, 3, 3, 3, 0, 1, 2, 4]])
    header = draw.choice([NAMES, ["ID", "Cust Name", "amt"], ["a", "", "A"]])
    rows = [header, *(draw.choices(values, k=draw.choice(widths)) for _ in range(draw.choice([3, 30])))]
    text = line_end.join(map(separator.join, rows)) + draw.choice(["", line_end])
    schema = draw.choice(["", text_schema(NAMES), text_schema([*NAMES, "_corrupt_record"])])
    return Case("csv", {"a.csv": text}, schema, options)


def json_text(draw: random.Random) -> Case:
    """JSON with broken and unusual lines, or one document, all of whose columns are text."""

    def record() -> str:
        return "{" + ", ".join(f'"{name}": {draw.choice(JSON_VALUES)}' for name in draw.sample(NAMES, 2)) + "}"

    options = some_options(draw, mode=["DROPMALFORMED"], multiLine=["true"], columnNameOfCorruptRecord=["bad"])
    if "multiLine" in options:
        text = draw.choice([f"[\n{record()},\n{record()}\n]", f"{record()}\n{record()}", record()])
    else:
        text = "\n".join(draw.choice(JSON_ODD) if draw.random() < 0.3 else record() for _ in range(20))
    corrupt = options.get("columnNameOfCorruptRecord", "_corrupt_record")
    return Case("json", {"a.json": text}, text_schema(draw.choice([NAMES, [*NAMES, corrupt]])), options)


def lines(draw: random.Random) -> Case:
    files = {name: "".join(draw.choices(["a", " ", "\n", "\r\n", "\r", '"'], k=8)) for name in ("a", "b")}
    return Case("text", files, options=some_options(draw, wholetext=["true"]))


def typed(draw: random.Random) -> Case:
    """CSV or JSON in partition folders or none, whose types are declared or inferred. Some values do not fit."""
    kind, types = draw.choice(["csv", "json"]), {name: draw.choice(list(TYPED_VALUES)) for name in NAMES}

    def value(name: str) -> str:
        return draw.choice(["N/A", ""] if draw.random() < 0.1 else TYPED_VALUES[types[name]])

    def as_json(name: str) -> str:
        text = value(name)
        is_bare = types[name] in ("INT", "DOUBLE", "BOOLEAN") and text != "N/A"
        return f'"{name}": {text or "null" if is_bare or not text else json.dumps(text)}'

    def content() -> str:
        if kind == "csv":
            return "\n".join([",".join(NAMES), *(",".join(map(value, NAMES)) for _ in range(5))])
        return "\n".join("{" + ", ".join(map(as_json, NAMES)) + "}" for _ in range(5))

    names = draw.choice([["a", "b"], ["day=2026-01-01/a", "day=2026-01-02/b"], ["n=01/a", "n=2/b"]])
    options = {"header": "true"} | some_options(draw, inferSchema=["true"], mode=["DROPMALFORMED"])
    declared = ", ".join(f"{name} {each}" for name, each in types.items())
    schema = draw.choice(["", declared, f"{declared}, _corrupt_record STRING"])
    return Case(kind, {name: content() for name in names}, schema, options)


def text_schema(names: list[str]) -> str:
    return ", ".join(f"{name} STRING" for name in names)
