"""Which deliveries have anomalies, and what is said of them."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from medallion_quality.stability.anomaly import summary_of
from medallion_quality.stability.detection import find_anomalies, find_anomalies_in_order
from medallion_quality.stability.history import Precedent
from medallion_quality.stability.moments import moment_of
from medallion_quality.stability.profile import Profile, profile_of
from medallion_quality.stability.settings import Stability

MONDAY = datetime(2024, 4, 8, tzinfo=UTC)


def delivery(day, rows=200, sensitive=(), **changes):
    """The profile of a day's orders. Each of `changes` is a function from a column's values to new ones."""
    random = np.random.default_rng(day)
    moment = MONDAY + timedelta(days=day)
    columns = {
        "id": np.arange(rows) + 1000 * day,
        "amount": random.normal(50, 5, rows),
        "status": np.resize(["paid", "paid", "open", "lost"], rows),
        "code": [f"AB-{number:05}" for number in random.integers(500, size=rows)],
        "reference": [f"{moment:%Y-%m}-{row:04}" for row in range(rows)],
        "currency": ["EUR"] * rows,
        "sold_on": [moment.date()] * rows,
        "day": [moment.day] * rows,
        "month": [f"{moment:%B}"] * rows,
    }
    arrays = {name: pa.array(values) for name, values in columns.items()}
    arrays |= {name: pa.array(change(columns[name]), arrays[name].type) for name, change in changes.items()}
    return profile_of(pa.table(arrays), f"{moment:%m-%d}.csv", moment, sensitive)


def counts(rows, step=timedelta(days=1)):
    return [Profile(str(index), MONDAY + index * step, round(count)) for index, count in enumerate(rows)]


def flagged(profiles, accepted=()):
    found = find_anomalies_in_order(profiles, [], Stability(), accepted)
    return [index for index, anomalies in enumerate(found) if anomalies]


def emptied(values):
    return [None] * len(values)


def in_cents(values):
    return values * 100


@pytest.fixture(scope="module")
def history():
    return [Precedent(delivery(day)) for day in range(14)]


@pytest.mark.parametrize(
    ("changes", "kind", "start"),
    [
        ({"rows": 60}, "rows", "04-22.csv has 60 rows; usually 200"),
        ({"amount": emptied}, "nulls", "amount is NULL in 100% of 04-22.csv; usually 0%"),
        ({"amount": in_cents}, "scale", "amount has a median of 4,9"),
        ({"amount": lambda values: values + 12}, "shift", "amount has a median of 6"),
        ({"sold_on": lambda values: [date(1970, 1, 20)] * 200}, "shift", "sold_on has a median of 1970-01-20 in"),
        ({"status": lambda values: ["paid"] * 200}, "constant", "status is always 'paid' in 04-22.csv; usually 3"),
        (
            {"status": lambda values: ["paid", "open"] * 100},
            "values",
            "status is 'lost' in 0% of 04-22.csv; usually 25%",
        ),
        ({"currency": lambda values: ["USD"] * 200}, "values", "currency is 'USD' in 100% of 04-22.csv; usually 0%"),
        ({"code": lambda values: [code.lower() for code in values]}, "format", "code is written like 'ab-"),
        ({"code": lambda values: [code + "0" for code in values]}, "format", "code has a median length of 9 in"),
        ({"reference": lambda values: [text.replace("-", "/") for text in values]}, "format", "reference is written"),
        ({"id": lambda values: values // 2 * 2}, "duplicates", "id repeats an earlier value in 50% of 04-22.csv"),
    ],
)
def test_a_fault_is_named_in_one_sentence(history, changes, kind, start):
    [anomaly] = find_anomalies(delivery(14, **changes), history, Stability())
    assert anomaly.kind == kind
    assert anomaly.sentence.startswith(start)


def test_the_sentence_for_alerts_has_no_value(history):
    faulty = delivery(14, currency=lambda values: ["USD"] * 200, amount=in_cents)
    assert summary_of(find_anomalies(faulty, history, Stability()), with_values=False) == (
        "amount has values of another size than usual in 04-22.csv. "
        "currency has one value in 100% of 04-22.csv; usually 0%"
    )


def test_a_column_that_became_sensitive_is_reported_without_its_earlier_values(history):
    faulty = delivery(14, sensitive=["status"], status=lambda values: ["paid"] * 199 + ["open"])
    [anomaly] = find_anomalies(faulty, history, Stability())
    assert anomaly.sentence == "status has one value in 99.5% of 04-22.csv; usually 50%"


def test_many_anomalies_are_summed_up_after_the_main_ones(history):
    faulty = delivery(14, rows=900, amount=in_cents, status=emptied, code=emptied, currency=emptied)
    summary = summary_of(find_anomalies(faulty, history, Stability()), with_values=True)
    assert summary.startswith("04-22.csv has 900 rows; usually 200. status is NULL")
    assert summary.endswith("Also unusual: currency, amount")


@pytest.mark.parametrize(
    "settings",
    [Stability(ignore=("amount",)), Stability(skip=("shift",)), Stability(tolerance=5), Stability(min_history=15)],
)
def test_settings_can_allow_a_change(history, settings):
    assert find_anomalies(delivery(14, amount=lambda values: values + 12), history, settings) == ()


def test_a_skipped_change_of_scale_is_not_reported_as_a_shift(history):
    assert find_anomalies(delivery(14, amount=in_cents), history, Stability(skip=("scale",))) == ()


def test_ids_dates_days_and_months_may_advance():
    assert flagged([delivery(day) for day in range(60)]) == []


def test_a_lasting_fault_never_becomes_normal():
    profiles = [delivery(day) for day in range(6)] + [delivery(day, amount=emptied) for day in range(6, 40)]
    assert flagged(profiles) == list(range(6, 40))


def test_one_accepted_delivery_makes_its_values_normal():
    profiles = [delivery(day) for day in range(10)] + [delivery(day, amount=in_cents) for day in range(10, 20)]
    assert flagged(profiles, accepted=[profiles[10].delivery]) == [10]


def test_one_accepted_delivery_makes_its_level_normal_on_every_weekday():
    week = [1000] * 5 + [200] * 2
    assert flagged(counts(week * 4 + [5 * rows for rows in week] * 8), accepted=["28"]) == [28]


def test_the_old_level_stays_normal_after_a_single_delivery_is_accepted():
    assert flagged(counts([1000] * 30 + [100] + [1000] * 30), accepted=["30"]) == [30]


@pytest.mark.parametrize("faulty", [[0], [2], [0, 1, 2]])
def test_a_fault_among_the_first_files_does_not_become_the_baseline(faulty):
    profiles = [delivery(day, amount=emptied) if day in faulty else delivery(day) for day in range(20)]
    assert flagged(profiles) == faulty


def test_a_first_load_is_compared_in_the_order_of_its_moments():
    assert flagged(counts([1000] * 10 + [5000] * 10)[::-1]) == list(range(10))


def test_a_workday_with_the_rows_of_a_weekend_is_an_anomaly():
    assert flagged(counts(([1000] * 5 + [300] * 2) * 2 + [300])) == [14]


def test_a_table_learns_its_weekends_and_nights_one_delivery_at_a_time():
    day = [20] * 8 + [900] * 10 + [100] * 6
    history = []
    for profile in counts((day * 5 + [rows / 8 for rows in day] * 2) * 2, step=timedelta(hours=1)):
        assert find_anomalies(profile, history, Stability()) == (), profile.moment
        history.append(Precedent(profile))


def test_a_stream_learns_its_office_hours():
    rows = ([30] * 108 + [500] * 96 + [30] * 84) * 2
    assert flagged(counts(rows, step=timedelta(minutes=5))) == []


@pytest.mark.parametrize("growth", [1.03, 0.98])
def test_steady_growth_is_normal(growth):
    assert flagged(counts(5000 * growth**day for day in range(150))) == []


def test_a_busy_month_end_is_normal_only_at_the_end_of_a_month():
    profiles = counts([1000] * 150)
    busy = [each.moment.day == 1 or index == 100 for index, each in enumerate(profiles[1:])]
    profiles = [replace(each, rows=5000) if is_busy else each for each, is_busy in zip(profiles, busy, strict=False)]
    assert flagged(profiles) == [100]


def test_an_empty_delivery_is_an_anomaly_of_rows_alone(history):
    empty = profile_of(pa.table({"amount": pa.array([], pa.float64())}), "empty.csv", MONDAY + timedelta(days=14))
    assert [anomaly.kind for anomaly in find_anomalies(empty, history, Stability())] == ["rows"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("flights/2013-03-04.csv", "2013-03-04T00:00"),
        ("orders_20240408T1530.json", "2024-04-08T15:30"),
        ("year=2024/month=4/day=8/hour=07/part-0.parquet", "2024-04-08T07:00"),
        ("2024-04-08_001.csv", "2024-04-08T00:00"),
        ("2024-04-08_03.csv", "2024-04-08T03:00"),
        ("2013-03.csv", "2013-03-01T00:00"),
        ("01-22-2020.csv", "2020-01-22T00:00"),
        ("04-08-2024.csv", "2024-04-08T00:00"),
        ("2024-13-45.csv", "2024-04-08T00:00"),
        ("orders.csv", "2024-04-08T00:00"),
    ],
)
def test_the_moment_is_the_date_in_the_path_or_else_the_time_of_modification(path, expected):
    assert moment_of(path, [], MONDAY) == datetime.fromisoformat(expected).replace(tzinfo=UTC)


def test_without_a_date_in_the_path_the_rows_give_the_moment():
    assert moment_of("orders.csv", delivery(3).columns, MONDAY) == MONDAY + timedelta(days=3)


def test_odd_deliveries_in_any_order_raise_no_error():
    random = np.random.default_rng(0)
    numbers = [0.0, -1.0, 1e308, -1e308, 5e-324, float("nan"), float("inf"), None]
    texts = ["", " ", "é", "7", "x" * 500, "2024-01-01", None]
    days = [date(1, 1, 1), date(2024, 1, 1), date(9999, 12, 31), None]

    def column(values, type_, usual, rows):
        chosen = usual if random.random() < 0.7 else random.integers(len(values), size=random.integers(1, 4))
        return pa.array([values[index] for index in random.choice(chosen, rows)], type_)

    for step in [timedelta(0), timedelta(seconds=1), timedelta(hours=5), timedelta(days=1), timedelta(days=31)] * 2:
        usual, profiles = random.integers(4, size=2), []
        for index in range(30):
            rows = random.choice([0, 1, 2, 60, 60, 60])
            table = {
                "number": column(numbers, pa.float64(), usual, rows),
                "text": column(texts, pa.string(), usual, rows),
                "day": column(days, pa.date32(), usual, rows),
                "key": pa.array([f"k{row}" for row in range(rows)], pa.string()),
            }
            sensitive = ["text", "key"] if random.random() < 0.1 else []
            profiles.append(profile_of(pa.table(table), str(index), MONDAY + index * step, sensitive))
        settings = Stability(min_history=int(random.integers(1, 6)))
        assert len(find_anomalies_in_order(profiles, [], settings, accepted=["0", "9", "10"])) == 30
