import threading
from types import SimpleNamespace

import dagster as dg
import pyarrow as pa
import pytest
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.files import loading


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


@pytest.fixture
def defs(yard, no_engine):
    no_engine()
    rules = ma.expect_or_drop("på plass", "n > 0"), ma.expect_or_fail("a b", "true"), ma.expect("a_b", "true")
    table = silver(yard.bronze(), *rules, schema="n INT COMMENT 'Count'", description="Clean.", owners=["team:data"])
    return yard.definitions(table)


def asset_specs(defs):
    return {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}


def check_specs(defs):
    return {spec.metadata["rule"]: spec for spec in defs.assets[1].check_specs}


def test_definitions_load_without_the_engine(defs):
    dg.Definitions.validate_loadable(defs)


def test_tables_and_quarantines_are_assets_grouped_by_layer(defs):
    assert {key: spec.group_name for key, spec in asset_specs(defs).items()} == {
        "bronze/raw": "bronze",
        "bronze/raw_quarantine": "bronze",
        "silver/clean": "silver",
        "silver/clean_quarantine": "silver",
    }


def test_an_asset_has_its_tables_description_and_owners(defs):
    spec = asset_specs(defs)["silver/clean"]
    assert spec.description == "Clean."
    assert spec.owners == ["team:data"]


def test_an_asset_depends_on_its_tables_inputs(defs):
    assert [dep.asset_key.path for dep in asset_specs(defs)["silver/clean"].deps] == [["bronze", "raw"]]


def test_an_asset_shows_its_contracts_columns(defs):
    columns = asset_specs(defs)["silver/clean"].metadata["dagster/column_schema"].columns
    assert [(c.name, c.type, c.description) for c in columns] == [("n", "int", "Count")]


def test_a_rule_whose_name_dagster_allows_keeps_it(defs):
    assert check_specs(defs)["a_b"].name == "a_b"


def test_a_fail_rule_blocks_and_a_drop_rule_does_not(defs):
    assert check_specs(defs)["a b"].blocking is True
    assert check_specs(defs)["på plass"].blocking is False


@pytest.fixture(scope="module")
def runs(new_yard):
    """A first run, one with nothing new, one with a new file, and one of the quarantine alone."""
    yard = new_yard()
    yard.land("raw/a.csv", "n,m\n1,1\n-1,1\n,1\n2,1")
    defs = yard.definitions(silver(yard.bronze(), ma.expect_or_drop("positive", "n > 0"), schema="n INT"))
    runs = {"first": materialize(defs), "unchanged": materialize(defs)}
    yard.land("raw/b.csv", "n,m\n3,1")
    runs["new file"] = materialize(defs)
    runs["quarantine"] = materialize(defs, selection=[dg.AssetKey(["silver", "clean_quarantine"])])
    return runs


@pytest.fixture(params=["first", "unchanged"])
def run(request, runs):
    """A run that finds nothing new reports what the run before it did."""
    return runs[request.param]


def data_versions(run):
    return {key: each.tags["dagster/data_version"] for key, each in materializations(run).items()}


def test_a_broken_drop_rule_is_a_warning_in_a_successful_run(run):
    assert run.success is True
    assert checks(run)["positive"].passed is False
    assert checks(run)["positive"].severity.value == "WARN"


def test_a_check_belongs_to_its_runs_materialization(run):
    assert checks(run)["positive"].target_materialization_data.run_id == run.run_id


def test_a_check_counts_a_bad_row_once(runs):
    first, idle = (values(checks(runs[name])["positive"].metadata) for name in ("first", "unchanged"))
    assert [first[key] for key in ("passed", "failed", "null", "failed_share")] == [2, 2, 1, 0.5]
    assert "failed" not in idle


@pytest.mark.parametrize("name", ["first", "unchanged", "new file"])
def test_a_check_shows_the_rows_that_are_held(runs, name):
    metadata = values(checks(runs[name])["positive"].metadata)
    assert metadata["held"] == 2
    assert [row["input"]["n"] for row in metadata["offending_rows"]] == ["-1", None]


def test_a_quarantine_shows_its_row_count(run):
    assert values(materializations(run)["silver/clean_quarantine"].metadata)["dagster/row_count"] == 2


def test_unchanged_tables_keep_their_data_versions(runs):
    assert data_versions(runs["first"]) == data_versions(runs["unchanged"])


def test_new_rows_change_the_data_version(runs):
    assert data_versions(runs["new file"])["silver/clean"] != data_versions(runs["first"])["silver/clean"]


def test_a_quarantine_can_be_selected_alone(runs):
    assert list(materializations(runs["quarantine"])) == ["silver/clean_quarantine"]


