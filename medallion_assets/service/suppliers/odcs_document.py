"""A table's contract as a document in the Open Data Contract Standard."""

import tempfile
from dataclasses import replace

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.marks.sensitive import marks_of
from medallion_assets.frontends.odcs.writing import WrittenDocument, write_document
from medallion_assets.model.marks.columns import SensitiveColumns
from medallion_assets.model.node import Node
from medallion_assets.service.project import Overrides, Project
from medallion_assets.service.suppliers.scope import way_to
from medallion_assets.service.suppliers.stand_in import written_settings
from medallion_quality.contracts.contract import Column, Contract
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS


def odcs_document(project: Project, overrides: Overrides, table: str) -> WrittenDocument:
    """Write the table's declared contract, or else the columns that it has in the lake. No engine is started."""
    node = project.pipeline.find(table)
    contract = node.table.contract or _stored_columns(node, project.lake(overrides))
    try:
        sensitive = _marked_columns(node, project.lake(overrides))
    except (DefinitionError, *STORAGE_ERRORS):  # Where the lake is out of reach, the code alone decides.
        with tempfile.TemporaryDirectory() as empty:
            sensitive = _marked_columns(node, project.lake(Overrides(lake=empty)))
    known = replace(sensitive, others_are_in_doubt=False)
    sources = [each.file_source for each in way_to(project.pipeline, node) if each.file_source]
    document = write_document(node, contract, known, written_settings(sources[0]) if len(sources) == 1 else None)
    if in_doubt := [name for name in contract.names if name in sensitive and name not in known]:
        sentence = (
            f"The classification of {', '.join(in_doubt)}. It is not known yet which of these are made from a "
            "sensitive column. Run the pipeline, and write the document again."
        )
        return replace(document, not_written=[*document.not_written, sentence])
    return document


def _stored_columns(node: Node, lake: Lake) -> Contract:
    stored = lake.open(node.name)
    if stored is None:
        raise DefinitionError(
            f"{node.table} declares no columns, and is not in the lake yet. Run the pipeline, or give it a schema."
        )
    columns = [
        Column(each.name, each.dataType, each.nullable, comment=each.metadata.get("comment"))
        for each in shown(stored.schema)
    ]
    return Contract(tuple(columns), trim=False)


def _marked_columns(node: Node, lake: Lake) -> SensitiveColumns:
    """The columns that marks have reached. Where their lineage is unknown, an input's mark counts for its namesake."""
    marks, name = marks_of(lake), lake.names.full_name(node.name)
    columns = marks.marked(name)
    if columns.others_are_in_doubt:
        return replace(columns, marked=columns.marked | (marks.on_the_way_to(name).marked - columns.safe))
    return columns
