"""A table's columns, with their types, their comments and their marks."""

from dataclasses import dataclass

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.marks.sensitive import sensitive_columns
from medallion_assets.model.node import Node
from medallion_quality.spelling import INTERNAL, type_name
from medallion_resources.delta.lake import Lake


@dataclass(frozen=True)
class TableColumn:
    """One column. `type` is in SQL's spelling, and is empty if only the first update will tell."""

    name: str
    type: str
    comment: str
    is_required: bool
    is_sensitive: bool


def columns_of(lake: Lake, node: Node) -> list[TableColumn]:
    """The columns that the table has or, until its first update, those that its contract declares."""
    sensitive, comments = sensitive_columns(lake, node.name), node.table.column_comments
    if table := lake.open(node.name):
        fields = [field for field in shown(table.schema) if not field.name.startswith(INTERNAL)]
        types = {field.name: type_name(field.dataType) for field in fields}
        required = {field.name for field in fields if not field.nullable}
        comments = {field.name: field.metadata.get("comment", "") for field in fields} | comments
    else:
        declared = node.table.contract.columns if node.table.contract else ()
        types = {column.name: type_name(column.kind) if column.kind else "" for column in declared}
        required = {column.name for column in declared if not column.nullable}
    return [
        TableColumn(name, kind, comments.get(name, ""), name in required, name in sensitive)
        for name, kind in types.items()
    ]
