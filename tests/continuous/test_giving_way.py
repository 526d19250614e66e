"""A continuous run that always has new rows does not keep other runs from committing."""

import datetime as dt

from harness import silver
from looping import Loop
from medallion_assets.catalog.giving_way import is_another_runs_turn
from medallion_assets.catalog.layout.sidecar_fields import WaitingRun
from medallion_assets.catalog.sidecars import WAITING_RUN
from medallion_assets.model.outcome import Outcome
from medallion_assets.update.retries import with_retries
from medallion_resources.errors import Conflict


def test_a_run_that_is_overtaken_asks_for_its_turn_until_it_is_through(yard):
    table = silver(yard.bronze())
    run, has_turn = yard.context(table), []

    def overtaken_once(update):
        has_turn.append(is_another_runs_turn(run.lake, "silver.clean"))
        if len(has_turn) == 1:
            raise Conflict("silver.clean was updated by another run meanwhile.")
        return Outcome("silver.clean", "unchanged")

    with_retries(run, run.pipeline.nodes["silver.clean"], "replay", overtaken_once)
    assert has_turn == [False, True]
    assert not is_another_runs_turn(run.lake, "silver.clean")


def test_the_loop_waits_for_another_runs_turn_but_no_longer_than_was_asked(yard):
    table = silver(yard.bronze())
    yard.land("raw/a.csv", "n\n1")
    yard.update(table)
    yard.land("raw/b.csv", "n\n2")
    with Loop(yard, table, settle_seconds=0) as loop:
        until = dt.datetime.now(dt.UTC) + dt.timedelta(seconds=2)
        WAITING_RUN.write(loop.run.lake, "silver.clean", WaitingRun(until))
        loop.until("silver.clean")
    assert dt.datetime.now(dt.UTC) >= until
    assert yard.rows("silver.clean", "n") == ["1", "2"]
