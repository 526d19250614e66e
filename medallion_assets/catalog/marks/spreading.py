"""Spreading the declared marks over a lake's tables, along the lineage of their columns.

A mark first goes upstream, to the columns that the marked one is made from. Then it goes downstream from all of those.
Where a table's lineage is not known, each of its columns may be made from any column of its inputs.
In a bronze table, a mark also goes to each column that may be the marked one under a new name.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from medallion_assets.catalog.layout.quarantine_columns import MALFORMED_SCHEMA, REJECT_FIELDS
from medallion_assets.model.marks.columns import SensitiveColumns, column_key
from medallion_resources.delta.layout.marks import ANY_COLUMN, OWN_STEP, Marks, Source
from medallion_resources.delta.layout.names import main_table_of
from medallion_resources.delta.layout.record import TableRecord
from medallion_resources.delta.streams.change_feed import FEED_FIELDS
from medallion_resources.sources.column_names import RAW_TEXT, REASON

# The columns that we add, and that have no value from a row.
_OWN_COLUMNS = frozenset(field.name for field in (*REJECT_FIELDS, *MALFORMED_SCHEMA, *FEED_FIELDS)) - {RAW_TEXT, REASON}
_OF_DECISIONS = frozenset(["action", "row_id", "file", "decided_by", "decided_at", "reason"])
# The columns of a quarantine or a table of fixes that may have any of a row's values.
_WHOLE_ROWS = frozenset([RAW_TEXT, "old_values", "new_values", "_detail", "_row_key"])
_NONE = SensitiveColumns()


class _Step(NamedTuple):
    table: str
    name: str = OWN_STEP


class LakeMarks:
    """The sensitive columns of all `tables`, which are given and asked for by their full names.

    `elsewhere` has those of tables that other lakes keep.
    """

    def __init__(self, tables: Mapping[str, TableRecord], elsewhere: Mapping[str, SensitiveColumns]) -> None:
        self._tables = tables
        self._sources: dict[_Step, dict[str, list[Source]]] = {}
        self._sensitive: dict[_Step, SensitiveColumns] = defaultdict(SensitiveColumns)
        self._sensitive |= {_Step(table): columns for table, columns in elsewhere.items()}
        # The steps that a marked column is made from, where it is not known from which of their columns.
        self._suspected: set[_Step] = set()
        declared = [marks for entry in tables.values() for marks in entry.marks.values()]
        self.exist = bool(elsewhere) or any(marks.sensitive or marks.patterns for marks in declared)
        self._awaits_lineage = any(
            entry.marks and entry.reads and not (entry.is_made_by_sql or _has_lineage(entry))
            for entry in tables.values()
        )
        if self.exist:
            for table, entry in tables.items():
                self._sources |= {_Step(table, name): columns for name, columns in _sources_of(entry).items()}
            self._spread_upstream()
            self._spread_downstream()

    def marked(self, table: str) -> SensitiveColumns:
        """The columns of a table that marks have reached, or of its quarantine, its fixes or its change table."""
        return self._of_store(table, suspected=set())

    def masked(self, table: str) -> SensitiveColumns:
        """The `marked` columns, and those that a marked column downstream may be made from."""
        return self._of_store(table, self._suspected)

    def settled(self, table: str) -> SensitiveColumns:
        """The `masked` columns, without those that are so only until a marked table downstream has been updated."""
        return self.marked(table) if self._awaits_lineage else self.masked(table)

    def on_the_way_to(self, table: str) -> SensitiveColumns:
        """The masked columns of a table, and of its inputs, views and queries."""
        columns = self._on_the_way(table)
        for name in (table, *self._tables.get(table, TableRecord()).reads):
            columns |= self.masked(name)
        return columns

    def unused_landed_columns(self, name: str) -> SensitiveColumns:
        """In the source rows of a table or its quarantine: the landed columns that none of the table's is made from.

        No mark can reach those, and one of them may be a sensitive column that the supplier has renamed.
        """
        table = self._main_table(name)
        inputs = self._tables.get(table, TableRecord()).reads
        if all(self._tables.get(each, TableRecord()).reads for each in inputs):  # None of its inputs is bronze.
            return _NONE
        to_visit = [(_Step(table), key) for key in self._sources.get(_Step(table), {})]
        used = set()
        while to_visit:
            step, key = visit = to_visit.pop()
            if visit not in used and step.table == table:
                sources = self._sources.get(step, {}).get(key, [])
                to_visit += [(self._step_of(source, step), source.column) for source in sources]
            used.add(visit)
        return SensitiveColumns(others_are_in_doubt=True, safe=_OWN_COLUMNS.union(key for _, key in used))

    def _of_store(self, name: str, suspected: set[_Step]) -> SensitiveColumns:
        table = self._main_table(name)
        columns = self._sensitive.get(_Step(table), _NONE)
        rows_of = [table] if name == table else [table, *self._tables[table].reads]
        if any(_Step(each) in suspected for each in rows_of):
            columns |= SensitiveColumns(others_are_in_doubt=True)
        if name != table and (columns := columns | self._on_the_way(table)):
            safe = _OF_DECISIONS if "_fixes" in name.removeprefix(table) else {REASON}
            columns = replace(columns, marked=columns.marked | _WHOLE_ROWS, safe=columns.safe | safe)
        return replace(columns, safe=columns.safe | _OWN_COLUMNS) if columns.others_are_in_doubt else columns

    def _on_the_way(self, table: str) -> SensitiveColumns:
        """The marked columns of a table's steps, and of its inputs."""
        entry = self._tables.get(table, TableRecord())
        columns = _NONE
        for step in (*(_Step(table, name) for name in _sources_of(entry)), *map(_Step, entry.reads)):
            columns |= self._sensitive.get(step, _NONE)
        return replace(columns, safe=columns.safe | _OWN_COLUMNS) if columns.others_are_in_doubt else columns

    def _main_table(self, name: str) -> str:
        main_table = main_table_of(name)
        return main_table if name not in self._tables and main_table in self._tables else name

    def _marks(self, step: _Step) -> Marks:
        return self._tables.get(step.table, TableRecord()).marks.get(step.name, Marks())

    def _spread_upstream(self) -> None:
        to_visit = []
        for step, columns in self._sources.items():
            marks = self._marks(step)
            is_misspelled = bool(set(self._tables[step.table].unmatched_marks) & set(marks.sensitive))
            keys = frozenset(map(column_key, marks.sensitive))
            # Without a lineage, the names that a contract reads are the best that is known.
            other_keys = frozenset(map(column_key, marks.other_names if ANY_COLUMN in columns else ()))
            declared = SensitiveColumns(keys | other_keys, frozenset(marks.patterns))
            self._sensitive[step] |= replace(declared, others_are_in_doubt=is_misspelled)
            to_visit += [(step, key) for key in {*declared.marked, *declared.among(columns)}]
            if marks.patterns and ANY_COLUMN in columns:
                to_visit.append((step, ANY_COLUMN))

        visited = set()
        while to_visit:
            step, key = visit = to_visit.pop()
            if visit in visited:
                continue
            visited.add(visit)
            columns = self._sources.get(step, {})
            if key == ANY_COLUMN:
                sources = [source for each in columns.values() for source in each]
                to_visit += [(self._step_of(source, step), ANY_COLUMN) for source in sources]
                continue
            self._sensitive[step] |= SensitiveColumns(frozenset([key]))
            if key in map(column_key, self._marks(step).cleared):
                continue
            for source in columns.get(key, columns.get(ANY_COLUMN, [])):
                is_unknown = source.column == ANY_COLUMN  # The likeliest source then has the same name.
                to_visit.append((self._step_of(source, step), key if is_unknown else source.column))
                # A copy by `medallion sql` never gets a lineage, and is not to mask all that it has read for good.
                if is_unknown and not self._tables[step.table].is_made_by_sql:
                    to_visit.append((self._step_of(source, step), ANY_COLUMN))
        self._suspected = {step for step, key in visited if key == ANY_COLUMN}

    def _spread_downstream(self) -> None:
        """Go over all steps until none gains a mark. Over time, tables may have read each other in a circle."""
        has_changed = True
        while has_changed:
            has_changed = False
            for step in self._sources:
                before = self._sensitive[step]
                self._sensitive[step] = before | self._inherited(step)
                has_changed |= self._sensitive[step] != before

    def _inherited(self, step: _Step) -> SensitiveColumns:
        columns, cleared = self._sources[step], frozenset(map(column_key, self._marks(step).cleared))
        inputs: dict[tuple[str | None, str], SensitiveColumns] = {}
        reached = set()
        for key, sources in columns.items():
            for source in sources:
                if (origin := (source.table, source.step)) not in inputs:
                    of_step = self._sensitive.get(_Step(step.table, source.step), _NONE)
                    inputs[origin] = self.marked(source.table) if source.table else of_step
                if inputs[origin] and (source.column == ANY_COLUMN or source.column in inputs[origin]):
                    reached.add(key)
        if step.name == OWN_STEP:
            renames = self._tables[step.table].possible_renames
            reached |= {new for new, missing in renames.items() if self._sensitive[step].among(missing)}
        marked = frozenset(reached - cleared - {ANY_COLUMN})
        if ANY_COLUMN not in reached:
            return SensitiveColumns(marked)
        return SensitiveColumns(marked, others_are_in_doubt=True, safe=cleared.union(columns))

    def _step_of(self, source: Source, reader: _Step) -> _Step:
        return _Step(self._main_table(source.table)) if source.table else _Step(reader.table, source.step)


def _has_lineage(entry: TableRecord) -> bool:
    """Whether the record has a lineage of the table's columns that covers its inputs and its marked views."""
    lineage = entry.column_lineage
    return lineage is not None and lineage.reads == entry.reads and entry.marks.keys() <= lineage.sources.keys()


def _sources_of(entry: TableRecord) -> dict[str, dict[str, list[Source]]]:
    """The sources of the columns of each of a table's steps, as far as the record knows them."""
    if entry.column_lineage and _has_lineage(entry):
        return entry.column_lineage.sources
    inputs = [Source(ANY_COLUMN, table) for table in entry.reads]
    views = [step for step in entry.marks if step != OWN_STEP]
    own = [*inputs, *(Source(ANY_COLUMN, step=view) for view in views)]
    return {view: {ANY_COLUMN: inputs} for view in views} | {OWN_STEP: {ANY_COLUMN: own}}
