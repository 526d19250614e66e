import datetime as dt
import gzip
import json
import os
import runpy
import sys

import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import failed, result, silver
from medallion_assets.python.code_fingerprint import of_function


def statuses(outcomes):
    return [outcome.status for outcome in outcomes.values()]


def test_only_new_rows_are_read_and_nothing_new_commits_nothing(yard, no_engine):
    clean = silver(yard.bronze(), ma.expect_or_drop("positive", "n > 0"), schema="n INT")
    total = ma.gold(inputs=[clean], name="total")(lambda rows: rows.agg(F.sum("n").alias("n")))
    yard.land("raw/a.csv", "n\n1\n-1")
    yard.update(total)
    yard.land("raw/b.csv", "n\n2")
    assert yard.update(total)["silver.clean"].rows_read == 1
    assert yard.rows("gold.total", "n") == [3]
    yard.land("raw/c.csv", "n\n-2")
    assert statuses(yard.update(total)) == ["updated", "updated", "unchanged"]
    before = yard.versions()
    no_engine()
    assert statuses(yard.run(total)) == ["unchanged"] * 3
    assert yard.versions() == before


def test_gold_follows_its_helpers_and_the_clock_but_not_its_description(yard, monkeypatch):
    monkeypatch.syspath_prepend(yard.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(factor="2", about="One."):
        yard.write("scaling.py", f"FACTOR = {factor}\ndef scale(n):\n    return n * FACTOR\n")
        sys.modules.pop("scaling", None)
        body = 'return rows.select(scaling.scale(rows.n.cast("int")).alias("n"))'
        code = f'import scaling\ndef scaled(rows):\n    """{about}"""\n    {body}\n'
        function = runpy.run_path(str(yard.write("transforms.py", code)))["scaled"]
        return yard.update(ma.gold(inputs=[yard.bronze()])(function))["gold.scaled"].status

    yard.land("raw/a.csv", "n\n5")
    assert [run(), run(about="Another one.")] == ["updated", "unchanged"]
    assert yard.delta("gold.scaled").metadata().description == "Another one."
    assert (run(factor="30"), yard.rows("gold.scaled", "n")) == ("updated", [150])
    clock = ma.gold(inputs=[yard.bronze()], name="clock")(lambda rows: rows.select(F.expr("current_date()").alias("d")))
    assert [yard.update(clock)["gold.clock"].status for _ in range(2)] == ["updated"] * 2


@pytest.mark.parametrize(
    ("function", "volatile"),
    [
        (lambda rows: rows.filter(F.col("d") > dt.date(2026, 1, 1)), False),
        (lambda rows: rows.filter(F.col("d") > dt.date.today()), True),
        (lambda rows: rows.filter(os.environ["FILTER"]), True),
        (lambda rows: rows.sparkSession.read.csv("other.csv"), True),
        (lambda rows: rows.filter(defined_later), True),  # noqa: F821
    ],
)
def test_what_cannot_be_seen_counts_as_changed(function, volatile):
    assert of_function(function).volatile == volatile


def test_changed_rules_are_reported_and_a_nullable_column_is_added(yard):
    yard.land("raw/a.csv", "id,n\na,1")
    yard.update(silver(yard.bronze(), schema="id STRING NOT NULL"))
    wider = silver(
        yard.bronze(),
        schema="id STRING, n INT, t TIMESTAMP_NTZ",
        transform=lambda raw: raw.withColumn("t", F.lit(None)),
    )
    yard.land("raw/b.csv", "id,n\n,2")
    note = result(yard.update(wider)["silver.clean"], "definition_unchanged").note
    assert "medallion replay" in note
    assert "--full-refresh silver.clean" in note
    assert yard.rows("silver.clean", "id n") == [("a", None), (None, 2)]
    assert failed(yard.update(wider, full_refresh=["silver.clean"])["silver.clean"]) == {}
    assert yard.rows("silver.clean", "id n") == [("a", 1), (None, 2)]


def test_a_change_that_stored_rows_cannot_follow_is_refused(yard):
    yard.land("raw/a.csv", "id,n,m\na,,1")
    yard.land("other/a.csv", "id,n\na,")
    raw = yard.bronze()
    yard.update(silver(raw, schema="id STRING, n INT"))
    for table, cause in [
        (silver(raw, schema="id STRING, n DOUBLE"), "n changes from INT to DOUBLE"),
        (silver(raw, schema="id STRING"), "no longer has the column n"),
        (silver(raw, schema="id STRING, n INT, m INT NOT NULL"), "new column m is not nullable"),
        (silver(raw, schema="id STRING, n INT NOT NULL"), "NULL in stored rows"),
        (silver(raw, schema="id STRING, n INT", keys="id", sequence_by="n"), "is now keyed"),
        (silver(yard.bronze("other"), schema="id STRING, n INT"), "could double them"),
    ]:
        message = yard.failure(table).message
        assert cause in message
        assert "--full-refresh silver.clean" in message
    assert yard.rows("silver.clean", "id") == ["a"]


def test_a_lake_from_a_later_release_is_refused(yard):
    yard.land("raw/a.csv", "id\n1")
    yard.update(yard.bronze())
    (manifest,) = yard.lake.glob("bronze/raw/_medallion/*.state.json.gz")
    stored = json.loads(gzip.decompress(manifest.read_bytes()))
    assert stored["format"] == 2
    manifest.write_bytes(gzip.compress(json.dumps(stored | {"format": 3}).encode()))
    assert "Upgrade medallion-assets" in yard.failure(yard.bronze()).message


def test_a_lake_in_a_folder_with_odd_characters(yard):
    yard.lake = yard.folder / "sjø [1] {a} 100% #x"
    yard.land("raw/a.csv", "Blå id\n1\n-1")
    yard.run(silver(yard.bronze(), ma.expect_or_drop("større enn null", "`Blå id` != '-1'"), name="måling.blå"))
    assert (yard.rows("måling.blå", "blå_id"), yard.rows("måling.blå_quarantine", "blå_id")) == (["1"], ["-1"])


def test_edits_that_are_easy_to_miss_change_the_fingerprint(yard, spark, monkeypatch):
    monkeypatch.syspath_prepend(yard.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digest(limit="1", danish="(25, 12)", kind="int"):
        yard.write("limits.py", f"LIMIT = {limit}")
        sys.modules.pop("limits", None)
        code = f"""
            import limits
            from pyspark.sql import functions as F
            VAT = {{"SE": (25, 12), "DE": (19, 7), "DK": {danish}}}
            half = F.udf(lambda n: n / 2, "{kind}")
            def capped(rows, settings):
                return rows.limit(settings.LIMIT)
            def table(rows):
                return capped(rows.select(half(F.lit(VAT["DK"][0]))), limits)
        """
        return of_function(runpy.run_path(str(yard.write("transforms.py", code)))["table"]).digest

    assert digest() == digest()
    assert len({digest(), digest(limit="20"), digest(danish="(19, 7)"), digest(kind="double")}) == 4
