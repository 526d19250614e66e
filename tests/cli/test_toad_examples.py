import datetime as dt
import json
import shutil
from types import SimpleNamespace

import pytest

from harness import ROOT

pytestmark = pytest.mark.on_spark


@pytest.fixture(scope="module", params=[("toads", "pipeline.py"), ("toads_sql", "")], ids=["python", "sql"])
def toads(request, new_yard):
    """A copy of an example is checked, and then run."""
    example, target = request.param
    yard = new_yard()
    shutil.copytree(ROOT / "examples" / example, yard.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("lake"))
    seen = SimpleNamespace(yard=yard, in_python=bool(target), check=yard.cli("check", yard.folder / target))
    seen.lake_after_check = yard.lake.exists()
    seen.run = yard.cli("run", yard.folder / target, "--json")
    seen.silver = json.loads(seen.run.stdout)["tables"]["silver.sightings"]
    return seen


def test_the_check_passes_without_making_a_lake(toads):
    assert toads.check.exit_code == 0
    assert not toads.lake_after_check


def test_the_run_succeeds(toads):
    assert toads.run.exit_code == 0


def test_the_run_accounts_for_each_row(toads):
    assert toads.silver["rows_read"] == 7
    assert toads.silver["rows_written"] == 4
    assert toads.silver["rows_quarantined"] == 3


def test_the_run_counts_the_drops_of_each_rule(toads):
    rules = toads.silver["rules"]
    drops = {name: rule["failed"] for name, rule in rules.items() if rule["failed"] and rule["action"] == "drop"}
    in_python = {"toads_type": 1, "toads_greater_than_or_equal_to": 1, "seen_at_type": 1}
    assert drops == (in_python if toads.in_python else {"valid_count": 2, "valid_time": 1})


def test_silver_holds_typed_values(toads):
    assert toads.yard.rows("silver.sightings")[0] == {
        "sighting_id": "obs-001",
        "site": "Østensjøvannet",
        "toads": 12,
        "seen_at": dt.datetime(2026, 4, 14, 21, 30, tzinfo=dt.UTC),
    }


def test_quarantine_holds_the_text_as_it_came(toads):
    assert toads.yard.rows("silver.sightings_quarantine", "sighting_id toads seen_at") == [
        ("obs-004", "-1", "2026-04-15T22:10:00"),
        ("obs-006", "ukjent", "2026-04-16T21:50:00"),
        ("obs-007", "5", "17.04.2026 21:40"),
    ]


def test_gold_sums_the_sightings_per_day(toads):
    days = [(dt.date(2026, 4, day), *counts) for day, counts in {14: (2, 15), 15: (1, 27), 16: (1, 8)}.items()]
    assert toads.yard.rows("gold.toads_per_day", "day sightings toads") == days


@pytest.mark.on_spark_deep
def test_the_unknown_count_is_fixed(toads):
    pipeline = toads.yard.folder / ("pipeline.py" if toads.in_python else "")
    fix = ["--where", "toads = 'ukjent'", "--set", "toads=14", "--reason", "Asked the observer"]
    assert toads.yard.cli("fix", pipeline, "silver.sightings", *fix).exit_code == 0
    assert toads.yard.rows("gold.toads_per_day", "toads") == [15, 22, 27]
