"""A file of profiles: Parquet, with one row for each delivery, oldest first.

A row has the delivery's key, whether it has anomalies, and all else as JSON. So files can be merged and searched
without parsing a profile. The row groups are small, so the latest profiles can be decoded without the others.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from medallion_assets.catalog.profiles.delivery import ProfiledDelivery
from medallion_resources.storage.location import Location

SCHEMA = pa.schema(
    {"source": pa.int64(), "batch": pa.int64(), "has_anomalies": pa.bool_(), "profile": pa.large_string()}
)
_ROWS_IN_GROUP = 64
_LONGEST_REMEMBERED = 32_000
_ADAPTER = TypeAdapter(ProfiledDelivery)


def as_rows(deliveries: Sequence[ProfiledDelivery]) -> Any:
    """Return an Arrow table with a row for each delivery."""
    columns = [
        [each.key[0] for each in deliveries],
        [each.key[1] for each in deliveries],
        [bool(each.anomalies) for each in deliveries],
        [_ADAPTER.dump_json(each) for each in deliveries],
    ]
    return pa.table(columns, schema=SCHEMA)


def parse(text: str) -> ProfiledDelivery:
    """Return the delivery in the column `profile`. Each update asks for the same recent ones, so those are kept."""
    return _remembered(text) if len(text) <= _LONGEST_REMEMBERED else _ADAPTER.validate_json(text)


@functools.lru_cache(maxsize=2048)
def _remembered(text: str) -> ProfiledDelivery:
    return _ADAPTER.validate_json(text)


def encoded(rows: Any) -> bytes:
    content = pa.BufferOutputStream()
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    pq.write_table(rows, content, _ROWS_IN_GROUP, **options)
    return bytes(content.getvalue())


def groups_newest_first(location: Location) -> Iterator[Any]:
    """Yield each row group as an Arrow table. A file that is gone or damaged has none."""
    try:
        content = location.read()
    except FileNotFoundError:
        return
    with contextlib.suppress(OSError, pa.ArrowException):
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        for group in reversed(range(file.num_row_groups)):
            yield file.read_row_group(group, use_threads=False)
