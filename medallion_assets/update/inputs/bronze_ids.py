"""Translating between a bronze row's id and where the row is stored.

Users and decisions know a bronze row by an id that follows from its source (`source_ids.py`). The rows downstream know
it by its table's number and its position, which change when the table is dropped and loaded again. The ledgers of the
bronze tables tie the two together. A source without files has no ledger, so its rows are read.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import Decision, Decisions
from medallion_assets.catalog.layout.quarantine_columns import table_of_quarantine
from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.catalog.state import state_of
from medallion_assets.model.node import Node
from medallion_quality.python_values import python_rows
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, NO_BRONZE, ROW, RowIds, batch_and_place, position
from medallion_resources.delta.skipping import files_within
from medallion_resources.delta.table_version import TableVersion
from medallion_resources.sources.column_names import FILE_PATH, PROVENANCE, RAW_TEXT, ROW_NUMBER
from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.sources.source_ids import (
    content_part,
    delivery_and_place,
    is_record_of,
    record_id,
    with_whole_path,
)

# A bronze table's number, and a position in that table.
SourceRow = tuple[int, int]


def landed_columns(columns: Iterable[str], place_column: str) -> list[str]:
    """Those of a bronze table's columns that have values from the source, and not ones that loading has added.

    `place_column` has a row's place in its file: `ROW` in a bronze table, and `ROW_NUMBER` among its malformed records.
    """
    if place_column == ROW_NUMBER:
        return [RAW_TEXT]
    return [name for name in columns if name not in (*PROVENANCE, BATCH, ROW)]


def landed_values(row: Mapping[str, Any], place_column: str) -> dict[str, str]:
    """The values that a bronze row landed with, without NULLs. `place_column` is `ROW_NUMBER` for a malformed one."""
    if place_column == ROW_NUMBER:
        return {RAW_TEXT: row[RAW_TEXT] or ""}
    return {name: row[name] for name in landed_columns(row, place_column) if row[name] is not None}


def id_in_own_table(row: Mapping[str, Any], place_column: str, delivery_ids: Mapping[int, str]) -> str:
    """The id of a bronze row or a malformed record, given the id of each of its table's deliveries by batch number."""
    if row[BATCH] in delivery_ids:
        return f"{delivery_ids[row[BATCH]]}-{row[place_column]}"
    return record_id(row[FILE_PATH], landed_values(row, place_column))


@dataclass(frozen=True)
class _Delivered:
    """A delivery, with the ledger that has it."""

    loads: Loads
    delivery: Delivery
    is_withdrawn: bool


