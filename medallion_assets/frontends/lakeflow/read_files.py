"""Lakeflow's reads of files, such as `read_files(…)` and Auto Loader, as inputs of a table.

Each read becomes a bronze table that loads the files as text and, if needed, a view that gives the columns their types.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from medallion_assets.frontends.lakeflow.file_options import Options
from medallion_assets.frontends.lakeflow.project.declarations import FileRead, Reference
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.typed_files import TypedFiles
from medallion_assets.model.builder import build_table
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.tables import Input
from medallion_quality.errors import DefinitionError
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.file_settings import FileSettings

_FORMATS = {
    "csv": "csv",
    "json": "json",
    "jsonl": "json",
    "parquet": "parquet",
    "avro": "avro",
    "orc": "orc",
    "text": "text",
    "excel": "xlsx",
    "xlsx": "xlsx",
}
# Options that are accepted only with this value.
_ONLY_VALUE = {"includeexistingfiles": "true", "cleansource": "off"}


def written_path(files: FileRead) -> str:
    """Return the path as the pipeline wrote it, with its `pathGlobFilter` added as a pattern."""
    patterns = [value for key, value in files.options if key.lower() == "pathglobfilter" and value]
    return f"{files.path.rstrip('/')}/**/{patterns[-1]}" if patterns else files.path


def files_input(
    reference: Reference, names: Sequence[str], catalog: str | None, reader: str, paths: Paths, details: bool
) -> Input:
    """Return the input through which the table `reader` reads these files.

    `names` are the name of their bronze table, which is in `catalog`, and then any that it had before. `details` says
    whether the query asks for a file's size or a row's index, which the view then adds.
    """
    files, source_location, stream = reference.files, reference.source_location, reference.stream
    assert files
    options = Options(files, source_location)
    options.text("pathglobfilter")
    for key, value in _ONLY_VALUE.items():
        options.choice(key, value)
    kind = _format(options, written_path(files))
    schema = options.columns("schema")
    is_header_stated = "header" in options
    has_header = options.flag("header", default=kind == "xlsx" or (files.reader != "spark" and not schema))
    may_have_header = kind == "csv" and (has_header or not is_header_stated)
    mode = options.choice("mode", "PERMISSIVE", "DROPMALFORMED", "FAILFAST")
    typed_files = TypedFiles(reference, options, kind, schema, mode)
    allows_overwrites = options.flag("allowoverwrites", default=False)
    header: bool | tuple[str, ...] = True
    if kind in ("csv", "xlsx") and not has_header:
        header = tuple(schema.names) or False
    on_change = "reload"
    if stream:
        on_change = "append" if allows_overwrites else "hold"
    settings: dict[str, Any] = _reading(options, kind) | {
        "header": header,
        "declared_columns": tuple(map(clean_name, schema.names)) if may_have_header else (),
        "on_change": on_change,
        "on_repeat": "load",
        "on_new_columns": "fail" if typed_files.fails_on_new_columns else "add",
        "on_malformed": "fail" if mode == "failfast" else "drop",
    }
    options.finish()
    try:
        source = FileSettings(paths.resolve(written_path(files)), str(paths.base), **settings)
    except ValueError as error:
        raise DefinitionError(f"{error}.") from None
    bronze = build_table(
        names[0], "bronze", source_location, Loaded(source), {"renamed_from": names[1:]}, loads_for=reader
    )
    bronze = replace(bronze, catalog=catalog)

    return typed_files.input(bronze, details)


def _format(options: Options, path: str) -> str:
    if "format" in options:
        return _FORMATS[options.choice("format", *_FORMATS)]
    suffix = Path(path.lower().removesuffix(".gz")).suffix[1:]
    if suffix not in _FORMATS:
        raise DefinitionError("name the files' format, like format => 'csv'.")
    return _FORMATS[suffix]


def _reading(options: Options, kind: str) -> dict[str, Any]:
    """The settings that say how the files are written."""
    skip_rows, separator = options.text("skiprows"), options.text("sep")
    settings: dict[str, Any] = {
        "format": kind,
        "encoding": options.text("encoding") or "utf-8",
        "delimiter": "\t" if separator == r"\t" else separator,
        "skip_rows": int(skip_rows) if skip_rows and skip_rows.isdigit() else skip_rows,
        "null_values": tuple(filter(None, [options.text("nullvalue")])),
    }
    if kind == "csv":  # An empty one of these turns it off.
        settings |= {key: options.text(key) or None for key in ("quote", "escape", "comment") if key in options}
    return settings
