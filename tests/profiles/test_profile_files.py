"""How profiles are spread over files, so that no update pays for a long history."""

from datetime import UTC, datetime

from medallion_assets.catalog.profiles.delivery import ProfiledDelivery
from medallion_assets.catalog.profiles.store import Profiles
from medallion_quality.stability.anomaly import Anomaly
from medallion_quality.stability.profile import Profile


def delivery(batch, *anomalies):
    return ProfiledDelivery((1, batch), str(batch), Profile(f"{batch}.csv", datetime.now(UTC), 1), anomalies)


def test_many_small_updates_leave_few_files_in_order():
    profiles = Profiles()
    for batch in range(1500):
        profiles = profiles.with_added([delivery(batch)])

    assert len(profiles.parts) <= 11
    assert [each.key[1] for each in profiles.newest_first()] == list(reversed(range(1500)))


def test_deliveries_with_anomalies_can_be_read_apart():
    profiles = Profiles().with_added([delivery(1), delivery(2, Anomaly(None, "rows", "few rows", "few rows"))])

    assert [each.id for each in profiles.newest_first(has_anomalies=True)] == ["2"]
    assert [each.id for each in profiles.newest_first(has_anomalies=False)] == ["1"]
