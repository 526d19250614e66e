"""Fixes, dismissals, withdrawals and erasures: with a crash or a rival between storage steps, and in any order."""

import itertools
import random

import pytest

from decisions import Model, act
from faults import crash_before_step, crash_states, raced_states
from harness import DEEP, Yard

pytestmark = pytest.mark.deep

START = [("land", 0), ("land", 1), ("run",)]
# What has happened since the start, and the action to step into.
WRITES = {
    "fix": ([], ("fix", 1)),
    "undoing a fix": ([("fix", 1), ("run",)], ("unfix", 1)),
    "dismissal": ([], ("dismiss", 1)),
    "replacement": ([], ("replace", 0)),
    "undoing a replacement": ([("replace", 0), ("run",)], ("restore", 0)),
    "undoing a withdrawal": ([("withdraw", 0), ("run",)], ("restore", 0)),
    "erasure in bronze": ([], ("erase", 2)),
    "erasure in silver": ([("fix", 1), ("run",), ("erase", 1)], ("only silver.clean",)),
    "withdrawal in a keyed table": ([("withdraw", 1), ("only silver.clean",)], ("only silver.latest",)),
}


def do(yard, *actions):
    for action in actions:
        errors = act(yard, *action)
        assert not errors, errors


def after(tmp_path, history):
    yard = Yard(tmp_path / "start")
    do(yard, *START, *history)
    return yard


def model_after(*history):
    model = Model()
    for event in [*START, *history]:
        model.note(*event)
    return model


@pytest.mark.parametrize("write", WRITES)
def test_a_crash_before_any_step(tmp_path, write):
    history, action = WRITES[write]
    for yard in crash_states(after(tmp_path, history), lambda yard: do(yard, action)):
        do(yard, action, ("run",))
        model_after(*history, action).audit(yard)


@pytest.mark.parametrize("write", WRITES)
def test_a_rival_before_any_step(tmp_path, write):
    history, action = WRITES[write]

    def rival(yard):
        do(yard, action, ("land", 9), ("run",), ("maintain",))

    for yard in raced_states(after(tmp_path, history), lambda yard: do(yard, action), rival):
        do(yard, action, ("run",))
        model_after(*history, action, ("land", 9)).audit(yard)


@pytest.mark.parametrize("seed", range(6 if DEEP else 2))
def test_any_history_ends_as_the_model_does(yard, seed):
    draw, model, withdrawn, landed = random.Random(seed), Model(), set(), itertools.count(2)
    for event in START:
        assert not act(yard, *event)
        model.note(*event)
    for _ in range(20):
        present = set(model.ids)
        choices = {
            "land": [None],
            "fix": model.held,
            "unfix": model.fixed & present,
            "dismiss": model.held,
            "undismiss": model.dismissed & present,
            "erase": present,
            "withdraw": model.deliveries if len(model.deliveries) > 1 else (),
            "restore": withdrawn,
            **{verb: [0] for verb in ("maintain", "bronze.raw", "silver.clean")},
        }
        verb = draw.choice([verb for verb, numbers in choices.items() if numbers])
        number = next(landed) if verb == "land" else draw.choice(sorted(choices[verb]))
        # The tables after it may be left behind, but what is decided about has to have arrived.
        for name in ("bronze.raw", "silver.clean") if "fix" in verb or "dismiss" in verb else ("bronze.raw",):
            assert not act(yard, f"only {name}")
        with crash_before_step(draw.randrange(60)):
            act(yard, verb, number)
        assert not (errors := act(yard, verb, number)), errors
        model.note(verb, number)
        withdrawn = (
            set() if verb == "erase" else (withdrawn | ({number} if verb == "withdraw" else set())) - model.deliveries
        )
        if draw.random() < 0.4:
            assert not (errors := act(yard, "run")), errors
            model.audit(yard)
    assert not (errors := act(yard, "run")), errors
    model.audit(yard)
