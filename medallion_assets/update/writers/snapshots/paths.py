"""The snapshot that a landed file belongs to by its path alone, for a file of which no row has come through."""

import contextlib
from collections.abc import Sequence

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from medallion_assets.analysis.trace import FILE, traced
from medallion_assets.model.node import Node
from medallion_assets.update.flows.evaluation import Entry, evaluate
from medallion_assets.update.inputs.active_corrections import as_frame
from medallion_assets.update.inputs.tables import StoredInputs
from medallion_assets.update.writers.snapshots.completeness import Gap
from medallion_assets.update.writers.snapshots.series import names_of
from medallion_quality import sail
from medallion_quality.changes.versions import SEQUENCE, Versions
from medallion_quality.errors import QualityError
from medallion_resources.delta.update import Update
from medallion_resources.sources.column_names import FILE_PATH, clean_name
from medallion_resources.sources.files.listing import folder_columns


def named_by_path(
    update: Update, node: Node, inputs: StoredInputs, versions: Versions, files: Sequence[Gap]
) -> dict[str, str]:
    """By each path that names one. A row that has nothing but the path goes through the table's query to find out."""
    named: dict[str, str] = {}
    for flow in node.reads:
        for read in node.streams(flow):
            if not (paths := [file.path for file in files if file.bronze == read.name]):
                continue
            given = [{clean_name(name): value for name, value in folder_columns(path)} for path in paths]
            texts = {name: [each.get(name) for each in given] for name in set().union(*given)} | {FILE_PATH: paths}
            rows = as_frame(update, inputs.engine, pa.table({n: pa.array(v, pa.string()) for n, v in texts.items()}))
            empty = {
                f.name: F.lit(None).cast(f.dataType) for f in inputs.all_rows(read.name).schema if f.name not in texts
            }
            entry = Entry(flow, read.key, traced(rows.withColumns(empty), file=F.col(FILE_PATH)))
            with contextlib.suppress(PySparkException, QualityError):  # The query is not made for such a row.
                part = next(
                    each for each in evaluate(node, inputs, None, [entry]).parts if each.branch.flow == flow.name
                )
                found = part.frame.select(FILE, sail.expression(part.frame, versions.sequence_by[0]).alias(SEQUENCE))
                for batch in (batch for file in update.stage(inputs.engine, found) for batch in file.batches()):
                    pairs = zip(batch[FILE].to_pylist(), names_of(batch[SEQUENCE]), strict=True)
                    named |= {path: name for path, name in pairs if path and name}
    return named
