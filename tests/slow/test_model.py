"""Landing, running, crashing, replaying, refreshing, withdrawing and maintaining in any order."""

import tempfile

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from accounts import ROWS, act, audit, deliver
from faults import crash_before_step
from harness import DEEP, Yard

pytestmark = pytest.mark.deep

CRASH = st.none() | st.integers(0, 45)


class Lakehouse(RuleBasedStateMachine):
    """The model is the set of deliveries, and which of their ids today's rule must have kept."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.yard = Yard(self.folder.name)
        self.deliveries, self.landed, self.divisor = set(), 0, 2

    def teardown(self):
        self.folder.cleanup()

    def do(self, action, crash=None):
        with crash_before_step(10**9 if crash is None else crash):
            assert not act(self.yard, action, f"id % {self.divisor} != 0")

    @initialize()
    def start(self):
        self.land()
        self.do("run")

    @rule()
    def land(self):
        deliver(self.yard, self.landed)
        self.deliveries.add(self.landed)
        self.landed += 1

    @rule(crash=CRASH, new_file=st.booleans())
    def run(self, crash, new_file):
        if new_file:
            self.land()
        self.do("run", crash)

    @rule()
    def loosen_the_rule(self):
        self.divisor *= 2

    @rule(
        action=st.sampled_from(["maintain", "rebuild bronze.raw", "rebuild silver.clean", "rebuild silver.latest"]),
        crash=CRASH,
    )
    def look_after(self, action, crash):
        self.do(action, crash)

    @precondition(lambda self: len(self.deliveries) > 1)
    @rule(crash=st.integers(0, 12))
    def withdraw(self, crash):
        self.do("only bronze.raw")
        self.do(f"withdraw {min(self.deliveries)}", crash)
        self.do(f"withdraw {min(self.deliveries)}")
        self.deliveries.remove(min(self.deliveries))

    @rule(crash=st.integers(0, 15))
    def replay_and_compare(self, crash):
        self.do("run")
        audit(self.yard, self.deliveries)
        self.do("replay", crash)
        self.do("replay")
        self.do("run")
        audit(self.yard, self.deliveries)
        ids = [id_ for number in sorted(self.deliveries) for id_ in range(number * ROWS, (number + 1) * ROWS)]
        assert sorted(self.yard.rows("silver.clean", "id")) == [id_ for id_ in ids if id_ % self.divisor]


TestLakehouse = Lakehouse.TestCase
TestLakehouse.settings = settings(max_examples=12 if DEEP else 3, stateful_step_count=14)
