import threading

import dagster as dg
import pyarrow as pa
import pytest
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_resources.engine import Engine
from medallion_resources.landing import loading


def materialize(defs, instance=None, selection=None):
    job = defs.resolve_implicit_global_asset_job_def()
    config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    return job.execute_in_process(config, instance, raise_on_error=False, asset_selection=selection)


def materializations(run):
    return {event.asset_key.to_user_string(): event.materialization for event in run.get_asset_materialization_events()}


def checks(run):
    return {check.check_name: check for check in run.get_asset_check_evaluations()}


def values(metadata):
    return {key: value.value for key, value in metadata.items()}


def test_specs(yard, no_engine):
    no_engine()
    rules = ma.expect_or_drop("på plass", "n > 0"), ma.expect_or_fail("a b", "true"), ma.expect("a_b", "true")
    table = silver(yard.bronze(), *rules, schema="n INT COMMENT 'Count'", description="Clean.", owners=["team:data"])
    defs = yard.definitions(table)
    dg.Definitions.validate_loadable(defs)
    specs = {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}
    assert {key: spec.group_name for key, spec in specs.items()} == {
        "bronze/raw": "bronze",
        "bronze/raw_quarantine": "bronze",
        "silver/clean": "silver",
        "silver/clean_quarantine": "silver",
    }
    spec = specs["silver/clean"]
    assert (spec.description, spec.owners, [dep.asset_key.path for dep in spec.deps]) == (
        "Clean.",
        ["team:data"],
        [["bronze", "raw"]],
    )
    assert [(c.name, c.type, c.description) for c in spec.metadata["dagster/column_schema"].columns] == [
        ("n", "int", "Count")
    ]
    declared = {spec.metadata["rule"]: spec for spec in defs.assets[1].check_specs}
    assert (declared["a_b"].name, declared["a b"].blocking, declared["på plass"].blocking) == ("a_b", True, False)


def test_checks_and_data_versions_and_that_an_unchanged_table_keeps_them(yard):
    yard.land("raw/a.csv", "n,m\n1,1\n-1,1\n,1\n2,1")
    defs = yard.definitions(silver(yard.bronze(), ma.expect_or_drop("positive", "n > 0"), schema="n INT"))
    first, second = materialize(defs), materialize(defs)
    for run in (first, second):
        check = checks(run)["positive"]
        assert (run.success, check.passed, check.severity.value) == (True, False, "WARN")
        assert check.target_materialization_data.run_id == run.run_id
        metadata = values(check.metadata)
        assert [metadata[key] for key in ("passed", "failed", "null", "failed_share")] == [2, 2, 1, 0.5]
        assert [row["input"]["n"] for row in metadata["offending_rows"]] == ["-1", None]
        assert values(materializations(run)["silver/clean_quarantine"].metadata)["dagster/row_count"] == 2
    versions = [
        {k: m.tags["dagster/data_version"] for k, m in materializations(run).items()} for run in (first, second)
    ]
    assert versions[0] == versions[1]
    yard.land("raw/b.csv", "n,m\n3,1")
    assert (
        materializations(materialize(defs))["silver/clean"].tags["dagster/data_version"] != versions[0]["silver/clean"]
    )
    assert list(materializations(materialize(defs, selection=[dg.AssetKey(["silver", "clean_quarantine"])]))) == [
        "silver/clean_quarantine"
    ]


def test_a_failure_stops_only_what_depends_on_it(yard):
    def branch(name):
        clean = silver(yard.bronze(name), ma.expect_or_fail(f"{name}_positive", "n > 0"), name=name)
        return ma.gold(inputs=[clean], name=name)(lambda rows: rows.select("n"))

    yard.land("a/a.csv", "n\n-1")
    yard.land("b/a.csv", "n\n1")
    yard.land("b/broken.csv", b"n\n\xff")
    run = materialize(yard.definitions(branch("a"), branch("b"), branch("waits")))
    assert not run.success
    assert {key for key in materializations(run) if "bronze" not in key} == {"silver/b", "gold/b"}
    assert (checks(run)["a_positive"].passed, checks(run)["a_positive"].severity.value) == (False, "ERROR")


def test_users_own_assets_come_before_and_after(yard):
    seen = {}

    @dg.asset
    def download():
        yard.land("raw/a.csv", "n\n1")

    raw = ma.bronze("raw", ma.Files(yard.folder / "landing/raw"), deps=[download])
    total = ma.gold(inputs=[raw], name="total", deps=[download])(lambda rows: rows.agg(F.count("*").alias("rows")))

    @dg.asset(
        ins={
            "arrow": dg.AssetIn(raw.key),
            "frame": dg.AssetIn(total.key),
            "bare": dg.AssetIn(["bronze", "raw_quarantine"]),
        }
    )
    def export(arrow: pa.Table, frame: DataFrame, bare):
        seen.update(arrow=arrow.column_names[-1], frame=frame.collect()[0].rows, bare=bare.to_pylist())

    other = ma.definitions([yard.bronze("other")], lake=yard.lake, name="second")
    defs = dg.Definitions.merge(yard.definitions(total), other, dg.Definitions([download, export]))
    with dg.instance_for_test() as instance:
        assert materialize(defs, instance).success
        assert seen == {"arrow": "ingested_at", "frame": 1, "bare": []}
        for selection, status in [([total.key], "unchanged"), ([download.key, total.key], "updated")]:
            assert (
                values(materializations(materialize(defs, instance, selection))["gold/total"].metadata)["status"]
                == status
            )


def test_recoveries_are_jobs_with_a_short_form(yard):
    def launch(least, job, **form):
        defs = yard.definitions(
            silver(yard.bronze(strict=True), ma.expect_or_drop("big", f"n >= {least}"), schema="n INT")
        )
        assert defs.resolve_job_def(f"medallion_{job}").execute_in_process(form).success
        return yard.rows("silver.clean", "n")

    yard.land("raw/a.csv", "n\n1\n2")
    yard.land("raw/b.csv", "n\n3")
    assert launch(3, "refresh") == [3]
    assert launch(2, "replay", table="silver.clean") == [2, 3]
    assert launch(1, "full_refresh", tables=["silver.clean"]) == [1, 2, 3]
    assert launch(1, "withdraw", table="bronze.raw", file="b.csv") == [1, 2]
    assert launch(1, "maintain") == [1, 2]


def test_a_long_load_is_kept_when_the_engine_does_not_start(yard, monkeypatch):
    yard.land("raw/a.csv", "n\n1")
    monkeypatch.setattr(loading, "_SHORT_LOAD_SECONDS", 0)
    outcomes = yard.run(silver(yard.bronze()), spark_config={"spark.sql.session.timeZone": "Nowhere/None"})
    assert {name: each.status for name, each in outcomes.items()} == {"bronze.raw": "updated", "silver.clean": "failed"}


@pytest.mark.parametrize(("selected", "starts"), [((), True), (("bronze.raw",), False)])
def test_the_engine_starts_during_a_long_load_only_if_the_run_needs_it(yard, monkeypatch, selected, starts):
    yard.land("raw/a.csv", "n\n1")
    asked, during_load = threading.Event(), []
    session, stage = Engine.spark.fget, loading._run
    monkeypatch.setattr(Engine, "spark", property(lambda engine: asked.set() or session(engine)))
    monkeypatch.setattr(loading, "_run", lambda task: during_load.append(asked.wait(1.5)) or stage(task))
    outcomes = yard.run(silver(yard.bronze()), selected=selected)
    assert {each.status for each in outcomes.values()} == {"updated"}
    assert during_load == [starts]
