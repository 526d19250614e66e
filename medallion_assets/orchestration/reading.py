"""Letting a user's own asset take one of our tables as an argument."""

from typing import Any

import dagster as dg
from pyspark.sql import DataFrame

from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.project import Session
from medallion_assets.refresh.columns import shown
from medallion_assets.refresh.inputs import read_whole


class TableReader(dg.IOManager):
    """Gives a Spark or pandas DataFrame, an Arrow dataset or a DeltaTable by the annotation, or else an Arrow table."""

    def __init__(self, session: Session) -> None:
        self._run = session.run

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """The step has committed its tables itself."""

    def load_input(self, context: dg.InputContext) -> Any:
        from dagster_deltalake import DeltaLakePyArrowTypeHandler

        pipeline, wanted = self._run.pipeline, context.dagster_type.typing_type
        name = next(each for each in (*pipeline.nodes, *pipeline.quarantines) if asset_key(each) == context.asset_key)
        snapshot = self._run.lake.open(name)
        if snapshot is None:
            raise dg.Failure(f"{name} has not been loaded yet.")
        if wanted is DataFrame:
            return read_whole(self._run.engine, snapshot)
        table = snapshot.for_user()
        if wanted is type(table):
            return table
        dataset = table.to_pyarrow_dataset()
        if wanted is not Any and isinstance(wanted, type) and isinstance(dataset, wanted):
            return dataset
        rows = dataset.scanner(columns=shown(snapshot.schema).names).to_reader()
        if getattr(wanted, "__module__", "").startswith("pandas"):
            return rows.read_pandas()
        return rows.read_all() if wanted is Any else DeltaLakePyArrowTypeHandler().from_arrow(rows, wanted)


def table_reader(project_resource: str) -> dg.IOManagerDefinition:
    return dg.IOManagerDefinition(
        lambda context: TableReader(getattr(context.resources, project_resource)),
        required_resource_keys={project_resource},
        description="Reads the pipeline's Delta tables",
    )
