"""What the statements of `medallion sql` run on, and how they read tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.catalog.events import event_log
from medallion_assets.catalog.events.finding import tables_in_log, why_no_log
from medallion_assets.catalog.profiles.view import profile_rows, table_profiled_in
from medallion_assets.frontends.lakeflow.project.declarations import Reference
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.sql.json_paths import without_json_paths
from medallion_assets.frontends.lakeflow.sql.query import SqlQuery
from medallion_assets.frontends.lakeflow.sql.references import find_references
from medallion_assets.model.errors import ErrorAtLine, Refused
from medallion_assets.model.events.names import is_call_of_event_log
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.service.console.as_of import take_out_as_of
from medallion_assets.service.reading.finding import open_named, wait_for_pending_commit
from medallion_assets.service.reading.time_travel import AsOf, ChosenVersion, choose_version
from medallion_assets.update.inputs.tables import read_all_rows
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.engines.engine import Engine

RESOLVER = resolver_for({})


@dataclass(frozen=True)
class View:
    """A query that CREATE VIEW has named, with the session as it was before. It is run each time that it is read."""

    text: str
    source_location: SourceLocation
    session: "Session"


@dataclass(frozen=True)
class Read:
    """One `reference` of a query to a table or a view, and the version that an AS OF clause asks for."""

    reference: Reference
    as_of: AsOf | None


@dataclass(frozen=True)
class Query:
    """A query's `sql`, its `reads` of tables and views, and the rows of each of those as its `inputs`."""

    sql: SqlQuery
    reads: Sequence[Read]
    inputs: Sequence[DataFrame]
    engine: Engine

    def rows_from(self, inputs: Sequence[DataFrame]) -> DataFrame:
        return self.sql.frame(self.engine.spark, inputs, RESOLVER)


@dataclass(frozen=True)
class Session:
    """A lake and an engine. `naming` gives a table name the schema and the catalog that it lacks."""

    lake: Lake
    engine: Engine
    naming: Naming
    show_sensitive: bool = False
    # A temporary view has a name of one part, which is found whichever schema is in use.
    views: Mapping[str, View] = field(default_factory=dict)
    # The tables that the present statement has opened, and that its errors may quote. Copies of a session share it.
    opened: set[str] = field(default_factory=set)
    # The columns of all that the present statement reads, from which to suggest one. Copies share this too.
    columns_read: set[str] = field(default_factory=set)

    def naming_first(self, tables: Iterable[str]) -> "Session":
        """The session for a statement on these tables. In a lake with no first catalog yet, theirs is taken for it."""
        return replace(self, lake=self.lake.naming_first(tables))

    def with_view(self, name: str, text: str, source_location: SourceLocation) -> "Session":
        """The session with one more view. The names in its query keep the meaning that they have now."""
        return replace(self, views={**self.views, name: View(text, source_location, self)})

    def query(self, text: str, source_location: SourceLocation) -> DataFrame:
        """The rows of a query, which may read the session's views, and any table, event log or profiles in the lake."""
        query = self.parsed(text, source_location)
        return query.rows_from(query.inputs)

    def parsed(self, text: str, source_location: SourceLocation) -> Query:
        """A query, with the rows of the tables and views that it reads."""
        sql, reads = self._parse(text, source_location)
        session = self._for_reads(reads)
        frames = [session._read(read) for read in reads]
        self.columns_read.update(column for frame in frames for column in frame.columns)
        return Query(sql, reads, frames, self.engine)

    def tables_read_by(self, text: str, source_location: SourceLocation) -> list[str]:
        """The names of the tables that a query reads, also through views.

        An earlier version of a table also stands for the tables whose sensitive values it may have.
        """
        names = []
        _, reads = self._parse(text, source_location)
        for read in reads:
            reference = read.reference
            if view := self.view_for(reference):
                names += view.session.tables_read_by(view.text, view.source_location)
            elif reference.name:
                names.append(table_profiled_in(self.lake, reference.name) or reference.name)
                if read.as_of is not None:
                    names += self._for_reads(reads).version_for(read).marked_sources
        return names

    def open(self, name: str, subject: str = "") -> TableVersion:
        """The table's latest version. If there is none, raise `Refused` with a message that starts with `subject`."""
        table = open_named(self.lake, name, subject)
        self.opened.add(name)
        return table

    def version_for(self, read: Read) -> ChosenVersion:
        """The version that a query reads of a stored table."""
        name = read.reference.name or ""
        if read.as_of is None:
            wait_for_pending_commit(self.lake, name)
        chosen = choose_version(self.lake, self.open(name, f"{name} "), read.as_of, self.show_sensitive)
        self.opened.update(chosen.marked_sources)
        return chosen

    def is_derived(self, name: str) -> bool:
        """Whether the name is that of an event log or of profiles, whose rows are worked out for each query."""
        return bool(tables_in_log(self.lake, name) or table_profiled_in(self.lake, name))

    def _parse(self, text: str, source_location: SourceLocation) -> tuple[SqlQuery, list[Read]]:
        tokens = Tokens.of(without_json_paths(Tokens.of(text, source_location)), source_location)
        plain_sql, versions = take_out_as_of(tokens, self.engine.timezone)
        template = find_references(plain_sql, source_location, self.naming)
        if misplaced := versions.keys() - set(template.name_ends):
            problem = "AS OF has to come right after the name of a stored table, and before its alias."
            raise ErrorAtLine(tokens.location_at(min(misplaced)), problem)
        reads = [*map(Read, template.references, map(versions.get, template.name_ends))]
        return SqlQuery(template.text, source_location), reads

    def _for_reads(self, reads: Sequence[Read]) -> "Session":
        references = [read.reference for read in reads]
        return self.naming_first(each.name for each in references if each.name and not self.view_for(each))

    def view_for(self, reference: Reference) -> View | None:
        """The view that a name in a query means, or None if it means a table."""
        temporary = self.views.get(reference.table) if reference.bare else None
        return temporary or self.views.get(reference.name or "")

    def _read(self, read: Read) -> DataFrame:
        reference, name = read.reference, read.reference.name
        if reference.stream or name is None:
            raise Refused("STREAM and read_files belong in a pipeline. Run them with medallion run.")
        if read.as_of is not None and (self.view_for(reference) or self.is_derived(name)):
            raise Refused(f"{reference.table} is not a stored table, so it has no versions to read with AS OF.")
        if view := self.view_for(reference):
            return view.session.query(view.text, view.source_location)
        if tables := tables_in_log(self.lake, name):
            return self.engine.spark.createDataFrame(event_log.event_rows(self.lake, tables), event_log.SCHEMA)
        if profiled := table_profiled_in(self.lake, name):
            return self.engine.spark.createDataFrame(profile_rows(self.lake, profiled))
        if is_call_of_event_log(name) and not self.lake.has_log(name):
            raise Refused(why_no_log(self.lake, name))
        return read_all_rows(self.engine, self.version_for(read).table)
