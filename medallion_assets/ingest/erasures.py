"""Recording the rows that are erased, and keeping them out of every later load in the lake.

A row of a load is an erased row if:

- it is at the erased row's place in a file with the same content, however that file is called and read; or
- it has the erased row's values, and its file has the same path; or
- it has the erased row's values, and those are enough to recognise it anywhere. Very short rows such as `7,yes` may
  be equal by chance. And an erasure that picked its rows by their file has left equal rows of other files alone.

A message, unlike a file's row, has a path of its own. It is erased if an erased row had that path, however it is read.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.erased_rows import ErasedRow, ErasedRows
from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.catalog.migrations.row_ids_format_2 import old_erased_digest
from medallion_assets.ingest.row_fingerprints import fingerprints, plain_name
from medallion_assets.update.inputs.bronze_ids import id_in_own_table, landed_columns, landed_values
from medallion_quality.python_values import python_rows
from medallion_resources.delta.copy_on_write import stage_filtered_copy
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, PLACE_BITS, batch_and_place, parse_address, position
from medallion_resources.delta.update import Update
from medallion_resources.sources.column_names import FILE_PATH, PROVENANCE
from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.sources.source_ids import content_part, is_source_id

# A row whose values have fewer characters in all is not recognised outside its own file.
_LEAST_CHARACTERS = 8
_ABOUT_THE_FILE = re.compile(rf"\b({'|'.join(PROVENANCE)})\b", re.IGNORECASE)


def erased_rows_of(lake: Lake) -> ErasedRows:
    """The lake's list of erased rows. Its first use creates it, from the erasures in format 2's tables of fixes."""
    record = ErasedRows.of(lake)
    if record.files:
        return record
    entries = []
    for name in (name for name in lake.tables() if "_fixes" in name):
        for erasure in Decisions.in_table(lake.open(name)).erasures:
            if erasure.row_id and erasure.file and erasure.detail:
                _, place = batch_and_place(parse_address(erasure.row_id)[1])
                entries.append(ErasedRow(erasure.row_id, erasure.file, place, erasure.detail["digest"]))
    return record.add(entries)


def entries_for(files: Sequence[StagedFile], place_column: str, loads: Loads, where: str) -> list[ErasedRow]:
    """The entries for the bronze rows or malformed records in these files, which the condition `where` has matched.

    There is no condition if the rows were picked one by one.
    """
    delivery_ids = {each.batch: each.id for each in (*loads.deliveries, *loads.withdrawn)}
    is_by_values = bool(where) and not _ABOUT_THE_FILE.search(where)
    entries = []
    for rows in (rows for file in files for rows in file.batches()):
        hashes = fingerprints(rows, landed_columns(rows.schema.names, place_column)).to_pylist()
        for row, fingerprint in zip(python_rows(rows), hashes, strict=True):
            row_id, values = id_in_own_table(row, place_column, delivery_ids), landed_values(row, place_column)
            columns = " ".join(sorted(map(plain_name, values)))
            is_distinctive = is_by_values and sum(map(len, values.values())) >= _LEAST_CHARACTERS
            digest = _digest(row_id, values)
            entries.append(
                ErasedRow(row_id, row[FILE_PATH], row[place_column], digest, columns, fingerprint, is_distinctive)
            )
    return entries


def record_erasure(lake: Lake, entries: Sequence[ErasedRow], withdrawn: Sequence[Delivery]) -> None:
    """Add rows and withdrawn files to the record. This comes before the commit, so the record never says too little."""
    erased_rows_of(lake).add([*entries, *(ErasedRow(each.id, each.shown) for each in withdrawn)])


def extend_to_replacement(lake: Lake, old_paths: Sequence[str], new_path: str) -> bool:
    """Keep the rows that were erased from files out of the file that replaces them. Returns whether there are any."""
    record = erased_rows_of(lake)
    entries = record.where(pc.field("file").isin(old_paths) & pc.field("digest").is_valid())
    if entries:
        record.add([replace(each, file=new_path, place=None) for each in entries])
    return bool(entries)


class ErasedRowFilter:
    """Takes the erased rows out of the staged files of one load. `loads` is the table's ledger with that load."""

    def __init__(self, update: Update, loads: Loads) -> None:
        self._update, self._loads = update, loads
        self._record = erased_rows_of(update.lake)
        self.rows_erased = 0

    def without_erased(self, files: Sequence[StagedFile], place_column: str) -> list[StagedFile]:
        """The files, with a filtered copy in the place of each that has erased rows.

        `place_column` is `ROW` for files of rows, and `ROW_NUMBER` for files of malformed records.
        """
        if not (files and self._record.entries.num_rows):
            return list(files)
        kept, erased_positions = [], self._erased_positions()
        for file in files:
            value_columns = landed_columns(file.schema.names, place_column)
            comparable = self._entries_with_columns(value_columns)
            # If no erased row had only columns that this file has, its values need not be read.
            columns = [FILE_PATH, BATCH, place_column, *(value_columns if comparable.entries.num_rows else [])]
            masks = [
                self._is_erased(rows, place_column, comparable, erased_positions) for rows in file.batches(columns)
            ]
            is_erased = pa.concat_arrays([pa.array([], pa.bool_()), *masks])
            self.rows_erased += is_erased.true_count
            kept += stage_filtered_copy(self._update, file, pc.invert(is_erased)) if is_erased.true_count else [file]
        return kept

    def _erased_positions(self) -> Any:
        """The positions that erased rows have in this table, if it has loaded files with the same content as theirs."""
        batches = defaultdict(list)
        for delivery in self._loads.deliveries:
            batches[content_part(delivery.id)].append(delivery.batch)
        entries, positions = self._record.entries.filter(pc.field("place").is_valid()), []
        for row_id, place in zip(entries["id"].to_pylist(), entries["place"].to_pylist(), strict=True):
            if is_source_id(row_id):
                positions += [position(batch, place) for batch in batches.get(content_part(row_id), ())]
            elif parse_address(row_id)[0] == self._loads.table_number:
                positions.append(parse_address(row_id)[1])
        return pa.array(positions, pa.int64())

    def _entries_with_columns(self, columns: Sequence[str]) -> ErasedRows:
        """The entries of the rows that a row with these columns may be equal to."""
        names, entries = set(map(plain_name, columns)), self._record.entries
        column_lists = entries["columns"].unique().to_pylist()  # Such as "id name". None in an entry of format 2.
        possible = [listed for listed in column_lists if names.issuperset((listed or "").split())]
        is_possible = pc.is_in(entries["columns"], pa.array(possible, pa.string()))
        return replace(self._record, entries=entries.filter(pc.and_(is_possible, entries["digest"].is_valid())))

    def _is_erased(self, rows: Any, place_column: str, comparable: ErasedRows, erased_positions: Any) -> Any:
        """Arrow booleans, true for each row of the batch that is erased by its position or by its values.

        `comparable` are the entries whose values these rows may have. Arrow picks out the few rows that may equal one,
        and only those are digested in Python.
        """
        places = rows[place_column].cast(pa.int64())
        is_erased = pc.is_in(pc.bit_wise_or(pc.shift_left(rows[BATCH], PLACE_BITS), places), erased_positions)
        if not self._loads.has_ledger:
            is_erased = pc.or_(is_erased, pc.is_in(rows[FILE_PATH], self._record.entries["file"].unique()))
        if not comparable.entries.num_rows:
            return is_erased
        hashes = fingerprints(rows, landed_columns(rows.schema.names, place_column))
        may_be_equal = pc.is_in(hashes, comparable.entries["fingerprint"].unique())
        # An entry of format 2 has no fingerprint. It is compared with the rows that have its path or its place.
        old_entries = comparable.entries.filter(pc.field("fingerprint").is_null())
        if old_entries.num_rows:
            has_old_path = pc.is_in(rows[FILE_PATH], old_entries["file"].unique())
            has_old_place = pc.is_in(places, old_entries["place"].unique())
            may_be_equal = pc.or_(may_be_equal, pc.or_(has_old_path, has_old_place))
        candidates = pc.indices_nonzero(may_be_equal)
        if not len(candidates):
            return is_erased

        by_fingerprint = defaultdict(list)
        for entry in comparable.where(pc.field("fingerprint").isin(hashes.take(candidates))):
            by_fingerprint[entry.fingerprint].append(entry)
        old_digests = set(old_entries["digest"].to_pylist())
        erased = is_erased.to_numpy(zero_copy_only=False, writable=True)
        for index, row in zip(candidates.to_pylist(), python_rows(rows.take(candidates)), strict=True):
            values = landed_values(row, place_column)
            equal = [each for each in by_fingerprint[hashes[index].as_py()] if each.digest == _digest(each.id, values)]
            erased[index] |= any(each.is_recognised_anywhere or each.file == row[FILE_PATH] for each in equal)
            erased[index] |= bool(old_digests) and old_erased_digest(values) in old_digests
        return pa.array(erased)


def _digest(row_id: str, values: Mapping[str, str]) -> str:
    """A digest of a row's values. The erased row's id is its salt, so a guess has to be tried on each entry anew."""
    named = sorted((plain_name(name), value) for name, value in values.items())
    return hashlib.sha256(json.dumps([row_id, named]).encode()).hexdigest()[:32]
