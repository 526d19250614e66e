"""Writing a table's contract as an ODCS document."""

from open_data_contract_standard.model import OpenDataContractStandard, SchemaObject, SchemaProperty

from medallion_assets.model.node import Node
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import type_name


def write_document(node: Node) -> str:
    """The table's columns and their types, as YAML."""
    if node.table.contract is None:
        raise DefinitionError(f"{node.name} declares no columns. Give it a schema.")
    properties = [
        SchemaProperty(name=column.name, physicalType=type_name(column.kind) if column.kind else None)
        for column in node.table.contract.columns
    ]
    schema = [SchemaObject(name=node.name.rpartition(".")[2], properties=properties)]
    document = OpenDataContractStandard(
        apiVersion="v3.1.0", kind="DataContract", id=node.name, version="1.0.0", status="active", schema=schema
    )
    return str(document.to_yaml())
