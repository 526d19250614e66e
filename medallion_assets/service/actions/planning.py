"""Turning a steward's request into a recovery that is pinned to the rows and decisions as they are now."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import Decisions, latest_update
from medallion_assets.catalog.profiles.anomalies import blocked_deliveries, open_anomalies
from medallion_assets.catalog.state import table_number
from medallion_assets.corrections.erasing.stored_bronze import require_no_former_files
from medallion_assets.corrections.picked import Picked
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.node import Node
from medallion_assets.service.actions.requests import (
    AcceptFiles,
    ApplySheet,
    DismissRows,
    EraseSources,
    EraseValue,
    FixRows,
    ReplayRows,
    Request,
    Rows,
    Undo,
    WithdrawFile,
)
from medallion_assets.service.actions.results import Kind
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.browsing.results import RowFilter
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.project import Overrides, Project
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.sheets.reading import SheetFile
from medallion_assets.service.sheets.returned import NO_CHOICES, read_returned
from medallion_quality.errors import DefinitionError
from medallion_quality.masking import MASK
from medallion_quality.spelling import counted, identifier, literal
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.delta.protocol.row_ids import BATCH, ROW_ID, SOURCE_POSITION, SOURCE_TABLE, position
from medallion_resources.sources.column_names import RAW_TEXT, ROW_NUMBER

# A recovery needs a reason, and the steward gives one only after the dry run.
_PREVIEW = "A preview"
# What an uploaded workbook may unpack to.
MOST_UNPACKED_MEGABYTES = 200
NO_ROW_TICKED = "No row is ticked. Tick the rows that you mean."


@dataclass(frozen=True)
class OpenTable:
    """A table, with its project and with the browser that a server keeps for the project's lake."""

    node: Node
    project: Project
    overrides: Overrides
    browser: Browser

    @property
    def lake(self) -> Lake:
        """The lake as it is now. A `Lake` remembers what it has read, so none is kept."""
        return self.project.lake(self.overrides)


@dataclass(frozen=True)
class Plan:
    """A `recovery`, with what its page calls it. `notes` are those of its `Action`."""

    kind: Kind
    title: str
    recovery: Recovery
    notes: tuple[str, ...] = ()


def plan(table: OpenTable, request: Request) -> Plan:
    """Raises `DefinitionError` or `Refused` for a request that is plainly impossible. No engine is started."""
    # This is read before the rows are, so that a decision which comes in between counts as unseen.
    seen = latest_update(table.lake, table.node)
    planned = _plan(table, request)
    planned.recovery.require_possible(table.project, table.lake)
    own_node = table.project.pipeline.nodes[planned.recovery.tables[0]]
    if own_node is not table.node:  # A withdrawal or an erasure is recorded in the bronze table upstream.
        seen = latest_update(table.lake, own_node)
    return replace(planned, recovery=replace(planned.recovery, picked=replace(planned.recovery.picked, seen=seen)))


def _plan(table: OpenTable, request: Request) -> Plan:
    pipeline, name = table.project.pipeline, table.node.name
    match request:
        case FixRows(rows, values):
            _require_whole_values(table, request)
            ids = _ids(table, rows)
            title = f"Change {', '.join(values)} in {counted(len(ids), 'row')}"
            picked = Picked(ids, values, may_replace_masked=_may_be_masked(table, values))
            return Plan("fix", title, Recovery("fix", [name], picked=picked))
        case DismissRows(rows):
            ids = _ids(table, rows)
            return Plan(
                "dismiss", f"Dismiss {counted(len(ids), 'row')}", Recovery("dismiss", [name], picked=Picked(ids))
            )
        case ReplayRows(rows):
            ids = _ids(table, rows)
            return Plan("replay", f"Replay {counted(len(ids), 'row')}", Recovery("replay", [name], picked=Picked(ids)))
        case ApplySheet(file_name, content):
            file = SheetFile(file_name, content, MOST_UNPACKED_MEGABYTES * 1024**2)
            sheet = read_returned(table.lake, table.node, file, table.browser)
            if not sheet.choices:
                raise DefinitionError("\n".join([f"There is nothing to do: {NO_CHOICES}.", *sheet.notes]))
            recovery = Recovery("fix", [name], picked=replace(sheet.picked, may_replace_masked=True))
            return Plan("sheet", f"Apply the sheet {file_name}", recovery, tuple(sheet.notes))
        case AcceptFiles(files):
            recovery = Recovery.acceptance(pipeline, name, deliveries=list(files), reason=_PREVIEW)
            waiting = open_anomalies(table.lake, table.node) + blocked_deliveries(table.lake, table.node)
            notes = tuple(each.summary(with_values=False) for each in waiting if each.name in files)
            return Plan("accept", f"Accept {_named(files)}", recovery, notes)
        case WithdrawFile(delivery, rebuild):
            recovery = Recovery.withdrawal(pipeline, name, delivery, rebuild=rebuild)
            return Plan("withdraw", f"Withdraw {delivery}", recovery)
        case EraseValue():
            require_no_former_files(table.lake, pipeline, name)
            where = _erasure_condition(request)
            recovery = Recovery.erasure(pipeline, name, where=where, rebuild=request.rebuild, reason=_PREVIEW)
            return Plan("erase", f"Erase rows by their {request.column}", recovery)
        case EraseSources(rows, rebuild):
            ids = _ids(table, rows)
            bronze, positions = _source_rows(table, ids)
            recovery = Recovery("erase", [bronze], rebuild=rebuild, picked=Picked(positions=positions))
            return Plan("erase", f"Erase the source of {counted(len(ids), 'row')}", recovery)
        case Undo():
            return _plan_undo(table, request)


