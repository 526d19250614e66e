"""`medallion init`: a small project for a user's own file."""

import keyword
import shutil
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import jinja2
from pyspark.sql import types as T

from medallion_quality.errors import DefinitionError
from medallion_quality.inference import Draft, draft
from medallion_quality.options import Options
from medallion_resources.errors import UnreadableFile
from medallion_resources.landing import names
from medallion_resources.landing.reading import read_file
from medallion_resources.landing.source import Format, Source
from medallion_resources.storage import Place

_FORMATS: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_SAMPLE_ROWS = 50_000
# Pandera's model class, and the generated file, use these themselves.
_TAKEN = {
    "ma",
    "pa",
    "raw",
    "defs",
    "rows",
    "validate",
    "strategy",
    "example",
    "empty",
    "to_schema",
    "to_yaml",
    "to_ddl",
}


@dataclass
class _Sample:
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    quoted: set[str] = field(default_factory=set)
    rows: int = 0


def write_project(folder: Path, file: Path, reading: Mapping[str, Any]) -> list[str]:
    """Returns what the draft could not decide."""
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    given = {key: value for key, value in reading.items() if value not in (None, "utf-8")}
    settings = {"format": _FORMATS.get(suffix, "csv"), **given}
    try:
        sample = _read(file, Source(file.name, ".", **settings))
    except (ValueError, UnreadableFile) as error:
        advice = str(error).replace("skip_rows=", "--skip-rows ")
        for setting in ("encoding", "delimiter", "sheet"):
            advice = advice.replace(f"{setting}=", f"--{setting} ")
        raise UnreadableFile(f"{file} cannot be used: {' '.join(advice.split())}.") from error
    if not sample.rows or not sample.counts:
        raise UnreadableFile(f"{file} has no rows to draft a contract from.")

    name = _identifier(names.clean_name(file.name.partition(".")[0]).strip("0123456789_"), "records")
    drafts = {column: _draft(sample, column) for column in sample.counts}
    columns = [_column(n, column, found, sample) for n, (column, found) in enumerate(drafts.items(), 1)]
    when = next((c for c, found in drafts.items() if isinstance(found.kind, T.DateType | T.TimestampType)), None)
    values: dict[str, Any] = {
        "name": name,
        "model": name.title().replace("_", "") + "Row",
        "columns": columns,
        "when": when,
    }
    typed = [c for c, found in drafts.items() if found.kind != T.StringType()]
    values |= {
        "settings": _arguments(settings),
        "good": {column: found.example for column, found in drafts.items()},
        "bad": typed and {"row": {typed[0]: "junk"}, "rule": f"{typed[0]}_type"},
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("medallion_assets.cli"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["python"] = _python
    texts = {
        folder / each: templates.get_template(f"{each}.jinja").render(values)
        for each in ("pipeline.py", "test_pipeline.py")
    }
    landed = folder / "landing" / name / file.name.lstrip("._~$")
    if existing := next((path for path in [*texts, landed] if path.exists()), None):
        raise DefinitionError(f"{existing} is there already, and nothing was written. Choose another folder.")
    landed.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, landed)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return [f"{column}: {doubt}" for column, found in drafts.items() for doubt in found.doubts]


def _read(file: Path, source: Source) -> _Sample:
    sample, known = _Sample(), dict[str, str]()
    for records in read_file(Place.parse(str(file)), source):
        columns, learnt = names.assign(known, records.headers)
        known |= learnt
        texts = {
            name: column[:_SAMPLE_ROWS].to_pylist()
            for name, column in zip(columns.values(), records.columns, strict=True)
        }
        for (name, column), kind in zip(texts.items(), records.kinds, strict=True):
            sample.counts.setdefault(name, Counter()).update(text for text in column if text and text.strip())
            sample.quoted |= {name} if str(kind).endswith("string") else set()
        sample.rows += min(len(records.numbers), _SAMPLE_ROWS)
        if sample.rows >= _SAMPLE_ROWS:
            break
    return sample


def _draft(sample: _Sample, column: str) -> Draft:
    """Digits that JSON or Parquet holds as text are text."""
    found = draft(sample.counts[column])
    return (
        Draft(T.StringType(), found.example)
        if column in sample.quoted and isinstance(found.kind, T.IntegralType)
        else found
    )


def _column(number: int, name: str, found: Draft, sample: _Sample) -> dict[str, Any]:
    attribute = _identifier(name, f"column_{number}_")
    options = {
        f.name: getattr(found.options, f.name) for f in fields(Options) if getattr(found.options, f.name) != f.default
    }
    nullable = bool(found.options.null_values) or sample.counts[name].total() < sample.rows
    arguments = _arguments({"alias": name} if attribute != name else {}) + ["nullable=True"] * nullable
    arguments += [f"metadata=ma.column({', '.join(_arguments(options))})"] if options else []
    return {"attribute": attribute, "kind": type(found.kind).__name__, "arguments": arguments, "doubts": found.doubts}


def _identifier(name: str, otherwise: str) -> str:
    usable = name.isidentifier() and name == unicodedata.normalize("NFKC", name) and len(name) <= 60
    return name if usable and not keyword.iskeyword(name) and name not in _TAKEN else otherwise


def _arguments(values: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_python(value)}" for key, value in values.items()]


def _python(value: Any) -> str:
    match value:
        case dict():
            return "{" + ", ".join(f"{_python(key)}: {_python(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(_python, value)) + "]"
        case str() if '"' not in value and "'" not in value:
            return f'"{repr(value)[1:-1]}"'
    return repr(value)
