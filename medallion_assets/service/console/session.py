"""What the statements of `medallion sql` run on, and how they read tables."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.sql.query import SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import find_references
from medallion_assets.model.errors import Refused
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.update.inputs.tables import read_all_rows
from medallion_quality.errors import nearest
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.engine import Engine

RESOLVER = resolver_for({})


@dataclass(frozen=True)
class Session:
    """A lake and an engine. `naming` gives a table name the schema and the catalog that it lacks."""

    lake: Lake
    engine: Engine
    naming: Naming

    def naming_first(self, tables: Iterable[str]) -> "Session":
        """The session for a statement on these tables. In a lake with no first catalog yet, theirs is taken for it."""
        return replace(self, lake=self.lake.naming_first(tables))

    def query(self, text: str, source_location: SourceLocation) -> DataFrame:
        """The rows of a query, which may read any table in the lake."""
        template = find_references(text, source_location, self.naming)
        session = self.naming_first(reference.name for reference in template.references if reference.name)
        frames = []
        for reference in template.references:
            if reference.stream or reference.name is None:
                raise Refused("STREAM and read_files belong in a pipeline. Run them with medallion run.")
            frames.append(read_all_rows(self.engine, session.open(reference.name, f"{reference.name} ")))
        return SqlQuery(template.text, source_location).frame(self.engine.spark, frames, RESOLVER)

    def tables_read_by(self, text: str, source_location: SourceLocation) -> list[str]:
        """The names of the tables that a query reads."""
        return [each.name for each in find_references(text, source_location, self.naming).references if each.name]

    def open(self, name: str, subject: str = "") -> TableVersion:
        """The table's latest version. If there is none, raise `Refused` with a message that starts with `subject`."""
        if table := self.lake.open(name):
            return table
        raise Refused(f"{subject}is not in the lake at {self.lake.root}. {nearest(name, self.lake.tables())}")
