"""The Delta features that we honour: in a source, and in a table whose files we write or read one by one."""

from deltalake import DeltaTable
from pyspark.sql.types import StructType

from medallion_resources.errors import ResourceError

# Some of these are harmless only while unused, which is checked apart.
_PLAIN = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping", "variantType"}
_READABLE = _PLAIN | {"deletionVectors", "typeWidening", "typeWidening-preview"}
_WRITABLE = _PLAIN | {
    "appendOnly",
    "invariants",
    "checkConstraints",
    "changeDataFeed",
    "generatedColumns",
    "identityColumns",
}
_COLUMN_FEATURES = {
    "delta.generationExpression": "generatedColumns",
    "delta.identity.start": "identityColumns",
    "delta.invariants": "invariants",
}
MAPPING_MODE = "delta.columnMapping.mode"


def require_readable(name: str, table: DeltaTable) -> None:
    if features := set(table.protocol().reader_features or ()) - _READABLE:
        raise ResourceError(
            f"{name} uses the Delta feature {', '.join(sorted(features))}, which cannot be read here. "
            "Copy it to a table without that feature."
        )


def require_plain(name: str, table: DeltaTable) -> None:
    """Each of its files has to hold just the table's rows, under the table's names and types."""
    features = set(table.protocol().reader_features or ()) - _PLAIN
    if table.metadata().configuration.get(MAPPING_MODE, "none") != "none":
        features.add("columnMapping")
    if features:
        raise ResourceError(
            f"{name} uses the Delta feature {', '.join(sorted(features))}, which a pipeline can read but cannot keep "
            "in a table of its own. Drop the feature with the tool that added it."
        )


def require_writable(name: str, table: DeltaTable, schema: StructType, removing: bool) -> None:
    require_plain(name, table)
    properties = table.metadata().configuration
    features = set(table.protocol().writer_features or ()) - _WRITABLE
    features |= {feature for key, feature in _COLUMN_FEATURES.items() if any(key in f.metadata for f in schema)}
    # Expiring transactions would take the table's progress with them.
    features |= {"delta.setTransactionRetentionDuration"} & set(properties)
    if removing and properties.get("delta.appendOnly", "").lower() == "true":
        features.add("delta.appendOnly")
    if features:
        raise ResourceError(
            f"{name} uses {', '.join(sorted(features))}, which this write cannot honour. "
            "Turn it off, or write to another table."
        )
