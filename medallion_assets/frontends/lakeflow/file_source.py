"""The settings of the bronze table behind a Lakeflow read of files, from the read's options.

The three readers have different defaults. Spark's own takes no subfolders but partition folders, and no header.
Auto Loader and `read_files` take all subfolders, and a header unless there is a schema.
"""

import re
from collections.abc import Sequence
from typing import Any

from medallion_assets.frontends.lakeflow.file_options import Options
from medallion_assets.frontends.lakeflow.project.declarations import FileRead
from medallion_assets.frontends.lakeflow.sql.file_metadata import rescued_column
from medallion_quality.errors import DefinitionError
from medallion_resources.sources.spark_rules import CORRUPT_RECORD, SparkRules

_ESCAPED_IN_SEPARATOR = {"t": "\t", "b": "\b", "f": "\f", "\\": "\\", "'": "'", '"': '"'}


def reading_settings(files: FileRead, options: Options, kind: str, schema: Sequence[str], mode: str) -> dict[str, Any]:
    """Take the options that say which files are read and how, and return them as arguments for `FileSettings`.

    `kind` is the files' format, `schema` has the names of the declared columns, and `mode` is in lower case.
    """
    settings: dict[str, Any] = {"format": kind, "encoding": options.text("encoding") or "utf-8"}
    rules = _which_files(files, options) | _partitions(files, options, schema)
    corrupt_column = _corrupt_column(options, kind, schema)
    rules |= {
        "schema": tuple(schema),
        "keeps_malformed": mode == "permissive",
        "corrupt_column": corrupt_column,
        # A value that does not fit its type makes its record corrupt too, unless the value is rescued.
        "keeps_text": corrupt_column in schema and mode == "permissive" and not rescued_column(files),
        "multi_line": options.flag("wholetext" if kind == "text" else "multiline", default=False),
    }
    if kind in ("csv", "xlsx"):
        skip_rows = options.text("skiprows")
        settings["skip_rows"] = int(skip_rows) if skip_rows and skip_rows.isdigit() else skip_rows
    if kind == "xlsx":
        settings["header"] = options.flag("header", default=True) or tuple(schema) or False
        settings["null_values"] = tuple(filter(None, [options.text("nullvalue")]))
    if kind == "csv":
        settings |= {
            "header": options.flag("header", default=files.reader != "spark" and not schema),
            "delimiter": _separator(options),
            "quote": _character(options, "quote", '"'),
            "escape": _character(options, "escape", "\\"),
            "comment": _character(options, "comment", None),
        }
        rules |= {
            "other_header": _other_header(files, options),
            "null_value": options.text("nullvalue") or "",
            "empty_value": options.text("emptyvalue") or "",
            "trims_start": options.flag("ignoreleadingwhitespace", default=False),
            "trims_end": options.flag("ignoretrailingwhitespace", default=False),
        }
    return settings | {"spark": SparkRules(**rules)}


def _which_files(files: FileRead, options: Options) -> dict[str, Any]:
    is_recursive = options.peek("recursivefilelookup").lower() or ("false" if files.reader == "spark" else "true")
    return {
        "subfolders": "all" if is_recursive == "true" else "partitions",
        "loose_globs": not options.flag("usestrictglobber", default=files.reader != "auto_loader"),
        "name_filter": options.text("pathglobfilter") or None,
        "includes_existing_files": options.flag("includeexistingfiles", default=True),
    }


def _partitions(files: FileRead, options: Options, schema: Sequence[str]) -> dict[str, Any]:
    """Which partition folders become columns. Setting `recursiveFileLookup` turns off the search for them."""
    is_turned_off = options.flag("recursivefilelookup", default=False)
    named, base_path = options.text("partitioncolumns"), options.text("basepath")
    required = tuple(name.strip() for name in (named or "").split(",") if name.strip())
    columns = None
    if named is not None or is_turned_off:
        columns = required
    elif schema and files.reader != "spark":
        columns = tuple(schema)
    return {
        "partition_columns": columns,
        "required_partitions": required,
        "partitions_in_pattern": files.reader != "spark" or base_path is not None,
        "folders_above": _folders_between(base_path, files.path) if base_path else "",
    }


def _folders_between(base_path: str, path: str) -> str:
    """The folders of `path` that are below `base_path`, up to its first wildcard."""
    base, path = base_path.rstrip("/") + "/", path.rstrip("/") + "/"
    if not path.startswith(base):
        raise DefinitionError(f"basePath {base_path!r} must be a folder above the path {path!r}.")
    return re.sub(r"[^/]*[*?\[{].*", "", path.removeprefix(base))


def _corrupt_column(options: Options, kind: str, schema: Sequence[str]) -> str | None:
    """The column for a malformed record's text. It has to be declared, except in JSON whose columns are inferred."""
    name = options.text("columnnameofcorruptrecord") or CORRUPT_RECORD
    is_declared = name in schema or name in re.split(r"[\s,`:]+", options.peek("schemahints"))
    return name if (is_declared and kind in ("csv", "json")) or (kind == "json" and not schema) else None


def _other_header(files: FileRead, options: Options) -> str:
    """What to do with a header that has other names than the schema.

    Databricks goes by a header's names when it rescues data or lets the schema evolve.
    """
    enforces = options.flag("enforceschema", default=True)
    if files.reader == "spark":
        return "position" if enforces else "hold"
    rescues = options.peek("rescueddatacolumn") or options.peek("schemaevolutionmode").lower() not in ("", "none")
    return "name" if rescues or not enforces else "by_name_if_contained"


def _separator(options: Options) -> str:
    """The separator, in which Spark reads `\\t` as a tab."""
    written = options.text("sep")
    if written is None:
        return ","
    if any(each not in _ESCAPED_IN_SEPARATOR for each in re.findall(r"\\(.?)", written)):
        raise DefinitionError(f"sep => {written!r} is not supported. Write a backslash twice, or the character itself.")
    return re.sub(r"\\(.)", lambda escaped: _ESCAPED_IN_SEPARATOR[escaped[1]], written)


def _character(options: Options, key: str, default: str | None) -> str | None:
    """Take an option that is one character. An empty one, or the character 0, turns it off."""
    value = options.text(key)
    if value is None:
        return default
    if len(value) > 1:
        raise DefinitionError(f"{key} => {value!r} must be one character.")
    return value.strip("\0") or None
