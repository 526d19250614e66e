"""Sorting the rows of a row group into *buckets*, so that filters and counts need not look at each row.

The rows of a bucket have the same status, file, broken rules and offending values. A million held rows usually fall
into a few thousand buckets. Only a search tells the rows of one bucket apart.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.service.browsing.layouts import Layout
from medallion_assets.service.browsing.shown_rows import CELL


def grouping_columns(rules: Iterable[str], layouts: Mapping[int, Layout]) -> set[str]:
    """The columns by whose values the rows that broke these rules are grouped."""
    return {column for rule in rules for layout in layouts.values() for column in layout.grouped_by.get(rule, ())}


def rules_in(rules: Any) -> list[str]:
    """The names in an Arrow column of lists of broken rules, each once."""
    return list(pc.list_flatten(rules).unique().to_pylist())


def bucket_numbers(rows: Any, layouts: Mapping[int, Layout]) -> Any:
    """The number of the bucket of each of the shown `rows`. Buckets are numbered from 0 as they first appear."""
    rule_lists = _encoded(pc.binary_join(rows["rules"], "\n"))
    traits = [rows["status"], rows["layout"], rows["file"], rule_lists.indices]
    columns_of_lists = [
        grouping_columns((each or "").split("\n"), layouts) for each in rule_lists.dictionary.to_pylist()
    ]
    for column in set().union(*columns_of_lists):
        is_offending = pa.array([column in columns for columns in columns_of_lists]).take(rule_lists.indices)
        traits.append(pc.if_else(is_offending, rows[CELL + column], pa.scalar(None, pa.string())))
    numbers = pa.repeat(pa.scalar(0, pa.int32()), len(rows))
    for trait in map(_encoded, traits):
        if len(trait.dictionary) > 1:
            pairs = pc.add(pc.multiply(numbers.cast(pa.int64()), len(trait.dictionary)), trait.indices)
            numbers = _encoded(pairs).indices
    return numbers


def buckets_of(rows: Any, numbers: Any) -> Any:
    """The first of the shown `rows` in each bucket, by the bucket's number, with the bucket's number of `rows`."""
    bucket, sizes = pc.value_counts(numbers).flatten()
    return rows.take(pc.index_in(bucket, numbers)).append_column("rows", sizes).combine_chunks()


def _encoded(values: Any) -> Any:
    """The values as one dictionary array, in which NULL has a number too."""
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
