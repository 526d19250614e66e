"""Fixing and dismissing held rows."""

from dataclasses import dataclass

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_assets.service.status import status_of
from recovering import at_least, done, refusal, total

CLEAN = "silver.clean"


@dataclass(frozen=True)
class InQuarantine:
    """How many rows of a quarantine have each status."""

    held: int = 0
    released: int = 0
    dismissed: int = 0


def in_quarantine(yard, table, name=CLEAN):
    run = yard.context(table)
    status = status_of(run.lake, run.pipeline.nodes[name])
    return InQuarantine(status.held, status.released, status.dismissed)


@pytest.mark.on_spark
def test_a_fix_from_first_to_last(yard):
    gold = total(at_least(yard, 1))
    yard.land("raw/a.csv", "id,n\na,1\nb,ukjent\nb,ukjent\nc,0")
    yard.land("raw/other.csv", "id,n\nd,100")
    yard.update(gold)
    twin, other_twin, _ = yard.rows(f"{CLEAN}_quarantine", "_row_id")
    assert twin != other_twin

    def fix(where, *assignments, **options):
        return done(yard.recover([gold], "fix", CLEAN, where=where, assignments=assignments, **options))

    assert fix(f"_row_id = '{twin}'", "n=-5").rows_released == 0
    assert fix(f"_row_id = '{twin}'", "n=length(n) + 4", by="Kari", reason="She counted again").rows_released == 1
    assert fix(f"_row_id = '{twin}'", "n=20").message == "no held row matches"
    assert yard.rows("gold.total", "n") == [111]
    assert in_quarantine(yard, gold) == InQuarantine(held=2, released=1)
    assert yard.rows(f"{CLEAN}_quarantine", "n") == ["0", "ukjent", "ukjent"]
    assert ("fix", twin, "Kari", "She counted again", [("n", "-5")], [("n", "10")]) in yard.rows(
        f"{CLEAN}_fixes", "action row_id decided_by reason old_values new_values"
    )

    done(yard.recover([gold], "withdraw", "bronze.raw", file="other.csv"))
    yard.update(gold, full_refresh=["bronze.raw"])
    assert yard.rows(CLEAN, "id n") == [("a", 1), ("b", 10)]
    assert in_quarantine(yard, gold) == InQuarantine(held=2)

    assert fix("n = 'ukjent'", undo=True).rows_decided == 1
    assert yard.rows("gold.total", "n") == [1]
    assert in_quarantine(yard, gold) == InQuarantine(held=3)
    assert twin in yard.rows(f"{CLEAN}_quarantine", "_row_id")


def test_a_fix_and_its_undoing_flow_through_a_chain_of_tables(yard):
    first = silver(
        yard.bronze(),
        name="items",
        transform=lambda rows: rows.select("id", F.explode(F.split("ns", ";")).alias("n")),
        schema="id STRING, n INT",
    )
    last = silver(at_least(yard, 1, first), name="last", keys="n", sequence_by="n")
    yard.land("raw/a.csv", "id,ns\na,1;-2;-3\nb,7")
    yard.update(last)
    done(yard.recover([last], "fix", CLEAN, where="n = -2", assignments=["n=-n"]))
    assert yard.rows("silver.last", "n") == [1, 2, 7]
    assert "'2.7' is not" in refusal(yard, [last], "fix", CLEAN, where="TRUE", assignments=["n=2.7"])
    done(yard.recover([last], "fix", CLEAN, where="TRUE", undo=True))
    assert yard.rows("silver.last", "n") == [1, 7]
    assert in_quarantine(yard, last) == InQuarantine(held=2)
    done(yard.recover([last], "fix", CLEAN, where="n = -3", assignments=["n=3"]))
    yard.update(last, full_refresh=["bronze.raw"])
    assert yard.rows("silver.last", "n") == [1, 3, 7]


