"""`medallion init`: writes a small project, with a contract that is drafted from a sample of the user's data."""

import keyword
import re
import shutil
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import jinja2
from pyspark.sql import types as T

from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.cli.starting.invented_values import BAD_VALUE, good_value
from medallion_assets.cli.starting.sample_columns import (
    SampleColumn,
    doubts_about_reading,
    has_short_rows,
    sample_columns,
)
from medallion_assets.frontends.yaml_files import COLUMNS_FILE
from medallion_assets.ingest.files.reader import FileReader
from medallion_assets.service.checking.columns_file import listing_text
from medallion_assets.service.checking.source_columns import SourceColumns
from medallion_quality.conversion.options import Options
from medallion_quality.errors import DefinitionError
from medallion_resources.errors import UnreadableFile
from medallion_resources.sources import column_names
from medallion_resources.sources.file_settings import FileSettings, Format
from medallion_resources.sources.files.listing import list_files

_FORMATS: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".avro": "avro",
    ".orc": "orc",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xls",
    ".ods": "ods",
}
_PADDED = 'some rows leave out their last fields, and short_rows="pad" loads them. Remove it if they are cut off'
_DATA_FOLDERS = ("/landing/", "/lake/")
# Names that no table or column may get in the generated code, because that code or Pandera's model class uses them.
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


def write_project(folder: Path, file: Path, reading: Mapping[str, Any]) -> list[str]:
    """Write a pipeline for `file`, with its test and its columns file, and copy `file` to its landing folder.

    `reading` has the settings of `ma.Files` that were given. Returns what the draft could not decide.
    """
    try:
        settings = {"format": _format_of(file), **reading}
        todos = []
        if (
            settings["format"] == "csv"
            and "short_rows" not in settings
            and has_short_rows(FileSettings(str(file), ".", **settings))
        ):
            settings["short_rows"] = "pad"
            todos.append(_PADDED)
        source = FileSettings(str(file), ".", **settings)
        columns = sample_columns(source)
        todos += [f"{file.name}: {_with_options(doubt)}" for doubt in doubts_about_reading(source)]
    except (ValueError, UnreadableFile) as error:
        raise UnreadableFile(f"{file} cannot be used: {_with_options(str(error))}.") from error
    if not columns:
        raise UnreadableFile(f"{file} has no rows to draft a contract from.")

    name = _identifier(column_names.clean_name(file.name.partition(".")[0]).strip("0123456789_"), "records")
    texts = {folder / each: text for each, text in _source_files(name, settings, columns).items()}
    texts[folder / COLUMNS_FILE] = _columns_file(name, source)
    landed = folder / "landing" / name / file.name.lstrip("._~$")
    if existing := next((path for path in [*texts, landed] if path.exists()), None):
        raise DefinitionError(f"{existing} is there already, and nothing was written. Choose another folder.")
    landed.parent.mkdir(parents=True, exist_ok=True)
    _ignore_data_folders(folder / ".gitignore")
    landed.touch(mode=0o600)  # Private while it is written, and then as open as the original.
    shutil.copy(file, landed)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return todos + [f"{column.name}: {todo}" for column in columns for todo in column.draft.todos]


def _format_of(file: Path) -> Format:
    """The format by the ending of the file's name, so that a.json.gz is JSON. An archive goes by its first member."""
    keys = [each.key for each in list_files(FileSettings(str(file), ".")).files] or [file.name]
    return next((_FORMATS[suffix] for suffix in Path(keys[0].lower()).suffixes[::-1] if suffix in _FORMATS), "csv")


def _with_options(message: str) -> str:
    """The message with each setting that it names as the option of this command: skip_rows= becomes --skip-rows."""
    for setting in fields(FileSettings):
        message = re.sub(rf"\b{setting.name}=", f"--{setting.name.replace('_', '-')} ", message)
    return " ".join(message.split())


def _source_files(name: str, settings: Mapping[str, Any], columns: Sequence[SampleColumn]) -> dict[str, str]:
    """The text of the pipeline and of its test, by file name."""
    times = [column.name for column in columns if isinstance(column.draft.kind, T.DateType | T.TimestampType)]
    typed = [column.name for column in columns if not isinstance(column.draft.kind, T.StringType)]
    values = {
        "name": name,
        "model": name.title().replace("_", "") + "Row",
        "columns": [_field(number, column) for number, column in enumerate(columns, 1)],
        "when": times[0] if times else None,
        "settings": _arguments(settings),
        "good": {column.name: good_value(column.draft.kind, column.draft.options) for column in columns},
        "bad": {"row": {typed[0]: BAD_VALUE}, "rule": f"{typed[0]}_type"} if typed else None,
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("medallion_assets.cli.starting"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["python"] = _python
    return {
        each: templates.get_template(f"{each}.jinja").render(values) for each in ("pipeline.py", "test_pipeline.py")
    }


def _columns_file(name: str, source: FileSettings) -> str:
    """The text of the columns file, as `medallion columns` would write it for the new project."""
    sample = FileReader(source).sample(Loads())
    return listing_text({f"bronze.{name}": SourceColumns.of_text(sample.values, sample.headers).listed()})


def _ignore_data_folders(gitignore: Path) -> None:
    """Add the folders that hold data to a .gitignore, which may be there already."""
    present = gitignore.read_bytes() if gitignore.exists() else b""
    missing = [folder for folder in _DATA_FOLDERS if folder.encode() not in present.splitlines()]
    with gitignore.open("a", encoding="utf-8") as stream:
        if missing and present and not present.endswith(b"\n"):
            stream.write("\n")
        stream.writelines(f"{folder}\n" for folder in missing)


def _field(number: int, column: SampleColumn) -> dict[str, Any]:
    """The parts of the column's line in the Pandera model."""
    attribute = _identifier(column.name, f"column_{number}_")
    settings = {}
    for setting in fields(Options):
        value = getattr(column.draft.options, setting.name)
        if value != setting.default:
            settings[setting.name] = value
    arguments = []
    if attribute != column.name:
        arguments.append(f"alias={_python(column.name)}")
    if column.nullable:
        arguments.append("nullable=True")
    if settings:
        arguments.append(f"metadata=ma.column({', '.join(_arguments(settings))})")
    kind = _python(column.draft.kind).removesuffix("()")
    return {"attribute": attribute, "kind": kind, "arguments": arguments, "todos": column.draft.todos}


def _identifier(name: str, otherwise: str) -> str:
    """The name, if the generated code can use it for a variable, and else `otherwise`."""
    usable = name.isidentifier() and name == unicodedata.normalize("NFKC", name) and len(name) <= 60
    return name if usable and not keyword.iskeyword(name) and name not in _TAKEN else otherwise


def _arguments(values: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_python(value)}" for key, value in values.items()]


def _python(value: Any) -> str:
    """Python source for a value or a Spark type."""
    match value:
        case T.StructType():
            return f"T.StructType({_python(value.fields)})"
        case T.StructField():
            return f"T.StructField({_python(value.name)}, {_python(value.dataType)})"
        case T.ArrayType():
            return f"T.ArrayType({_python(value.elementType)})"
        case T.MapType():
            return f"T.MapType({_python(value.keyType)}, {_python(value.valueType)})"
        case T.DecimalType():
            return f"T.DecimalType({value.precision}, {value.scale})"
        case T.DataType():
            return f"T.{type(value).__name__}()"
        case dict():
            return "{" + ", ".join(f"{_python(key)}: {_python(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(_python, value)) + "]"
        case str() if '"' not in value and "'" not in value:
            return f'"{repr(value)[1:-1]}"'
    return repr(value)
