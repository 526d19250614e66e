"""The Delta features that we cannot honour by reading and writing Parquet files directly."""

from deltalake import DeltaTable
from pyspark.sql.types import StructType

from medallion_resources.errors import ResourceError

# Some of these are harmless only while unused, which is checked apart.
_READABLE = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping", "variantType"}
_WRITABLE = _READABLE | {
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


def require_readable(name: str, table: DeltaTable) -> None:
    features = set(table.protocol().reader_features or ()) - _READABLE
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if features:
        raise ResourceError(
            f"{name} uses the Delta feature {', '.join(sorted(features))}, which cannot be read here. "
            "Copy it to a table without that feature."
        )


def require_writable(name: str, table: DeltaTable, schema: StructType, removing: bool) -> None:
    require_readable(name, table)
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