@pytest.fixture(scope="module")
def run_with_a_failure(new_yard):
    def branch(name):
        clean = silver(yard.bronze(name), ma.expect_or_fail(f"{name}_positive", "n > 0"), name=name)
        return ma.gold(inputs=[clean], name=name)(lambda rows: rows.select("n"))

    yard = new_yard()
    yard.land("a/a.csv", "n\n-1")
    yard.land("b/a.csv", "n\n1")
    yard.land("b/broken.csv", b"n\n\xff")
    return materialize(yard.definitions(branch("a"), branch("b"), branch("waits")))


def test_a_failure_stops_only_what_depends_on_it(run_with_a_failure):
    assert {key for key in materializations(run_with_a_failure) if "bronze" not in key} == {"silver/b", "gold/b"}


def test_a_broken_fail_rule_is_an_error_in_a_failed_run(run_with_a_failure):
    assert not run_with_a_failure.success
    assert checks(run_with_a_failure)["a_positive"].passed is False
    assert checks(run_with_a_failure)["a_positive"].severity.value == "ERROR"


@pytest.fixture(scope="module")
def mixed(new_yard):
    """A user's assets before and after the tables. All run, then gold alone, then gold and the asset before it."""
    yard, exported = new_yard(), {}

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
        exported.update(arrow=arrow.column_names[-1], frame=frame.collect()[0].rows, bare=bare.to_pylist())

    other = ma.definitions([yard.bronze("other")], lake=yard.lake, name="second")
    defs = dg.Definitions.merge(yard.definitions(total), other, dg.Definitions([download, export]))
    with dg.instance_for_test() as instance:
        return SimpleNamespace(
            exported=exported,
            everything=materialize(defs, instance),
            gold_alone=materialize(defs, instance, [total.key]),
            gold_after_download=materialize(defs, instance, [download.key, total.key]),
        )


def test_users_own_assets_come_before_and_after(mixed):
    assert mixed.everything.success
    assert mixed.exported == {"arrow": "ingested_at", "frame": 1, "bare": []}


def test_gold_is_unchanged_until_a_users_asset_before_it_runs_again(mixed):
    assert values(materializations(mixed.gold_alone)["gold/total"].metadata)["status"] == "unchanged"
    assert values(materializations(mixed.gold_after_download)["gold/total"].metadata)["status"] == "updated"


@pytest.fixture(scope="module")
def rows_after_job(new_yard):
    """The jobs run in turn, each with its short form, while the rule is relaxed."""
    yard, rows = new_yard(), {}

    def launch(least, job, **form):
        defs = yard.definitions(
            silver(yard.bronze(strict=True), ma.expect_or_drop("big", f"n >= {least}"), schema="n INT")
        )
        assert defs.resolve_job_def(f"medallion_{job}").execute_in_process(form).success
        rows[job] = yard.rows("silver.clean", "n")

    yard.land("raw/a.csv", "n\n1\n2")
    yard.land("raw/b.csv", "n\n3")
    launch(3, "refresh")
    launch(2, "replay", table="silver.clean")
    launch(1, "full_refresh", tables=["silver.clean"])
    launch(1, "withdraw", table="bronze.raw", file="b.csv")
    launch(1, "maintain")
    return rows


@pytest.mark.parametrize(
    ("job", "rows"),
    [("refresh", [3]), ("replay", [2, 3]), ("full_refresh", [1, 2, 3]), ("withdraw", [1, 2]), ("maintain", [1, 2])],
)
def test_each_operation_is_a_job_with_a_short_form(rows_after_job, job, rows):
    assert rows_after_job[job] == rows


@pytest.mark.parametrize(
    ("job", "form", "message"),
    [
        ("replay", {"table": ""}, "Fill in `table`"),
        ("full_refresh", {"tables": []}, "Fill in `tables`"),
        ("full_refresh", {"tables": ["silver.claen"]}, "has no table 'silver.claen'"),
        ("replay", {"table": "bronze.raw"}, "is bronze"),
        ("withdraw", {"table": "bronze.raw", "file": "typo.csv"}, "has loaded no file 'typo.csv'"),
        ("withdraw", {"table": "silver.clean", "file": "a.csv"}, "loads no files"),
    ],
)
def test_a_wrong_form_is_refused_before_there_is_a_run(yard, job, form, message):
    defs = yard.definitions(silver(yard.bronze()))
    with pytest.raises(dg.DagsterError) as refused:
        defs.resolve_job_def(f"medallion_{job}").execute_in_process(form)
    assert message in str(refused.value)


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