class BronzeIds:
    """The ids of the rows of the bronze tables that one table is made from. Nothing is read until it is needed."""

    def __init__(self, lake: Lake, node: Node, loads: Loads | None = None) -> None:
        """For a bronze table that is being loaded, `loads` is its next ledger."""
        self._lake, self._node, self._next_loads = lake, node, loads

    def of_delivery(self, table_number: int, batch: int) -> str | None:
        """The id of a delivery, or None if no ledger has it."""
        delivery = self._deliveries.get(table_number, {}).get(batch)
        if delivery is None:
            return None
        others = (number for number in self._deliveries if number != table_number)
        is_shared = any(delivery.id in self._delivery_ids[number] for number in others)
        return with_whole_path(delivery.id, delivery.shown) if is_shared else delivery.id

    def of_rows(self, source_rows: Iterable[SourceRow]) -> dict[SourceRow, str]:
        """The id of each of these rows. A row that is in none of the bronze tables is left out."""
        ids, without_delivery = {}, set()
        for table_number, at in source_rows:
            batch, place = batch_and_place(at)
            if delivery_id := self.of_delivery(table_number, batch):
                ids[table_number, at] = f"{delivery_id}-{place}"
            elif table_number != NO_BRONZE:
                without_delivery.add((table_number, at))
        if without_delivery:
            ids |= self._records(source_rows=without_delivery)
        return ids

    def first_size(self, source_row: SourceRow) -> int | None:
        """The size that the row's file had when it was first loaded and got its id. None if no ledger has the row."""
        found = self._by_batch.get((source_row[0], batch_and_place(source_row[1])[0]))
        if found is None:
            return None
        first_part = self._by_id[found.delivery.id][0].delivery
        return first_part.first_size or first_part.size

    def has_ledger(self, table_number: int) -> bool:
        return any(loads.table_number == table_number and loads.has_ledger for loads in self._ledgers.values())

    def rows_of(self, decision: Decision) -> list[SourceRow]:
        """Where the bronze row of a fix or a dismissal is now. The list is empty if it is in none of the tables.

        A row of a withdrawn file has the position that it will have if the file is brought back.
        """
        assert decision.source_row
        if decision.bronze_id is None:  # Its numbers hold for as long as its bronze table is not dropped.
            table_number, at = decision.source_row
            is_there = table_number == NO_BRONZE or self._has_batch(table_number, batch_and_place(at)[0])
            return [decision.source_row] if is_there else []
        delivery_id, place = delivery_and_place(decision.bronze_id)
        for part in self._parts(delivery_id, decision):
            if place <= part.delivery.last_row:
                return [(part.loads.table_number, position(part.delivery.batch, place))]
        return self._records_of(decision)

    def is_withdrawn(self, decision: Decision) -> bool:
        """Whether the decision's row is in a withdrawn file."""
        found = (self._by_batch.get((number, batch_and_place(at)[0])) for number, at in self.rows_of(decision))
        return any(each and each.is_withdrawn for each in found)

    def _has_batch(self, table_number: int, batch: int) -> bool:
        if self.has_ledger(table_number):
            return (table_number, batch) in self._by_batch
        return any(loads.table_number == table_number for loads in self._ledgers.values())

    def _parts(self, delivery_id: str, decision: Decision) -> Sequence[_Delivered]:
        """The deliveries of the one file that the decision's id names, in order. A file that has grown has several."""
        equal_files = self._by_content.get(content_part(delivery_id), [])
        parts = self._by_id.get(delivery_id) or [
            each for each in equal_files if with_whole_path(each.delivery.id, each.delivery.shown) == delivery_id
        ]
        if len({each.loads.table_number for each in parts}) > 1:  # Another source has got an equal file since.
            assert decision.source_row
            in_own_table = [each for each in parts if each.loads.table_number == decision.source_row[0]]
            parts = in_own_table or [each for each in parts if each.delivery.shown == decision.file]
        if parts:
            return parts
        # The file may have been renamed before its table was dropped. It is known by its content, if that is unique.
        is_unique = len({(each.loads.table_number, each.delivery.id) for each in equal_files}) == 1
        if is_unique and not equal_files[0].loads.loads_repeats and self._is_same_source(equal_files[0], decision):
            return equal_files
        return []

    def _is_same_source(self, found: _Delivered, decision: Decision) -> bool:
        """Whether the delivery is in the folder that the decision's file was in, as far as the decision tells."""
        return decision.file is None or decision.file.startswith(found.loads.path_prefix or "")

    @cached_property
    def _ledgers(self) -> dict[str, Loads]:
        """What each bronze table has loaded, by its name."""
        if self._next_loads:
            return {self._node.name: self._next_loads}
        names = {self._node.name, *self._node.inputs, *map(table_of_quarantine, self._node.inputs)}
        for name in names - {self._node.name}:
            names.update(state_of(self._lake.open(name)).progress.upstream)
        states = {name: state_of(self._lake.open(name)) for name in sorted(names)}
        return {name: state.loads for name, state in states.items() if state.kind_name == "bronze"}

    @cached_property
    def _deliveries(self) -> dict[int, dict[int, Delivery]]:
        """The deliveries, by table number and batch. Any update with a rejected row needs this, so it is kept cheap."""
        return {
            loads.table_number: {each.batch: each for each in (*loads.deliveries, *loads.withdrawn)}
            for loads in self._ledgers.values()
        }

    @cached_property
    def _delivery_ids(self) -> dict[int, set[str]]:
        return {number: {each.id for each in by_batch.values()} for number, by_batch in self._deliveries.items()}

    @cached_property
    def _by_batch(self) -> dict[tuple[int, int], _Delivered]:
        found: dict[tuple[int, int], _Delivered] = {}
        for loads in self._ledgers.values():
            found |= {(loads.table_number, each.batch): _Delivered(loads, each, False) for each in loads.deliveries}
            found |= {(loads.table_number, each.batch): _Delivered(loads, each, True) for each in loads.withdrawn}
        return found

    @cached_property
    def _by_id(self) -> dict[str, list[_Delivered]]:
        return self._grouped(lambda delivery: delivery.id)

    @cached_property
    def _by_content(self) -> dict[str, list[_Delivered]]:
        return self._grouped(lambda delivery: content_part(delivery.id))

    def _grouped(self, key: Callable[[Delivery], str]) -> dict[str, list[_Delivered]]:
        groups = defaultdict(list)
        for batch in sorted(self._by_batch):
            groups[key(self._by_batch[batch].delivery)].append(self._by_batch[batch])
        return dict(groups)

    def _records_of(self, decision: Decision) -> list[SourceRow]:
        """Where a decision's row is in the tables whose sources have no files."""
        assert decision.bronze_id
        found = self._decided_records.get(decision.bronze_id)
        if found or decision.file in self._decided_paths:
            return found or []
        return self._all_records.get(decision.bronze_id, [])

    @cached_property
    def _decided_paths(self) -> set[str]:
        """The `source_file_path` of each record that the table has a decision about, where the decision tells."""
        if all(loads.has_ledger for loads in self._ledgers.values()):
            return set()
        decisions = Decisions.of(self._lake, self._node).active.values()
        return {each.file for each in decisions if each.file and is_record_of(each.bronze_id or "", each.file)}

    @cached_property
    def _decided_records(self) -> dict[str, list[SourceRow]]:
        return _rows_by_id(self._records(paths=self._decided_paths) if self._decided_paths else ())

    @cached_property
    def _all_records(self) -> dict[str, list[SourceRow]]:
        return _rows_by_id(self._records())

    def _records(
        self, source_rows: Collection[SourceRow] | None = None, paths: Collection[str] | None = None
    ) -> Iterator[tuple[SourceRow, str]]:
        """The rows and malformed records of the tables whose sources have no files, each with its id.

        Working out an id is slow, so `source_rows` or `paths` can say which rows are wanted.
        """
        for name, loads in self._ledgers.items():
            if loads.has_ledger:
                continue
            # A table that is downstream meets no malformed record. One that was fixed is a row there.
            table, place_column = (self._node.quarantine_name, ROW_NUMBER) if name == self._node.name else (name, ROW)
            stored = self._lake.open(table)
            if stored is None:
                continue
            if source_rows is None:
                chunks = _rows_with_paths(stored, paths, place_column)
            else:
                positions = [at for table_number, at in source_rows if table_number == loads.table_number]
                chunks = _rows_at(stored, RowIds(loads.table_number, positions=positions), place_column)
            for row in (row for rows in chunks for row in python_rows(rows)):
                source_row = (loads.table_number, position(row[BATCH], row[place_column]))
                yield source_row, id_in_own_table(row, place_column, {})


