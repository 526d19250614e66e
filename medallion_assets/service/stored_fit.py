"""For `medallion check`: whether a run would accept today's definition for the table that is stored."""

from pyspark.sql.types import StructType

from medallion_assets.model.run import RefreshRequest
from medallion_assets.update.kinds.derived import DerivedStrategy
from medallion_assets.update.writers import evolution
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine


def require_fit(lake: Lake, engine: Engine, strategy: DerivedStrategy, columns: StructType) -> None:
    """Raise what the next update would, if the stored rows cannot follow the table's kind, flows or `columns`."""
    node = strategy.node
    stored = lake.open(node.name)
    if stored is None:
        return
    evolution.require_same_kind(node, stored, full_refresh=False)
    plan = strategy.plan(lake, stored, RefreshRequest(engine))
    kept = plan.kept_rows if node.table.kind.is_incremental else None
    schema = evolution.declared_schema(node, columns)
    evolution.require_writable_as(engine, stored, kept, schema, evolution.partition_columns(node, schema.fields))
