"""Which Delta table features we support. A table with any other feature is refused.

There are three levels. A *readable* table can be a pipeline's input. In a *plain* table, each Parquet file can also be
read by itself. A *writable* table is plain, and asks nothing of its writers that we do not do.
"""

from pyspark.sql.types import StructType

from medallion_resources.delta.protocol.delta_rs import DeltaRsTable
from medallion_resources.errors import ResourceError

# Some of these features are harmless only while the table does not use them. The functions below check for that.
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
_LEFT_BY_DROP = "checkpointProtection"
MAPPING_MODE = "delta.columnMapping.mode"


def require_readable(name: str, table: DeltaRsTable) -> None:
    """Raise `ResourceError` if the table needs a reader feature that we lack."""
    if features := table.reader_features() - _READABLE:
        raise ResourceError(
            f"{name} uses the Delta feature {', '.join(sorted(features))}, which cannot be read here. "
            "Copy it to a table without that feature."
        )


def require_plain(name: str, table: DeltaRsTable) -> None:
    """Raise `ResourceError` unless each file holds just rows of the table, under the table's names and types."""
    features = table.reader_features() - _PLAIN
    if table.metadata().configuration.get(MAPPING_MODE, "none") != "none":
        features.add("columnMapping")
    if features:
        raise ResourceError(
            f"{name} uses the Delta feature {', '.join(sorted(features))}, which a pipeline can read but cannot keep "
            f"in a table of its own. {_how_to_drop(features)}"
        )


def require_writable(name: str, table: DeltaRsTable, schema: StructType, removing: bool) -> None:
    """Raise `ResourceError` if a write would break a feature of the table. `removing` says if it removes rows."""
    require_plain(name, table)
    properties = table.metadata().configuration
    features = (table.writer_features() or set()) - _WRITABLE
    if _LEFT_BY_DROP in features:
        raise ResourceError(
            f"{name} uses the Delta feature {_LEFT_BY_DROP}, which DROP FEATURE leaves behind, and with which a "
            f"pipeline can read a table but cannot write it. {_how_to_drop({_LEFT_BY_DROP})}"
        )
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


def _how_to_drop(features: set[str]) -> str:
    """The advice for getting rid of these features.

    Without TRUNCATE HISTORY, dropping a feature adds checkpointProtection, under which delta-rs cannot write.
    """
    statements = " and ".join(f"ALTER TABLE … DROP FEATURE {each} TRUNCATE HISTORY" for each in sorted(features))
    return f"In Delta-Spark or Databricks, run {statements}. If that tells you to wait, run it again after 24 hours."
