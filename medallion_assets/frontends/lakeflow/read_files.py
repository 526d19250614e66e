"""Lakeflow's reads of files, such as `read_files(…)` and Auto Loader, as inputs of a table.

Each read becomes a bronze table that loads the files as text and, if needed, a view that gives the columns their types.
"""

from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.frontends.lakeflow.file_options import Options
from medallion_assets.frontends.lakeflow.file_source import reading_settings
from medallion_assets.frontends.lakeflow.project.declarations import FileRead, Reference
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.typed_files import TypedFiles
from medallion_assets.model.builder import build_table
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.tables import Input
from medallion_quality.errors import DefinitionError
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.detection import format_by_name, format_of
from medallion_resources.sources.files.listing import list_files
from medallion_resources.sources.spark_rules import SparkRules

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


_NAME_FILTERS = ("pathglobfilter", "filenamepattern")


def written_path(files: FileRead) -> str:
    """Return the path as the pipeline wrote it, with its `pathGlobFilter`. This tells one read from another."""
    patterns = [value for key, value in files.options if key.lower() in _NAME_FILTERS and value]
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
    options, path = Options(files, source_location), paths.resolve(files.path)
    kind = _format(options, path, paths)
    options.narrow_to(files.reader, kind)
    schema = options.columns("schema")
    mode = options.choice("mode", "PERMISSIVE", "DROPMALFORMED", "FAILFAST")
    if options.text("badrecordspath"):  # Quarantine takes the place of that folder.
        mode = "dropmalformed"
    typed_files = TypedFiles(reference, options, kind, schema, mode)
    settings = reading_settings(files, options, kind, schema.names, mode)
    allows_overwrites = options.flag("allowoverwrites", default=False)
    on_change = "reload"
    if stream:
        on_change = "append" if allows_overwrites else "hold"
    elif not settings["spark"].includes_existing_files:
        raise DefinitionError("includeExistingFiles => 'false' is only for a stream. Write STREAM read_files(…).")
    settings |= {
        "on_change": on_change,
        "on_repeat": "load",
        "on_new_columns": "fail" if typed_files.fails_on_new_columns else "add",
        "on_malformed": "fail" if mode == "failfast" else "drop",
    }
    options.finish()
    try:
        source = FileSettings(path, str(paths.base), **settings)
    except ValueError as error:
        raise DefinitionError(f"{error}.") from None
    bronze = build_table(
        names[0], "bronze", source_location, Loaded(source), {"renamed_from": names[1:]}, loads_for=reader
    )
    bronze = replace(bronze, catalog=catalog)

    rules = settings["spark"]
    return typed_files.input(bronze, details, rules.corrupt_column if rules.keeps_text else None)


def _format(options: Options, path: str, paths: Paths) -> str:
    """The format that the read names, or that its path ends in, or that all of its files have."""
    if "format" in options:
        return _FORMATS[options.choice("format", *_FORMATS)]
    name_filter = options.peek("pathglobfilter")
    if by_name := format_by_name(name_filter) or format_by_name(path):
        return by_name
    everything = FileSettings(path, str(paths.base), spark=SparkRules(subfolders="all", name_filter=name_filter))
    found = [format_of(file) for file in list_files(everything).files if file.size]
    if len(set(found)) == 1 and found[0]:
        return found[0]
    why = "its files are not all of one format that can be told" if found else "it has no files yet"
    raise DefinitionError(f"name the format of {path}, like format => 'csv': {why}.")
