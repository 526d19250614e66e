"""A short run of the accuracy benchmark, benchmarks/anomaly_accuracy.py."""

from importlib import import_module
from itertools import islice

import pytest

from harness import ROOT


@pytest.mark.parametrize("name", ["flights", "weekdays only", "month ends"])
def test_planted_faults_are_named_and_clean_deliveries_pass(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    series, benchmark = import_module("anomaly_series"), import_module("anomaly_accuracy")
    if name == "flights":
        result = benchmark.measure(islice(series.flights(), 70), series.FLIGHT_TARGETS, seed=1)
    else:
        result = benchmark.measure(series.orders(name, seed=1, steps=70), series.ORDER_TARGETS, seed=1)
    assert result.planted.total() >= 35
    assert result.missed.total() <= 0.05 * result.planted.total(), result.missed
    assert len(result.false_alarms) <= 0.02 * result.clean, result.false_alarms
