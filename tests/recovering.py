"""Tables for the tests of replay, withdrawal and full refresh."""

from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver


def at_least(yard, least, raw=None, **settings):
    settings = {"schema": "id STRING, n INT"} | settings
    return silver(raw or yard.bronze(), ma.expect_or_drop("big", f"n >= {least}"), **settings)


def total(table):
    return ma.gold(inputs=[table], name="total")(lambda rows: rows.agg(F.sum("n").alias("n")))


def done(outcomes):
    """The first table's outcome, where none has failed or waits."""
    errors = [each.message for each in outcomes.values() if each.status in ("failed", "skipped")]
    assert not errors, errors
    return next(iter(outcomes.values()))


def refusal(yard, *arguments, **options):
    """The message of a recovery that fails and commits nothing."""
    before = yard.versions()
    first = next(iter(yard.recover(*arguments, **options).values()))
    assert first.status == "failed"
    history = {"medallion/rule_results": None}  # It records a table downstream that fails to refresh.
    assert yard.versions() | history == before | history
    return first.message


def unreleased(yard, columns):
    rows = yard.rows("silver.clean_quarantine", f"{columns} _released_at")
    return [row[0] if len(row) == 2 else row[:-1] for row in rows if row[-1] is None]