def _rows_by_id(records: Iterable[tuple[SourceRow, str]]) -> dict[str, list[SourceRow]]:
    found = defaultdict(list)
    for source_row, row_id in records:
        found[row_id].append(source_row)
    return dict(found)


def _rows_at(table: TableVersion, wanted: RowIds, place_column: str) -> Iterator[Any]:
    """Yield Arrow batches with the wanted rows, and only the columns of which their ids are made."""
    batches = {batch_and_place(at)[0] for at in wanted.positions}
    for data_file in files_within(table, BATCH, [(batch, batch) for batch in batches], or_null=False):
        file = StagedFile.at(table.locate(data_file))
        if any(pc.is_in(rows[BATCH], pa.array(batches, pa.int64())).true_count for rows in file.batches([BATCH])):
            for rows in file.batches(_id_columns(file, place_column)):
                yield rows.filter(wanted.mask(rows, (BATCH, place_column)))


def _rows_with_paths(table: TableVersion, paths: Collection[str] | None, place_column: str) -> Iterator[Any]:
    """Like `_rows_at`, for the rows that have one of these paths, or for all rows."""
    wanted = pa.array(paths or (), pa.string())
    for file in (StagedFile.at(table.locate(data_file)) for data_file in table.files):
        if paths is None:
            yield from file.batches(_id_columns(file, place_column))
        elif any(pc.is_in(rows[FILE_PATH], wanted).true_count for rows in file.batches([FILE_PATH])):
            for rows in file.batches(_id_columns(file, place_column)):
                yield rows.filter(pc.is_in(rows[FILE_PATH], wanted))


def _id_columns(file: StagedFile, place_column: str) -> list[str]:
    return [FILE_PATH, BATCH, place_column, *landed_columns(file.schema.names, place_column)]
