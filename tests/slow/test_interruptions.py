"""Each kind of write, with a crash or a rival run at the boundaries of the commit, or before each storage step."""

import pytest

from accounts import after, audit, deliver, do, rival
from faults import crash_states, raced_states
from harness import deep_only
from processes import run_tests

pytestmark = pytest.mark.deep

# What has happened before, and the action to step into. Numbers are deliveries.
WRITES = {
    "first ingestion": ([0], "only bronze.raw"),
    "ingestion": ([0, "run", 1], "only bronze.raw"),
    "first incremental": ([0, "only bronze.raw"], "only silver.clean"),
    "later incremental": ([0, "run", 1, "only bronze.raw"], "only silver.clean"),
    "keyed": ([0, "run", 1, "only bronze.raw"], "only silver.latest"),
    "recomputed": ([0, "run", 1, 2, "only bronze.raw", "only silver.clean"], "only gold.by_key"),
    "replay": ([0, 1, 2, 3, "run"], "replay"),
    "withdrawal": ([0, 1, "run"], "withdraw 0"),
    "bronze refresh": ([0, 1, "run"], "rebuild bronze.raw"),
    "silver refresh": ([0, 1, "run"], "rebuild silver.latest"),
    "maintenance": ([0, "run", 1, "run"], "maintain"),
}


def delivered(history):
    return {event for event in history if isinstance(event, int)}


def still_loaded(yard, deliveries, write):
    """A withdrawal either happened or did not, and bronze says which."""
    return deliveries - {0} if write == "withdrawal" and "0" not in yard.rows("bronze.raw", "id") else deliveries


@pytest.mark.parametrize("write", WRITES)
def test_a_crash_before_any_step(tmp_path, write):
    history, action = WRITES[write]
    for number, yard in enumerate(crash_states(after(tmp_path, history), lambda yard: do(yard, action))):
        deliveries = delivered(history)
        if number % 3 == 1:
            deliver(yard, 9)
            deliveries.add(9)
        if number % 4 == 2:
            do(yard, "maintain")
        do(yard, "run", "rand() < 0.7" if number % 2 else "rand() < 0.5")
        audit(yard, still_loaded(yard, deliveries, write))


@pytest.mark.parametrize("write", WRITES)
def test_a_rival_before_any_step(tmp_path, write):
    history, action = WRITES[write]
    for yard in raced_states(after(tmp_path, history), lambda yard: do(yard, action), lambda yard: rival(yard, action)):
        do(yard, "run")
        audit(yard, (delivered(history) | {9}) - ({0} if write == "withdrawal" else set()))


@deep_only
def test_crashes_on_apache_spark():
    run_tests("spark", "tests/slow/test_interruptions.py::test_a_crash_before_any_step[later incremental]")
