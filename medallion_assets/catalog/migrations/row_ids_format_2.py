"""Row ids as formats 1 and 2 had them.

A bronze table's number followed from its name, and a row's id was its address: that number, its batch and its place.
The id of a row that a query made also had a digest of its values as text. Stored ids are never rewritten. A row that
has a decision under such an id keeps the id.
"""

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.identity import address_of, as_text
from medallion_assets.catalog.layout.state_fields import State
from medallion_resources.sources.column_names import FILE_MODIFIED_AT
from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.sources.source_ids import new_delivery_id


def number_from_name(name: str) -> int:
    """The number that a bronze table of this name had."""
    return zlib.crc32(name.encode()) + 1


def is_number_from_name(table_number: int) -> bool:
    """Whether a table got its number in that way. The numbers that tables are given today are far higher."""
    return 0 < table_number <= 2**32


def with_table_number(state: State, name: str) -> State:
    """The state of a bronze table with its number and the ids of its deliveries, if it was stored without those.

    The table's next commit stores them. That has to happen before the table gets another name.
    """
    loads = state.loads
    if state.kind_name != "bronze" or loads.table_number:
        return state
    by_batch: dict[int, Delivery] = {}
    taken_ids: set[str] = set()
    for delivery in sorted([*loads.deliveries, *loads.withdrawn], key=lambda delivery: delivery.batch):
        delivery_id = new_delivery_id(delivery.content, delivery.shown.removeprefix(loads.path_prefix or ""), taken_ids)
        by_batch[delivery.batch] = replace(delivery, id=delivery_id)
        taken_ids.add(delivery_id)
    loads = replace(
        loads,
        table_number=number_from_name(name),
        deliveries=[by_batch[each.batch] for each in loads.deliveries],
        withdrawn=[by_batch[each.batch] for each in loads.withdrawn],
    )
    return replace(state, loads=loads)


def old_derived_id(bronze_row: list[Column], values: Iterable[tuple[T.StructField, Column]]) -> Column:
    """The id that a row which a query made had. It depends on the engine and on the time zone."""
    named = [(field.name, as_text(value, field.dataType)) for field, value in values]
    named.sort(key=lambda pair: pair[0])
    texts = [F.concat(F.lit(f"{name}="), text) for name, text in named if name != FILE_MODIFIED_AT]
    digest = F.md5(F.concat_ws("\x1f", F.lit(""), *texts).cast("binary"))
    return F.concat_ws("-", address_of(bronze_row), F.substring(digest, 1, 16))


def old_erased_digest(values: Mapping[str, str]) -> str:
    """The digest that the record of an erasure had of a bronze row with these values, of which none is NULL."""
    return hashlib.sha256(json.dumps(sorted(values.items())).encode()).hexdigest()[:32]
