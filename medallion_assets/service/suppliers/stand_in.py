"""A contract document in the place of a pipeline, for a supplier who has no code to try a file with.

The standard has no field for how a file is read. So a document that we write has those settings in a custom property.
"""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame

from medallion_assets.frontends.odcs.loading import ContractDocument, Unenforceable, load_contract
from medallion_assets.frontends.odcs.parts import Findings, Part
from medallion_assets.frontends.python.decorators import silver
from medallion_assets.frontends.python.files import Files, bronze
from medallion_assets.model.graph import Pipeline
from medallion_assets.service.suppliers.report import FileReport, NotChecked
from medallion_assets.service.suppliers.validation import validate_file
from medallion_quality.errors import DefinitionError, nearest
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.column_names import clean_name
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.detection import format_of
from medallion_resources.sources.files.listing import landed_at
from medallion_resources.storage.location import Location

_SETTINGS = [name for name in inspect.signature(Files).parameters if name not in ("path", "on_change", "on_repeat")]


def written_settings(source: FileSettings) -> dict[str, Any]:
    """How the source's files are read, as arguments of `ma.Files`. Where they land is left out."""
    given = {"format": source.format, **source.definition()}
    if source.on_malformed == "fail":
        given["strict"] = True
    if source.spark and source.spark.schema and source.header is False:
        given["header"] = source.spark.schema
    return {name: [*value] if isinstance(value, tuple) else value for name, value in given.items() if name in _SETTINGS}


def validate_with_document(
    path: Path, name: str, file: Path, engine: str | None = None, show_sensitive: bool = False
) -> FileReport:
    """Try a file against the schema object `name` of a document. What cannot be enforced is named as not checked."""
    document = _enforceable_part(path.absolute(), name.rpartition(".")[2])
    own_name = clean_name(name.rpartition(".")[2]) or "contract"
    raw = bronze(f"file.{own_name}", Files("landing", **_reading_settings(document, file)))

    @silver(inputs=[raw], schema=document, name=f"contract.{own_name}")
    def table(rows: DataFrame) -> DataFrame:
        return rows

    report = validate_file(Pipeline([table]), raw.name, file, Engine.chosen(engine), show_sensitive)
    not_checked = [
        *report.not_checked,
        *(NotChecked(table.name, each, "this cannot be enforced") for each in document.ignore),
        NotChecked("the receiver's pipeline", None, "it may change or check rows in ways that the document lacks"),
    ]
    return replace(report, not_checked=not_checked)


def _enforceable_part(path: Path, name: str) -> ContractDocument:
    ignored: list[str] = []
    while True:
        try:
            return load_contract(path, name, ignore=ignored)
        except Unenforceable as error:
            if set(error.names) <= set(ignored):
                raise
            ignored += error.names


def _reading_settings(document: ContractDocument, file: Path) -> Mapping[str, Any]:
    """The settings that the document has. Without a format there, the file's name or its first bytes tell it."""
    given = Part(document.content, "", Findings(document.file, ())).own_settings().part("files")
    for name in given.fields:
        if name not in _SETTINGS:
            problem = f"{name!r} is no setting for reading files. {nearest(name, _SETTINGS)}"
            raise DefinitionError(f"{given.where(name)}: {problem}", has_location=True)
    found = format_of(landed_at(Location(str(file.absolute()))))
    return {"format": "csv" if found in (None, "text") else found, **given.fields}
