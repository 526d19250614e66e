"""Turning the rows of a keyed table's flows into changes: inserts, updates and deletes, each with its sequence."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import Part
from medallion_assets.analysis.trace import LANDED, POSITION, TRACE
from medallion_quality import sail
from medallion_quality.changes.versions import SEQUENCE, Versions
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.rules import conditions
from medallion_quality.spelling import INTERNAL, type_name, visible
from medallion_resources.engines.frames import union

# Where flows have clauses of their own: whether the row has its key and its own flow's sequence.
HAS_KEY_AND_SEQUENCE = f"{INTERNAL}has_key_and_sequence"


@dataclass(frozen=True)
class Changes:
    """The changes of all flows, the table's resolved `versions`, and the names of the columns that are stored."""

    frame: DataFrame
    versions: Versions
    stored: list[str]


def as_changes(frame: DataFrame, versions: Versions, storable: Sequence[str], resolver: Resolver) -> Changes:
    """Turn these rows into changes by one set of clauses. `storable` are the columns that the table may store."""
    versions = versions.resolved(resolver, frame.columns, storable)
    conditions.require_valid(frame, [versions.present, *versions.conditions])
    # A row that cannot be traced is known only to arrive with this update.
    arrived_at = F.when(F.col(LANDED) > 0, F.col(LANDED)).otherwise(time.time_ns() // 1000)
    return Changes(versions.annotate(frame, arrived_at, F.col(POSITION)), versions, versions.stored.of(storable))


def as_changes_by_flow(parts: Sequence[Part], versions: Versions, resolver: Resolver) -> Changes:
    """Turn the rows of each part into changes by its own flow's clauses, or else by the table's `versions`.

    The table stores each column that any flow stores. It is NULL in the changes of the other flows.
    """
    of_parts = []
    for part in parts:
        storable = part.contract.names if part.contract else visible(part.frame.columns)
        of_parts.append(as_changes(part.frame.drop(TRACE), part.versions or versions, storable, resolver))
    main = next(changes for changes, part in zip(of_parts, parts, strict=True) if part.versions is None)
    spellings = {name.lower(): name for changes in reversed(of_parts) for name in changes.stored}
    stored = list(dict.fromkeys(spellings[name.lower()] for changes in of_parts for name in changes.stored))

    frames = []
    for changes in of_parts:
        frame = _with_sequence_like(changes.frame, main.frame)
        frame = frame.withColumn(HAS_KEY_AND_SEQUENCE, sail.expression(frame, changes.versions.present.condition))
        left_out = [each for each in frame.schema if each.name.lower() in spellings and each.name not in changes.stored]
        for column in left_out:
            frame = frame.withColumn(column.name, F.lit(None).cast(column.dataType))
        frames.append(frame)
    # Only whether any flow has such a condition still matters, since each row is marked by now.
    combined = replace(
        main.versions,
        delete_when=next(filter(None, (each.versions.delete_when for each in of_parts)), None),
        truncate_when=next(filter(None, (each.versions.truncate_when for each in of_parts)), None),
    )
    return Changes(union(frames), combined, stored)


def _with_sequence_like(frame: DataFrame, main: DataFrame) -> DataFrame:
    """Give the parts of the sequence the names that they have in `main`. Their types have to be the same already."""
    own, wanted = frame.schema[SEQUENCE].dataType, main.schema[SEQUENCE].dataType
    own_types, wanted_types = (
        [part.dataType for part in each] if isinstance(each, T.StructType) else [each] for each in (own, wanted)
    )
    for one, other in zip(own_types, wanted_types, strict=False):
        if one != other and not (isinstance(one, T.IntegralType) and isinstance(other, T.IntegralType)):
            raise DefinitionError(
                f"one of its flows is sequenced by {type_name(own)}, and another by {type_name(wanted)}. "
                "Cast them to one type."
            )
    if not (isinstance(own, T.StructType) and isinstance(wanted, T.StructType)):
        return frame
    renamed = [F.col(SEQUENCE)[old].alias(new) for old, new in zip(own.names, wanted.names, strict=True)]
    return frame.withColumn(SEQUENCE, F.struct(*renamed))
