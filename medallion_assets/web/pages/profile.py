"""The profile of a delivery as the rows of a table: one for each column, with its figures as text."""

from dataclasses import dataclass

from medallion_assets.service.tables.deliveries import ShownDelivery
from medallion_quality.stability import wording
from medallion_quality.stability.profile import ColumnProfile, CommonValue

_MOST_COMMON_VALUES = 3


@dataclass(frozen=True)
class ProfileRow:
    """One column of a delivery. `range` and `common` are empty where its values may not be shown."""

    column: ColumnProfile
    range: str
    common: list[CommonValue]


def profile_rows(delivery: ShownDelivery) -> list[ProfileRow]:
    rows = []
    for column in delivery.columns:
        # Where each value occurs once, none is more common than another.
        has_repeats = column.distinct < column.sampled
        common = [each for each in column.common[:_MOST_COMMON_VALUES] if each.value is not None and has_repeats]
        rows.append(ProfileRow(column, _range_of(column), common))
    return rows


def _range_of(column: ColumnProfile) -> str:
    if column.quantiles is None:
        return ""
    written = wording.day if column.kind == "time" else wording.number
    low, high = written(column.quantiles.minimum), written(column.quantiles.maximum)
    values = low if low == high else f"{low} to {high}"
    return f"Length {values}" if column.kind == "text" else values