@pytest.mark.on_spark
def test_a_recomputed_table_is_fixed_too(yard):
    table = at_least(yard, 1, incremental=False)
    yard.land("raw/a.csv", "id,n\na,x\nb,y")
    yard.update(table)
    done(yard.recover([table], "fix", CLEAN, where="id = 'a'", assignments=["n=4"]))
    done(yard.recover([table], "dismiss", CLEAN, where="id = 'b'"))
    yard.land("raw/b.csv", "id,n\nc,5")
    yard.update(table)
    assert yard.rows(CLEAN, "n") == [4, 5]
    assert in_quarantine(yard, table) == InQuarantine(dismissed=1)


@pytest.mark.parametrize(
    ("format", "content", "still_wrong", "right"),
    [
        ("csv", "id;;n\na;;1\nb;2\nc;;3\nd", "b", "b;;2"),
        ("json", '{"id": "a", "n": 1}\n{"id": "b" "n": 2}\n{"id": "c", "n": 3}\n{d', "{", '{"id": "b", "n": 2}'),
    ],
)
def test_a_malformed_record_is_fixed_or_dismissed(yard, format, content, still_wrong, right):
    gold = total(at_least(yard, 1, yard.bronze(format=format)))
    yard.land(f"raw/day=1/a.{format}", content)
    yard.update(gold)

    def fix(text):
        return done(
            yard.recover([gold], "fix", "bronze.raw", where="raw_text LIKE '%b%'", assignments=[f"raw_text='{text}'"])
        )

    assert "is still malformed" in fix(still_wrong).notes[0]
    assert fix(right).rows_released == 1
    done(yard.recover([gold], "dismiss", "bronze.raw", where="TRUE"))
    for rebuilt in ([], ["bronze.raw"]):
        yard.update(gold, full_refresh=rebuilt)
        assert yard.rows("bronze.raw", "id day") == [("a", "1"), ("b", "1"), ("c", "1")]
        assert yard.rows("gold.total", "n") == [6]
        assert in_quarantine(yard, gold, "bronze.raw") == InQuarantine(released=1, dismissed=1)
    done(yard.recover([gold], "fix", "bronze.raw", where="TRUE", undo=True))
    assert yard.rows("gold.total", "n") == [4]
    assert in_quarantine(yard, gold, "bronze.raw") == InQuarantine(held=1, dismissed=1)


def test_a_dismissed_row_stays_out_whatever_the_rules_become(yard):
    strict, lax = at_least(yard, 5), at_least(yard, 1)
    yard.land("raw/a.csv", "id,n\ntest,2\nreal,3\ntest,x")
    yard.update(strict)
    assert done(yard.recover([strict], "dismiss", CLEAN, where="id = 'test'")).rows_decided == 2
    assert yard.replay(lax).rows_read == 1
    assert in_quarantine(yard, lax) == InQuarantine(released=1, dismissed=2)
    yard.update(lax, full_refresh=[CLEAN])
    assert yard.rows(CLEAN, "id") == ["real"]
    assert in_quarantine(yard, lax) == InQuarantine(dismissed=2)
    done(yard.recover([lax], "dismiss", CLEAN, where="n = '2'", undo=True))
    assert yard.replay(lax).rows_released == 1
    assert in_quarantine(yard, lax) == InQuarantine(released=1, dismissed=1)


def test_ids_outlive_a_full_refresh_of_a_file_that_grew(yard):
    table = at_least(yard, 1, yard.bronze(on_change="append"))
    for content in ("id,n\na,x\n", "id,n\na,x\nb,y\n"):
        yard.land("raw/log.csv", content)
        yard.update(table)
    before = yard.rows(f"{CLEAN}_quarantine", "id _row_id ingested_at")
    yard.land("raw/log.csv", "id,n\na,x\nb,y\nc,1\n")
    for _ in range(2):
        yard.update(table, full_refresh=["bronze.raw"])
        assert yard.rows(f"{CLEAN}_quarantine", "id _row_id ingested_at") == before
        assert yard.rows(CLEAN, "id") == ["c"]