def _named(files: Sequence[str]) -> str:
    """The name of a single file, or else the number of files."""
    return files[0] if len(files) == 1 else counted(len(files), "file")


def _ids(table: OpenTable, rows: Rows) -> tuple[str, ...]:
    """The ids of the rows. Whether ticked rows are still held is for the operation to find out."""
    if not isinstance(rows, RowFilter):
        if not rows:
            raise DefinitionError(NO_ROW_TICKED)
        return tuple(dict.fromkeys(rows))
    if ids := table.browser.row_ids(table.node, replace(rows, status="held")):
        return ids
    released = len(table.browser.row_ids(table.node, replace(rows, status="released")))
    dismissed = len(table.browser.row_ids(table.node, replace(rows, status="dismissed")))
    if released or dismissed:
        raise DefinitionError(
            f"No held row matches. Of the rows that do, {released:,} have been released and {dismissed:,} dismissed. "
            "The history says by whom."
        )
    raise DefinitionError("No held row matches. Its rows may have been fixed, withdrawn or erased: see the history.")


def _require_whole_values(table: OpenTable, request: FixRows) -> None:
    """Refuse a value that was typed around the mask, as `***.com` is, to keep the rest of a hidden value."""
    if not request.values:
        raise DefinitionError("Choose the column to change.")
    if mask_of(table.lake, table.node):
        for column, value in request.values.items():
            if MASK in (value or ""):
                raise DefinitionError(f"The new {column} has {MASK}, which stands for a masked value. Type all of it.")


def _may_be_masked(table: OpenTable, columns: Iterable[str]) -> bool:
    """Whether the pages may mask a value in these columns: as sensitive, or in a row that an inner join has dropped."""
    mask = mask_of(table.lake, table.node)
    return not table.overrides.show_sensitive and (UNMATCHED in table.node.checks or any(map(mask.covers, columns)))


def _erasure_condition(request: EraseValue) -> str:
    """The SQL condition, with the column's name and the value quoted. Only malformed records have raw text."""
    if not (request.column and request.value.strip()):
        raise DefinitionError("Give a column, and the value that the rows to erase have in it.")
    value = literal(request.value)
    equals = f"{identifier(request.column)} = {value}"
    if request.malformed == "erase":
        return f"{equals} OR contains({RAW_TEXT}, {value})"
    return f"{equals} AND {RAW_TEXT} IS NULL" if request.malformed == "keep" else equals


def _source_rows(table: OpenTable, ids: tuple[str, ...]) -> tuple[str, list[int]]:
    """The bronze table that these rows of the quarantine have come from, and their positions in it."""
    pipeline, quarantine = table.project.pipeline, table.lake.open(table.node.quarantine_name)
    is_bronze = table.node.name in pipeline.bronze
    columns = [ROW_ID, BATCH, ROW_NUMBER] if is_bronze else [ROW_ID, SOURCE_TABLE, SOURCE_POSITION]
    files = [StagedFile.at(quarantine.locate(each)) for each in quarantine.files] if quarantine else []
    wanted, found = pa.array(ids, pa.string()), []
    for file in (each for each in files if each.has(columns)):
        for rows in file.batches(columns):
            found += rows.filter(pc.is_in(rows[ROW_ID], wanted)).to_pylist()
    if missing := set(ids) - {row[ROW_ID] for row in found}:
        raise DefinitionError(f"The quarantine no longer has {counted(len(missing), 'ticked row')}. Look at it again.")
    if is_bronze:
        return table.node.name, sorted({position(row[BATCH], row[ROW_NUMBER]) for row in found})
    by_number = {table_number(table.lake.open(name)): name for name in pipeline.bronze if table.lake.open(name)}
    sources = {by_number.get(row[SOURCE_TABLE], "") for row in found}
    if "" in sources:
        raise DefinitionError(
            "Some of these rows do not go back to one row that this pipeline has loaded. "
            "Erase by a column's value instead, on the page of the table that loads them."
        )
    if len(sources) > 1:
        raise DefinitionError(f"These rows come from {' and '.join(sorted(sources))}. Erase from one at a time.")
    return sources.pop(), sorted({row[SOURCE_POSITION] for row in found})


def _plan_undo(table: OpenTable, request: Undo) -> Plan:
    name, picked = table.node.name, Picked(undoes=request.update)
    if request.action in ("fix", "dismiss"):
        title = "Undo a fix" if request.action == "fix" else "Undo a dismissal"
        return Plan("undo", title, Recovery(request.action, [name], undo=True, rebuild=request.rebuild, picked=picked))
    if request.action not in ("withdraw", "accept"):
        raise DefinitionError("Only a fix, a dismissal, a withdrawal or an acceptance can be undone.")
    decisions = Decisions.since(table.lake, table.node, request.update - 1)
    files = [each.subject for each in picked.decisions_to_undo(decisions, request.action)]
    if request.action == "accept":
        recovery = Recovery("accept", [name], undo=True, deliveries=files, picked=picked)
        return Plan("undo", f"Undo the acceptance of {_named(files)}", recovery)
    # Several files are withdrawn together only as the members of an archive.
    file = files[0] if len(files) == 1 else re.split(r"(?i)(?<=\.zip)/", files[0])[0]
    recovery = Recovery("withdraw", [name], file, undo=True, rebuild=request.rebuild, picked=picked)
    return Plan("undo", f"Bring back {file}", recovery)
