"""Masking sensitive values in what `medallion sql` shows.

A query runs on the real values, so that its conditions, joins and groups are right. Its result is masked afterwards.
"""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.analysis.column_sources.plans import as_input, sources_of_columns
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.service.console.session import Read, Session
from medallion_assets.service.masking.masks import mask_of_stored
from medallion_quality.masking import MASK, Mask


def sensitive_positions(session: Session, text: str, source_location: SourceLocation) -> set[int]:
    """The positions of those columns of a query's result that are made from a sensitive column."""
    if not mask_of_stored(session.lake, session.tables_read_by(text, source_location)):
        return set()
    query = session.parsed(text, source_location)
    sensitive_in_inputs = []
    for read, frame in zip(query.reads, query.inputs, strict=True):
        if view := session.view_for(read.reference):
            sensitive_in_inputs.append(sensitive_positions(view.session, view.text, view.source_location))
        else:
            mask = _mask_of(session, read)
            sensitive_in_inputs.append({n for n, column in enumerate(frame.columns) if mask.covers(column)})
    result = query.rows_from([as_input(frame, position) for position, frame in enumerate(query.inputs)])
    all_sources = sources_of_columns(result, [len(frame.columns) for frame in query.inputs])
    return {
        position
        for position, sources in enumerate(all_sources)
        if any(source.column in sensitive_in_inputs[source.input] for source in sources)
    }


def _mask_of(session: Session, read: Read) -> Mask:
    name = read.reference.name or ""
    if read.as_of is None:
        return mask_of_stored(session.lake, [name])
    session = session.naming_first([name])
    return session.version_for(read).mask(session.lake)


def with_masked_columns(rows: Any, positions: set[int]) -> Any:
    """An Arrow table with the mask in place of each value, other than NULL, in the columns at these positions."""
    for position in positions:
        masked = pc.if_else(rows.column(position).is_valid(), MASK, pa.scalar(None, pa.string()))
        rows = rows.set_column(position, rows.column_names[position], masked)
    return rows
