"""The IO manager that lets a user's own asset take one of our tables as an argument."""

from typing import Any

import dagster as dg
from pyspark.sql import DataFrame

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.resources import Session
from medallion_assets.update.inputs.tables import read_all_rows
from medallion_resources.delta.protocol.files import DataFile
from medallion_resources.delta.table_version import TableVersion

_ALL_ROWS = "ask for all rows with AssetIn(…, partition_mapping=AllPartitionMapping())."


class TableReader(dg.IOManager):
    """Loads a table as the type that the argument is annotated with.

    That may be a Spark or pandas DataFrame, a DeltaTable, or an Arrow table, reader or dataset. An argument with no
    annotation gets an Arrow table.
    """

    def __init__(self, session: Session) -> None:
        self._run = session.run

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """There is nothing to write, because the step has committed its tables itself."""

    def load_input(self, context: dg.InputContext) -> Any:
        from dagster_deltalake import DeltaLakePyArrowTypeHandler

        pipeline, wanted = self._run.pipeline, context.dagster_type.typing_type
        name = next(each for each in (*pipeline.nodes, *pipeline.quarantines) if asset_key(each) == context.asset_key)
        version = self._run.lake.open(name)
        if version is None:
            raise dg.Failure(f"{name} has not been loaded yet.")
        files = self._files_of_partitions(context, version)
        if wanted is DataFrame:
            return read_all_rows(self._run.engine, version, files)
        table = version.for_user()
        if wanted is type(table) and files is not None:
            raise dg.Failure(f"A DeltaTable has all partitions of {name}. Take it as a DataFrame, or: {_ALL_ROWS}")
        if wanted is type(table):
            return table
        dataset = table.to_pyarrow_dataset()
        if files is not None:
            from pyarrow.dataset import FileSystemDataset  # It imports pandas, which most commands do without.

            paths = {file.path for file in files}
            fragments = [each for each in dataset.get_fragments() if each.path in paths]
            dataset = FileSystemDataset(fragments, dataset.schema, dataset.format, dataset.filesystem)
        if wanted is not Any and isinstance(wanted, type) and isinstance(dataset, wanted):
            return dataset
        rows = dataset.scanner(columns=shown(version.schema).names).to_reader()
        if getattr(wanted, "__module__", "").startswith("pandas"):
            return rows.read_pandas()
        return rows.read_all() if wanted is Any else DeltaLakePyArrowTypeHandler().from_arrow(rows, wanted)

    def _files_of_partitions(self, context: dg.InputContext, table: TableVersion) -> list[DataFile] | None:
        """The files of the partitions that a partitioned asset is run for. None if the asset is to get all rows."""
        reader = dagster_internals.reads_by_partition(context)
        if reader is None:
            return None
        node = self._run.pipeline.nodes.get(table.name)
        partitioning = node.table.partitioning if node else None
        if partitioning is None:
            raise dg.Failure(
                f"{reader.to_user_string()} is partitioned, and it is not known which rows of {table.name} are those "
                f"of a partition. Give that table partition_by= and a matching partitions_def=, or: {_ALL_ROWS}",
                allow_retries=False,
            )
        if not set(map(str.lower, partitioning.dimensions)) <= set(map(str.lower, table.partition_by)):
            raise dg.Failure(f"{table.name} is not stored by its partitions yet. Update it first.", allow_retries=False)
        keys = set(context.asset_partition_keys)
        return [file for file in table.files if partitioning.key_of(file.partition, table.schema) in keys]


class TableReaderResource(dg.ConfigurableIOManagerFactory[TableReader]):
    """Reads the pipeline's Delta tables"""

    session: dg.ResourceDependency[Session]

    def create_io_manager(self, context: dg.InitResourceContext) -> TableReader:
        return TableReader(self.session)
