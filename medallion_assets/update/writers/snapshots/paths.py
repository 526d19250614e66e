"""Telling from a landed file's path which snapshot it belongs to.

This is needed for a file of which no row has reached the table, such as one that is held back. Its snapshot is
incomplete and must not delete keys, but no row says which snapshot that is. Often the path does, as in
`date=2026-03-15/part-2.csv`. To find out, a made-up row that has only the path is sent through the table's query.

It is also needed for a file without records, which is how the extract of an emptied source table arrives.
"""

import contextlib
from collections.abc import Sequence

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from medallion_assets.analysis.trace import FILE, traced
from medallion_assets.model.node import Node
from medallion_assets.update.flows.evaluation import Entry, evaluate
from medallion_assets.update.inputs.decided_rows import as_frame
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.planning.snapshot_inputs import empty_deliveries
from medallion_assets.update.writers.snapshots.deliveries import delivery_name
from medallion_assets.update.writers.snapshots.series import names_of
from medallion_quality import sail
from medallion_quality.changes.versions import SEQUENCE, Versions
from medallion_quality.errors import QualityError
from medallion_resources.delta.update import Update
from medallion_resources.sources.column_names import FILE_PATH, clean_name
from medallion_resources.sources.files.selection import folder_columns


def named_by_path(
    update: Update, node: Node, inputs: StoredInputs, versions: Versions, files: Sequence[tuple[str, str]]
) -> dict[str, str]:
    """The name of each file's snapshot, by the file's path. A path that does not give a snapshot is left out.

    Each of `files` is the name of a bronze table and a path.
    """
    snapshot_of_path: dict[str, str] = {}
    for flow in node.reads:
        for read in node.streams(flow):
            paths = [path for bronze, path in files if bronze == read.name]
            if not paths:
                continue
            entry = Entry(flow, read.key, _rows_of_paths(update, inputs, read.name, paths))
            with contextlib.suppress(PySparkException, QualityError):  # The query may fail on a row of NULLs.
                parts = evaluate(node, inputs, None, [entry]).parts
                output = next(part.frame for part in parts if part.branch.flow == flow.name)
                snapshot = sail.expression(output, versions.sequence_by[0]).alias(SEQUENCE)
                for file in update.stage(inputs.engine, output.select(FILE, snapshot)):
                    for batch in file.batches():
                        pairs = zip(batch[FILE].to_pylist(), names_of(batch[SEQUENCE]), strict=True)
                        snapshot_of_path |= {path: name for path, name in pairs if path and name}
    return snapshot_of_path


def snapshots_of_empty_files(update: Update, plan: Plan, inputs: StoredInputs, versions: Versions) -> dict[str, str]:
    """For each delivery without records whose path names a snapshot: that snapshot's name, by the delivery's name."""
    empty = empty_deliveries(plan)
    by_path = named_by_path(update, plan.node, inputs, versions, [(bronze, each.shown) for bronze, each in empty])
    return {
        delivery_name(plan.upstream.states[bronze].loads.table_number, each.batch): by_path[each.shown]
        for bronze, each in empty
        if each.shown in by_path
    }


def _rows_of_paths(update: Update, inputs: StoredInputs, bronze: str, paths: Sequence[str]) -> DataFrame:
    """A traced bronze row for each path. It has the path and the values of its `name=value` folders, and else NULL."""
    folder_values = [{clean_name(name): value for name, value in folder_columns(path)} for path in paths]
    columns = {}
    for name in set().union(*folder_values):
        columns[name] = pa.array([values.get(name) for values in folder_values], pa.string())
    columns[FILE_PATH] = pa.array(paths, pa.string())
    rows = as_frame(update, inputs.engine, pa.table(columns))
    others = [field for field in inputs.all_rows(bronze).schema if field.name not in columns]
    rows = rows.withColumns({field.name: F.lit(None).cast(field.dataType) for field in others})
    return traced(rows, file=F.col(FILE_PATH))
