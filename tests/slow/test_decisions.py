"""Fixes, dismissals, withdrawals and erasures: with a crash or a rival before each storage step, and in any order."""

import itertools
import random
import shutil

import pytest

from decisions import Model, act
from faults import before_step
from harness import Yard

START = [("land", 0), ("land", 1), ("run",)]
# What has happened since the start, and the action to step into.
WRITES = {
    "fix": ([], ("fix", 1)),
    "undoing a fix": ([("fix", 1), ("run",)], ("unfix", 1)),
    "dismissal": ([], ("dismiss", 1)),
    "replacement": ([], ("replace", 0)),
    "undoing a withdrawal": ([("withdraw", 0), ("run",)], ("restore", 0)),
    "erasure in bronze": ([], ("erase", 2)),
    "erasure in silver": ([("fix", 1), ("run",), ("erase", 1)], ("only silver.clean",)),
    "withdrawal in a keyed table": ([("withdraw", 1), ("only silver.clean",)], ("only silver.latest",)),
}


def rival(yard, action):
    assert not (errors := act(yard, *action) + act(yard, "land", 9) + act(yard, "run") + act(yard, "maintain")), errors


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("intrusion", ["crash", "rival"])
def test_an_intrusion_before_any_step(tmp_path, write, intrusion):
    (history, action), start, model = WRITES[write], Yard(tmp_path / "start"), Model()
    for event in [*START, *history]:
        assert not act(start, *event)
    for event in [*START, *history, action, *([("land", 9)] if intrusion == "rival" else [])]:
        model.note(*event)
    for number in itertools.count():
        yard = Yard(shutil.copytree(start.folder, tmp_path / str(number)))
        with before_step(number, (lambda yard=yard: rival(yard, action)) if intrusion == "rival" else None) as steps:
            assert not (errors := act(yard, *action)), (errors, steps[number:][:1])
        if len(steps) <= number:
            assert number > 5
            return
        assert not (errors := act(yard, *action) + act(yard, "run")), errors
        model.audit(yard)


@pytest.mark.parametrize("seed", range(6))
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
        with before_step(draw.randrange(60)):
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
