"""A delivery's profile as a table keeps it: with the delivery's address, and with the anomalies that it showed."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.profile import ColumnProfile, Profile

# The number of a bronze table, and the batch number of a delivery there.
DeliveryKey = tuple[int, int]


@dataclass(frozen=True)
class ProfiledDelivery:
    """One delivery to one table.

    `key` holds until the bronze table is loaded again. A file's `id` outlasts that, and is what the ids of its rows
    start with. A later part of a file that has grown has the number of its last row after that id.

    The profile's moment may be a value of a date column. `moment_without_rows` replaces it if that value has to go.
    """

    key: DeliveryKey
    id: str
    profile: Profile
    anomalies: tuple[Anomaly, ...] = ()
    moment_without_rows: datetime | None = None

    def with_sensitive(self, sensitive: Container[str]) -> Self:
        """Return the delivery without any value of these columns, in its figures or in its sentences."""
        columns = tuple(each.without_values() if each.name in sensitive else each for each in self.profile.columns)
        anomalies = tuple(_without_values(each) if each.column in sensitive else each for each in self.anomalies)
        return replace(self._with_fewer_values(columns), anomalies=anomalies)

    def without_values(self) -> Self:
        """Return the delivery with only its counts and shares, as when one of its rows has been erased."""
        columns = tuple(replace(each.without_values(), sensitive=each.sensitive) for each in self.profile.columns)
        return self._with_fewer_values(columns).without_quotes()

    def without_quotes(self) -> Self:
        """Return the delivery with no value in its sentences. Those may quote the values of other deliveries too."""
        return replace(self, anomalies=tuple(map(_without_values, self.anomalies)))

    def with_columns_renamed(self, renamed: Mapping[str, str]) -> Self:
        """Return the delivery with the new name of each column that `renamed` has by its old name."""
        columns = tuple(replace(each, name=renamed.get(each.name, each.name)) for each in self.profile.columns)
        anomalies = tuple(replace(each, column=renamed.get(each.column or "", each.column)) for each in self.anomalies)
        return replace(self, profile=replace(self.profile, columns=columns), anomalies=anomalies)

    def _with_fewer_values(self, columns: tuple[ColumnProfile, ...]) -> Self:
        """Return the delivery with these columns, and with another moment if a value that they lack has given it."""
        moment = self.profile.moment
        for before, after in zip(self.profile.columns, columns, strict=True):
            if before.quantiles and not after.quantiles and abs(before.quantiles.median - moment.timestamp()) < 1:
                moment = self.moment_without_rows or moment
        return replace(self, profile=replace(self.profile, moment=moment, columns=columns))


def _without_values(anomaly: Anomaly) -> Anomaly:
    return replace(anomaly, sentence=anomaly.sentence_without_values)
