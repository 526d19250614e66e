"""Driving the continuous loop from a test, round by round."""

import threading
import time
from dataclasses import replace

from medallion_assets.service.continuous.loop import run_continuously


class Loop:
    """The continuous loop on some tables of a yard. It runs only while the test waits for something."""

    def __init__(self, yard, *tables, selected=None, settle_seconds=15, owner=None):
        self.run = replace(yard.context(*tables, owner=owner), settle_seconds=settle_seconds)
        self.stop = threading.Event()
        self.rounds = run_continuously(self.run, selected or [*self.run.pipeline.nodes], self.stop)

    def next_round(self):
        """The outcome of each table that the next round tries. It is empty after an idle second."""
        return {node.name: outcome for node, outcome in next(self.rounds).outcomes}

    def until(self, table, *statuses, seconds=30):
        """Go on until the table has one of these statuses. Returns the last outcome of each table that was tried."""
        outcomes, deadline = {}, time.monotonic() + seconds
        while table not in outcomes or outcomes[table].status not in (statuses or ["updated"]):
            assert time.monotonic() < deadline, outcomes
            outcomes |= self.next_round()
        return outcomes

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.rounds.close()
