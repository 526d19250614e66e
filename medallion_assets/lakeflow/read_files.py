"""`read_files(…)` and `cloud_files(…)`: a bronze table of the files, and a view that gives its columns their types."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyspark.sql.types import StructType

from medallion_assets.lakeflow.columns import read_columns
from medallion_assets.lakeflow.query import SqlQuery
from medallion_assets.lakeflow.references import PLACEHOLDER
from medallion_assets.lakeflow.tokens import Tokens
from medallion_assets.model.builder import build_table
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.tables import FileTypes, Flow, Input, View
from medallion_quality.rules import ColumnRule
from medallion_resources.errors import ResourceError
from medallion_resources.landing.source import Source
from medallion_resources.storage import Location

_FORMATS = {"csv": "csv", "json": "json", "jsonl": "json", "parquet": "parquet", "excel": "xlsx", "xlsx": "xlsx"}
_ALIASES = {"delimiter": "sep", "charset": "encoding", "inferschema": "infercolumntypes"}
# Our reader does what these ask for whatever they say, or they only tell Databricks where to keep its own state.
_WITHOUT_EFFECT = (
    "multiline",
    "schemalocation",
    "mergeschema",
    "recursivefilelookup",
    "maxfilespertrigger",
    "maxbytespertrigger",
)
_ONLY_VALUE = {"includeexistingfiles": "true", "rescueddatacolumn": "_rescued_data"}


def files_input(call: Tokens, stream: bool, reader: str, name_for: Callable[[str], str], base: Path) -> Input:
    """The input of the table `reader`. `name_for` gives the bronze table's name, from the files' path."""
    origin, is_auto_loader = call.origin, call.next().word == "CLOUD_FILES"
    path, spellings, options = _arguments(call.bracketed())
    for key in _WITHOUT_EFFECT:
        options.pop(key, None)

    def choice(key: str, *allowed: str) -> str:
        value = options.pop(key, allowed[0])
        if value.lower() not in map(str.lower, allowed):
            call.unsupported(f"{spellings[key]} => {value!r}", f"It can be {', '.join(allowed)}.")
        return value.lower()

    def flag(key: str, default: bool) -> bool:
        allowed = ("true", "false") if default else ("false", "true")
        return choice(key, *allowed) == "true"

    def columns(key: str) -> StructType:
        return read_columns(Tokens.of(options.pop(key, ""), origin)).schema

    for key, value in _ONLY_VALUE.items():
        choice(key, value)
    if pattern := options.pop("pathglobfilter", None):
        path = f"{path.rstrip('/')}/**/{pattern}"
    if "format" not in options:
        suffix = Path(path.lower().removesuffix(".gz")).suffix[1:]
        options["format"] = suffix if suffix in _FORMATS else call.fail("name the files' format, like format => 'csv'")
    kind = _FORMATS[choice("format", *_FORMATS)]
    schema, hints = columns("schema"), columns("schemahints")
    has_header = flag("header", default=not (is_auto_loader and schema))
    infer = flag("infercolumntypes", default=not is_auto_loader or kind == "parquet")
    fail_fast = choice("mode", "PERMISSIVE", "DROPMALFORMED", "FAILFAST") == "failfast"
    evolution = choice("schemaevolutionmode", "addNewColumns", "failOnNewColumns", "rescue", "none")
    skip_rows, separator = options.pop("skiprows", None), options.pop("sep", None)
    settings: dict[str, Any] = {
        "format": kind,
        "encoding": options.pop("encoding", "utf-8"),
        "delimiter": "\t" if separator == r"\t" else separator,
        "skip_rows": int(skip_rows) if skip_rows and skip_rows.isdigit() else skip_rows,
        "null_values": tuple(filter(None, [options.pop("nullvalue", None)])),
        "header": has_header or kind not in ("csv", "xlsx") or tuple(schema.names) or False,
        "on_change": "hold" if stream else "reload",
        "on_repeat": "load",
        "on_new_columns": "fail" if evolution == "failonnewcolumns" else "add",
        "on_malformed": "fail" if fail_fast else "drop",
    }
    if kind == "csv":  # An empty one of these turns it off.
        settings |= {key: options.pop(key) or None for key in ("quote", "escape", "comment") if key in options}
    for key in options:
        call.unsupported(f"The option {spellings[key]}")
    try:
        Location.parse(path)
        source = Source(path, str(base), **settings)
    except (ValueError, ResourceError) as error:
        call.fail(str(error))
    bronze = build_table(name_for(path), "bronze", origin, Loaded(source), {}, loads_for=reader)
    frozen = evolution in ("rescue", "none")
    if not (schema or hints or infer or frozen):
        return Input(bronze, stream)
    rule = ColumnRule(
        name="column_types",
        action="fail" if fail_fast else "drop",
        text="each value in the files converts to its column's type",
        condition="",
        column="",
        kind="type",
        where=str(origin),
    )
    types = FileTypes(rule, schema or hints, bool(schema), infer, kind == "json", frozen)
    flow = Flow("files", (Input(bronze, stream),), SqlQuery(f"SELECT * FROM {PLACEHOLDER}0", origin), origin)
    return Input(View(f"{bronze.name}_typed", flow, types), stream)


def _arguments(tokens: Tokens) -> tuple[str, dict[str, str], dict[str, str]]:
    """The path, then each option's spelling and value by its key."""
    arguments = tokens.split() or tokens.unexpected("a path")
    path = arguments[0].string()
    arguments[0].finish()
    pairs: list[tuple[str, str]] = []
    for argument in arguments[1:]:
        if argument.take("MAP"):
            values = [_value(part) for part in argument.bracketed().split()]
            if len(values) % 2:
                argument.fail("map(…) needs a value for each option")
            pairs += zip(values[::2], values[1::2], strict=True)
        elif argument.sees_string():
            pairs.append(("format", _value(argument)))
        else:
            key = ".".join(argument.dotted_name())
            argument.expect("=>")
            pairs.append((key, _value(argument)))
    spellings, options = {}, {}
    for spelling, value in pairs:
        key = spelling.lower().removeprefix("cloudfiles.")
        key = _ALIASES.get(key, key)
        spellings[key], options[key] = spelling, value
    return path, spellings, options


def _value(tokens: Tokens) -> str:
    value = tokens.string() if tokens.sees_string() else tokens.next().value
    tokens.finish()
    return value
