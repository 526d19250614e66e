"""One pipeline with every kind of table, and the books that must balance whatever happened to its runs.

As a script, it waits for a line on standard input and then does what its arguments say, so that it can be killed.
"""

import sys
from collections import Counter

from pyspark.sql import functions as F

import medallion_assets as ma
from harness import Yard, silver
from medallion_assets.catalog.rule_history import summaries_in
from medallion_assets.catalog.state import state_of
from medallion_assets.service.maintain import maintain
from medallion_assets.service.refresh import refresh

ROWS = 6


def tables(yard, condition="rand() < 0.5"):
    raw = ma.bronze("raw", ma.Files(yard.folder / "landing/raw"))
    clean = silver(raw, ma.expect_or_drop("coin", condition), schema="id INT, k INT")
    latest = silver(
        raw, ma.expect_or_drop("odd", "id % 2 = 1"), name="latest", schema="id INT, k INT", keys="k", sequence_by="id"
    )
    by_key = ma.gold(inputs=[clean], name="by_key")(lambda rows: rows.groupBy("k").agg(F.count("*").alias("n")))
    return raw, clean, latest, ma.expect_or_drop("not_zero", "k > 0")(by_key)


def deliver(yard, number):
    rows = [f"{id_},{id_ % 4}" for id_ in range(number * ROWS, (number + 1) * ROWS)]
    yard.land(f"raw/{number}.csv", "\n".join(["id,k", *rows, f"ragged {number}"]))


def act(yard, action, condition="rand() < 0.5"):
    """Returns the messages of what failed."""
    raw, clean, *rest = everything = tables(yard, condition)
    verb, _, target = action.partition(" ")
    if verb == "maintain":
        run = yard.context(*everything)
        return [result for _, result in maintain(run.pipeline, run.lake) if isinstance(result, str)]
    if verb == "replay":
        outcomes = [yard.replay(clean, *rest)]
    elif verb == "withdraw":
        outcomes = [yard.withdraw(raw, f"{target}.csv", clean, *rest)]
    elif verb in ("only", "rebuild"):
        run = yard.context(*everything)
        outcomes = [refresh(run, run.pipeline.nodes[target], full_refresh=verb == "rebuild")]
    else:
        outcomes = yard.update(*everything, may_fail=True).values()
    return [outcome.message for outcome in outcomes if outcome.status == "failed"]


def do(yard, action, condition="rand() < 0.5"):
    errors = act(yard, action, condition)
    assert not errors, errors


def after(folder, history):
    """A yard that has been through these deliveries and actions."""
    yard = Yard(folder / "start")
    for event in history:
        if isinstance(event, int):
            deliver(yard, event)
        else:
            do(yard, event)
    return yard


def rival(yard, action):
    """Another run that does the same, then takes delivery 9 through every table, and tidies up."""
    deliver(yard, 9)
    assert not act(yard, action) + act(yard, "run") + act(yard, "maintain")


def rows_read_since_rebuild(table):
    """The input rows that the table has read, by its own Delta log, which is committed apart from the rule history."""
    rows = 0
    for summary in summaries_in(table):
        if summary.operation == "full_refresh":
            rows = 0
        if summary.operation != "replay":
            rows += summary.counts["rows_read"]
    return rows


def audit(yard, deliveries):
    """Every row of these deliveries is in each table or its quarantine, once, and the rule history says the same."""
    ids = sorted(id_ for number in deliveries for id_ in range(number * ROWS, (number + 1) * ROWS))
    assert sorted(map(int, yard.rows("bronze.raw", "id"))) == ids
    assert sorted(yard.rows("bronze.raw_quarantine", "raw_text")) == sorted(f"ragged {number}" for number in deliveries)

    kept, quarantine = yard.rows("silver.clean", "id"), yard.rows("silver.clean_quarantine", "id _released_at")
    released = [int(id_) for id_, when in quarantine if when]
    assert sorted(kept + [int(id_) for id_, when in quarantine if not when]) == ids
    assert len(set(released) & set(kept)) == len(released)

    assert dict(yard.rows("silver.latest", "k id")) == {id_ % 4: id_ for id_ in ids if id_ % 2}
    assert len(yard.rows("silver.latest")) == len({id_ % 4 for id_ in ids if id_ % 2})
    assert sorted(map(int, yard.rows("silver.latest_quarantine", "id"))) == [id_ for id_ in ids if not id_ % 2]
    assert sorted(yard.rows("silver.latest._changes", "id")) == sorted(id_ for id_ in ids if id_ % 2)

    counts = yard.rows("gold.by_key", "k n") + yard.rows("gold.by_key_quarantine", "k n")
    assert sorted(counts) == sorted(Counter(id_ % 4 for id_ in kept).items())

    history = sorted(yard.rows("medallion.rule_results", "updated_at rule_name status operation passed failed"))
    history = [row[3:] for row in history if row[1:3] == ("coin", "updated")]
    start = max((n for n, row in enumerate(history) if row[0] == "full_refresh"), default=0)
    updates = [row for row in history[start:] if row[0] != "replay"]
    clean = yard.context().lake.open("silver.clean")
    rows_read = rows_read_since_rebuild(clean)
    assert sum(row[1] + row[2] for row in updates) == rows_read
    # The rows that were read and are gone are whole deliveries. A file may also be withdrawn before it is read.
    withdrawn = rows_read - len(ids)
    withdrawals = sum(len(each.removed.deliveries) for each in state_of(clean).retractions)
    assert withdrawn in range(0, withdrawals * ROWS + 1, ROWS)
    rejected_then_withdrawn = sum(row[2] for row in updates) - len(quarantine)
    released_then_withdrawn = sum(row[1] for row in history[start:] if row[0] == "replay") - len(released)
    assert 0 <= released_then_withdrawn <= rejected_then_withdrawn <= withdrawn


if __name__ == "__main__":
    yard = Yard(sys.argv[1])
    yard.context().engine.spark.range(1).collect()
    print("ready", flush=True)
    sys.stdin.readline()
    sys.exit("\n".join(message for action in sys.argv[2:] for message in act(yard, action)) or None)
