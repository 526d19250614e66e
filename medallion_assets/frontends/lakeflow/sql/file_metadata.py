"""The columns that Databricks adds to a read of files: the hidden struct `_metadata`, and `_rescued_data`.

Here the files are first loaded into a bronze table, so those columns are made of what bronze records about each file.
"""

import re

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.sql.select_lists import has_select_distinct_star
from medallion_assets.analysis.sql.syntax import parse_query
from medallion_assets.analysis.sql.tokens import splice
from medallion_assets.frontends.lakeflow.project.declarations import FileRead
from medallion_assets.frontends.lakeflow.sql.references import Template
from medallion_assets.model.tables import RESCUED_DATA
from medallion_resources.sources.column_names import (
    FILE_DETAILS,
    FILE_MODIFIED_AT,
    FILE_PATH,
    FILE_SIZE,
    PROVENANCE,
    ROW_INDEX,
)

_DETAIL_FIELDS = ("file_size", "file_block_start", "file_block_length", "row_index")
_FIELDS = ("file_path", "file_name", "file_modification_time", *_DETAIL_FIELDS)


def wants_details(text: str) -> bool:
    """Whether a query may use the fields of `_metadata` that take more work to give: file sizes and row indexes."""
    return "_metadata" in text.lower() and re.search("|".join(_DETAIL_FIELDS), text.lower()) is not None


def rescued_column(files: FileRead) -> str | None:
    """The name of the column in which this read keeps the values that do not fit its schema, if it has one.

    Any read can ask for the column. Auto Loader and `read_files` have it by themselves when they infer their columns.
    """
    options = {key.lower().removeprefix("cloudfiles."): value for key, value in files.options}
    if name := options.get("rescueddatacolumn"):
        return name
    has_fixed_columns = options.get("format", "").lower() in ("text", "binaryfile")
    if files.reader == "spark" or has_fixed_columns:
        return None
    evolution = options.get("schemaevolutionmode", "").lower()
    return RESCUED_DATA if evolution == "rescue" or not (evolution == "none" or options.get("schema")) else None


def has_rescued_data(files: FileRead | None) -> bool:
    """Whether this is a read of files that has the column `_rescued_data`."""
    return files is not None and rescued_column(files) == RESCUED_DATA


def as_files(frame: DataFrame, metadata_as: str | None, rescued: bool) -> DataFrame:
    """Return bronze's rows as a read of files would give them, without the columns that bronze adds.

    `metadata_as` is the name under which to add `_metadata`, if it is wanted. A file counts as one block in it. With
    `rescued`, the rows get `_rescued_data`.
    """
    if metadata_as:
        values = [F.col(FILE_PATH), F.substring_index(FILE_PATH, "/", -1), F.col(FILE_MODIFIED_AT)]
        if FILE_SIZE in frame.columns:
            values += [F.col(FILE_SIZE), F.lit(0).cast("long"), F.col(FILE_SIZE), F.col(ROW_INDEX)]
        fields = [value.alias(name) for value, name in zip(values, _FIELDS, strict=False)]
        frame = frame.withColumn(metadata_as, F.struct(*fields))
    if rescued and RESCUED_DATA not in frame.columns:
        # A read that can rescue anything has the column already, from the view that gives its columns their types.
        frame = frame.withColumn(RESCUED_DATA, F.lit(None).cast("string"))
    return frame.drop(*PROVENANCE, *FILE_DETAILS)


def resolve_file_metadata(template: Template) -> str:
    """Return the query's text with `_metadata.file_path` in place of its older spelling, `input_file_name()`.

    Raise `DefinitionError` for a use of `_metadata` that is not supported, such as an unknown field.
    """
    query = parse_query(template.text, template.location)
    tokens, edits = query.tokens.part(0), []
    while tokens:
        token = tokens.next()
        if token.word == "INPUT_FILE_NAME" and tokens.take("("):
            edits.append((token.start, tokens.next().end, "_metadata.file_path"))
        elif token.word == "_METADATA":
            if has_select_distinct_star(query):
                tokens.unsupported("_metadata beside SELECT DISTINCT *", "List the columns.")
            if tokens.take(".") and (field := tokens.name().lower()) not in _FIELDS:
                tokens.unsupported(f"_metadata.{field}", f"There are {', '.join(_FIELDS)}.")
    return splice(template.text, edits)
