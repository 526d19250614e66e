"""A delivery's profile as a table keeps it: with the delivery's address, and with the anomalies that it showed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.profile import Profile

# The number of a bronze table, and the batch number of a delivery there.
DeliveryKey = tuple[int, int]


@dataclass(frozen=True)
class ProfiledDelivery:
    """One delivery to one table.

    `key` holds until the bronze table is loaded again. A file's `id` outlasts that, and is what the ids of its rows
    start with. The parts of a file that has grown share their id.
    """

    key: DeliveryKey
    id: str
    profile: Profile
    anomalies: tuple[Anomaly, ...] = ()

    def with_sensitive(self, names: Collection[str]) -> Self:
        """Return the delivery without any value of these columns, in its figures or in its sentences."""
        hidden = {name.lower() for name in names}
        columns = tuple(each.without_values() if each.name.lower() in hidden else each for each in self.profile.columns)
        anomalies = tuple(
            _without_values(each) if (each.column or "").lower() in hidden else each for each in self.anomalies
        )
        return replace(self, profile=replace(self.profile, columns=columns), anomalies=anomalies)

    def without_values(self) -> Self:
        """Return the delivery with only its counts and shares, as when one of its rows has been erased."""
        columns = tuple(replace(each.without_values(), sensitive=each.sensitive) for each in self.profile.columns)
        return replace(self, profile=replace(self.profile, columns=columns)).without_quotes()

    def without_quotes(self) -> Self:
        """Return the delivery with no value in its sentences. Those may quote the values of other deliveries too."""
        return replace(self, anomalies=tuple(map(_without_values, self.anomalies)))

    def with_columns_renamed(self, renamed: Mapping[str, str]) -> Self:
        """Return the delivery with the new name of each column that `renamed` has by its old name."""
        columns = tuple(replace(each, name=renamed.get(each.name, each.name)) for each in self.profile.columns)
        anomalies = tuple(replace(each, column=renamed.get(each.column or "", each.column)) for each in self.anomalies)
        return replace(self, profile=replace(self.profile, columns=columns), anomalies=anomalies)


def _without_values(anomaly: Anomaly) -> Anomaly:
    return replace(anomaly, sentence=anomaly.sentence_without_values)