@pytest.fixture(scope="module")
def holding(new_yard):
    yard = new_yard()
    table = at_least(yard, 1)
    summed = ma.expect_or_drop("large", "n > 9")(total(table))
    yard.land("raw/a.csv", "id,n\na,x\nb,1")
    yard.update(summed)
    return yard, summed


@pytest.mark.parametrize(
    ("name", "where", "assignment", "message"),
    [
        (CLEAN, "idd = 'a'", "n=1", "--where uses the unknown column 'idd'. Did you mean 'id'?"),
        (CLEAN, "id", "n=1", "--where is not boolean"),
        (CLEAN, "TRUE", "m=1", "'m'"),
        (CLEAN, "TRUE", "id=Moss", "Text goes in single quotes"),
        (CLEAN, "TRUE", "id=2026-01-03", "Write '2026-01-03' for text"),
        (CLEAN, "TRUE", "id=0150", "Write '0150' for text"),
        (CLEAN, "n > 0", "n=1", "Landed values are text"),
        (CLEAN, "TRUE", "n", "--set takes COLUMN=EXPRESSION"),
        (CLEAN, "TRUE", "source_file_path='x'", "source_file_path cannot be fixed"),
        ("gold.total", "TRUE", "n=10", "no single source row to fix"),
    ],
)
def test_a_wrong_fix_changes_nothing(holding, name, where, assignment, message):
    yard, table = holding
    assert message in refusal(yard, [table], "fix", name, where=where, assignments=[assignment])


def test_undoing_a_fix_leaves_the_same_row_in_a_table_that_only_joins_the_fixed_one(yard):
    raw = yard.bronze()
    joining = silver(
        raw,
        others=[at_least(yard, 1, raw)],
        name="joining",
        transform=lambda rows, clean: rows.select("id").join(clean, "id", "left"),
    )
    last = silver(joining, name="last")
    yard.land("raw/a.csv", "id,n\na,x")
    yard.update(last)
    done(yard.recover([last], "fix", CLEAN, where="TRUE", assignments=["n=1"]))
    done(yard.recover([last], "fix", CLEAN, where="TRUE", undo=True))
    assert yard.rows(CLEAN) == []
    assert yard.rows("silver.last", "id") == ["a"]


@pytest.mark.on_spark
def test_dismissed_source_rows_and_rows_that_a_join_made_outlive_a_full_refresh(yard):
    table = at_least(
        yard,
        5,
        others=[yard.bronze("lookup")],
        transform=lambda rows, lookup: rows.select("id", "n").join(lookup.select("id", "m"), "id", "left"),
        schema="id STRING, n INT, m INT",
    )
    yard.land("lookup/a.csv", "id,m\na,1\na,2\nb,1")
    yard.land("raw/a.csv", "id,n\na,1\nb,1\nc,1\nd,9")
    yard.update(table)
    done(yard.recover([table], "dismiss", CLEAN, where="id = 'b' OR m = '2'"))
    yard.update(table, full_refresh=[CLEAN])
    rows = yard.rows(f"{CLEAN}_quarantine", "id _dismissed_at")
    assert sorted((id_, bool(when)) for id_, when in rows) == [("a", False), ("a", True), ("b", True), ("c", False)]


def test_a_recomputed_row_whose_dismissal_is_undone_is_validated_by_todays_rule(yard):
    def counts(least):
        table = ma.gold(inputs=[yard.bronze()], name="counts")(lambda rows: rows.groupBy("id").count())
        return ma.expect_or_drop("enough", f"count >= {least}")(table)

    yard.land("raw/a.csv", "id\na\na\nb")
    yard.update(counts(2))
    done(yard.recover([counts(2)], "dismiss", "gold.counts", where="TRUE"))
    yard.update(counts(1))
    assert yard.rows("gold.counts", "id") == ["a"]

    done(yard.recover([counts(1)], "dismiss", "gold.counts", where="TRUE", undo=True))
    yard.update(counts(1))
    assert yard.rows("gold.counts", "id") == ["a", "b"]
    assert yard.update(counts(1))["gold.counts"].status == "unchanged"
