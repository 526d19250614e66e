"""The columns of a pipeline's sources: those in the data, those in the columns file, and how the two differ.

A *source* is a table whose columns do not follow from the code: a bronze table, or an input that something else writes.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from pyspark.sql import types as T

from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.state import state_of
from medallion_assets.frontends.yaml_files import COLUMNS_FILE
from medallion_assets.ingest.readers import reader_of
from medallion_assets.ingest.sources.source import Sample
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.service.checking.columns_file import Listing
from medallion_assets.service.checking.source_columns import SourceColumns
from medallion_assets.update.inputs import file_inference
from medallion_assets.update.inputs.file_inference import FoundColumns
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake


@dataclass(frozen=True)
class Sources:
    """Finds the columns of a pipeline's sources. Each bronze table's source is sampled once."""

    pipeline: Pipeline
    lake: Lake
    listing: Listing
    samples: dict[str, Sample] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The sources. Among them are the quarantines that a table reads, and the tables of snapshot functions."""
        nodes = self.pipeline.nodes.values()
        read = {name for node in nodes for name in node.data_inputs}
        quarantines = [name for name in self.pipeline.quarantines if name in read]
        of_functions = [node.name for node in nodes if node.has_snapshot_function and node.name in read]
        return [*self.pipeline.bronze, *self.pipeline.external, *quarantines, *of_functions]

    def listed_name(self, name: str) -> str:
        """The name under which the file lists a table, or is going to.

        An input has its catalog there, so that a misspelled catalog is noticed. A Lakeflow project's own schema changes
        with its target, so the bronze table of its files may also be listed under another schema.
        """
        if name in self.pipeline.external:
            return self.pipeline.with_catalog(name)
        node = self.pipeline.nodes.get(name)
        if node and node.table.loads_for and name not in self.listing:
            table = name.rpartition(".")[2]
            in_use = {*self.pipeline.nodes, *map(self.listed_name, self.pipeline.external)}
            alike = [each for each in self.listing if each.rpartition(".")[2] == table and each not in in_use]
            namesakes = [each for each in self.pipeline.bronze if each.rpartition(".")[2] == table]
            if len(alike) == 1 and len(namesakes) == 1:
                return alike[0]
        return name

    def columns_in_file(self, name: str) -> SourceColumns | None:
        """The table's columns in the file, or None if the file does not list the table."""
        listed = self.listing.get(self.listed_name(name))
        if listed is None:
            return None
        is_bronze = name in self.pipeline.bronze
        if is_bronze and not self._typed_readers(name):
            for column in (each for each in listed if each.kind != T.StringType()):
                raise DefinitionError(
                    f"{COLUMNS_FILE} gives the column {column.name!r} the type {column.type_text}, but a bronze table "
                    "holds text. Write STRING there, and give the type in the contract of the table that reads it."
                )
        return SourceColumns.of_listed(listed, is_bronze)

    def columns_in_data(self, name: str) -> SourceColumns | None:
        """The table's columns in the data, or None if it has none here. Records that wait to be loaded count too."""
        if name not in self.pipeline.bronze:
            stored = self.lake.open(name)
            return SourceColumns.of_schema(shown(stored.schema)) if stored else None
        sample = self.sample(name)
        if not sample.values:
            return None
        if readers := self._typed_readers(name):
            return self.as_read_by(readers[0], name)
        return SourceColumns.of_text(sample.values, sample.headers)

    def difference(self, name: str) -> str | None:
        """How the file differs from the data, if both have the table's columns and they differ."""
        listed = self.columns_in_file(name)
        found = self.columns_in_data(name) if listed else None
        if not (listed and found):
            return None
        return "; ".join(found.differences_from(listed)) or None

    def sample(self, bronze: str) -> Sample:
        if bronze not in self.samples:
            loads = state_of(self.lake.open(bronze)).loads
            self.samples[bronze] = reader_of(self.pipeline.nodes[bronze]).sample(loads)
        return self.samples[bronze]

    def as_read_by(self, reader: Node, bronze: str) -> SourceColumns:
        """A bronze table's columns with the types that a Lakeflow read gives them, by its rows or by the sample."""
        spec, stored, sample = reader.typed_files[bronze], self.lake.open(bronze), self.sample(bronze)
        types = {}
        if reader.table.kind.is_incremental:
            types = file_inference.kept_types(state_of(self.lake.open(reader.name)).progress, bronze, stored)
        if stored:
            types = file_inference.infer(spec, stored, types)
        in_paths = {*file_inference.columns_from_folders(stored), *sample.from_folders}
        from_folders = [name for name in sample.values if name in in_paths]
        found = FoundColumns(sample.values, sample.headers, sample.given_types, from_folders)
        types = file_inference.infer_from_sample(spec, found, sample.values, types)
        fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in types.items()]
        typed = SourceColumns.of_schema(T.StructType.fromJson({"fields": fields}))
        return replace(typed, headers=sample.headers, from_folders=from_folders)

    def tables_to_list(self, also: Collection[str]) -> list[str]:
        """The tables for the file: the sources, and the other tables that are listed already or in `also`."""
        others = [name for name in self.pipeline.nodes if name in self.listing or name in also]
        return list(dict.fromkeys([*self.names, *others]))

    def _typed_readers(self, bronze: str) -> list[Node]:
        return [node for node in self.pipeline.nodes.values() if bronze in node.typed_files]
