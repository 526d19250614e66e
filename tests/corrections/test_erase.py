import json
from types import SimpleNamespace

import dagster as dg
import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_assets.service.maintain import maintain
from medallion_assets.service.recovery import Recovery
from planted import files_with
from recovering import done, refusal

pytestmark = pytest.mark.on_spark_deep

SECRET = "zelda.planted"
WHERE = f"who = '{SECRET}'"


def tables(yard):
    raw = yard.bronze()
    rules = ma.expect_or_drop("positive", "n > 0"), ma.expect("known", "who < 'm'")
    clean = silver(raw, *rules, schema="who STRING, n INT", partition_by="who", allow_full_refresh=False)
    latest = silver(raw, name="latest", schema="who STRING, n INT", keys="who", sequence_by="n", scd_type=2)
    by_who = ma.gold(inputs=[clean], name="by_who")(lambda rows: rows.groupBy("who").agg(F.sum("n").alias("n")))
    rejected = ma.gold(inputs=["silver.clean_quarantine"], name="rejected")(lambda rows: rows.select("who"))
    return latest, by_who, rejected


@pytest.fixture(scope="module")
def erased(new_yard):
    yard = new_yard()
    everything, seen = tables(yard), SimpleNamespace(yard=yard)
    deliveries = [f"ada,1\n{SECRET},2\n{SECRET},x\nbo,y", f"{SECRET},3,ragged\nzelda.typo,0", f"{SECRET},4\nbo,5"]
    for number, rows in enumerate(deliveries):
        yard.land(f"raw/{number}.csv", f"who,n\n{rows}")
        yard.update(*everything)
        if not number:
            yard.delta("silver.latest").alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    for where, changes in {"who = 'zelda.typo'": [f"who='{SECRET}'", "n=6"], "who = 'bo'": ["n=7"]}.items():
        done(yard.recover(everything, "fix", "silver.clean", where=where, assignments=changes))
    run = yard.context(*everything)
    assert all(not isinstance(each, str) for _, each in maintain(run.pipeline, run.lake))
    done(yard.recover(everything, "withdraw", "bronze.raw", file="2.csv"))
    abandoned = yard.restricted("silver.clean") / "_staging/1/0.parquet"
    abandoned.parent.mkdir(parents=True)
    abandoned.write_text(SECRET)
    seen.before = files_with(SECRET, yard.lake)
    seen.malformed_refusal = refusal(yard, everything, "erase", "bronze.raw", where=WHERE)
    seen.outcome = done(yard.recover(everything, "erase", "bronze.raw", where=f"{WHERE} OR raw_text LIKE '{SECRET},%'"))
    seen.after, seen.gold = files_with(SECRET, yard.lake), yard.rows("gold.by_who", "who n")
    return seen


def test_the_value_was_in_every_kind_of_file(erased):
    kinds = [
        "_delta_log/",
        "checkpoint",
        "_medallion/",
        "_changes/",
        "_change_data/",
        "_quarantine/",
        "_fixes/",
        "gold/",
    ]
    assert [kind for kind in kinds if not any(kind in path for path in erased.before)] == []


def test_no_byte_of_the_lake_has_it_afterwards(erased):
    assert erased.after == []
    assert erased.outcome.rows_removed == 4
    assert erased.gold == [("ada", 1), ("bo", 7)]


def test_a_malformed_record_that_may_have_it_is_not_passed_over(erased):
    assert "add OR contains(raw_text" in erased.malformed_refusal


def test_what_is_out_of_reach_is_listed(erased):
    notes = " ".join(erased.outcome.notes)
    assert all(part in notes for part in ("raw/0.csv", "raw/1.csv", "Dagster runs"))


def test_a_file_that_was_withdrawn_before_cannot_bring_it_back(erased):
    message = refusal(erased.yard, [erased.yard.bronze()], "withdraw", "bronze.raw", file="2.csv", undo=True)
    assert "rows have been erased since" in message


def test_the_tables_go_on_and_are_maintained(erased):
    yard = erased.yard
    yard.land("raw/3.csv", "who,n\nada,8")
    yard.update(*tables(yard))
    run = yard.context(*tables(yard))
    assert all(not isinstance(each, str) for _, each in maintain(run.pipeline, run.lake))
    assert yard.rows("gold.by_who", "who n") == [("ada", 9), ("bo", 7)]


def test_erased_rows_stay_out_of_a_full_refresh_and_of_a_reload(yard):
    raw = yard.bronze(on_change="reload")
    yard.land("raw/a.csv", f"who,n\nada,1\n{SECRET},2\n{SECRET}")
    yard.update(other := silver(raw, name="of_another_pipeline"))
    done(yard.recover([raw], "erase", "bronze.raw", where=f"{WHERE} OR raw_text = '{SECRET}'"))
    assert yard.update(raw, full_refresh=["bronze.raw"])["bronze.raw"].rows_skipped == 2
    yard.land("raw/a.csv", f"who,n\nbo,3\n{SECRET}\n{SECRET},2\nada,1")
    yard.update(other)
    assert yard.rows("bronze.raw", "who") == ["ada", "bo"]
    assert files_with(SECRET, yard.lake) == []


def test_erased_rows_stay_out_of_a_replacement(yard):
    raw = yard.bronze()
    yard.load(f"who,n\nada,1\n{SECRET},2")
    done(yard.recover([raw], "erase", "bronze.raw", where=WHERE))
    new = str(yard.write("corrected.csv", f"who,n\n{SECRET},2\nada,10"))
    done(yard.recover([raw], "withdraw", "bronze.raw", file="a.csv", replace=new))
    yard.update(raw, full_refresh=["bronze.raw"])
    assert yard.rows("bronze.raw", "n") == ["10"]
    assert files_with(SECRET, yard.lake) == []


def test_what_is_left_of_withdrawn_files_is_erased_on_request(yard):
    table = silver(yard.bronze())
    yard.land("raw/a.csv", f"who\n{SECRET}")
    yard.land("raw/b.csv", "who\nada")
    yard.update(table)
    done(yard.recover([table], "withdraw", "bronze.raw", file="a.csv"))
    assert "give --where FALSE" in refusal(yard, [table], "erase", "bronze.raw", where=WHERE)
    done(yard.recover([table], "erase", "bronze.raw", where="FALSE"))
    assert yard.rows("silver.clean", "who") == ["ada"]
    assert files_with(SECRET, yard.lake) == []
    assert done(yard.recover([table], "erase", "bronze.raw", where=WHERE)).message == "no row matches"


def test_the_command_leaves_its_condition_out_of_dagster(yard, monkeypatch):
    home = yard.write("home/dagster.yaml", "telemetry: {enabled: false}").parent
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    yard.load(f"who\n{SECRET}")
    outcomes = yard.run(yard.bronze(), recovery=Recovery("erase", ["bronze.raw"], where=WHERE, reason="r"))
    assert done(outcomes).rows_removed == 1
    assert files_with(SECRET, home) == []
    assert files_with("medallion_erase", home)


def test_values_that_a_join_has_copied_need_a_rebuild(yard):
    people = yard.bronze("people")
    table = silver(
        yard.bronze(), others=[people], transform=lambda rows, names: rows.join(names.select("id", "who"), "id", "left")
    )
    yard.land("people/a.csv", f"id,who\n1,{SECRET}\n2,ada")
    yard.land("raw/a.csv", "id\n1\n2")
    yard.update(table)
    assert "may have taken values" in refusal(yard, [table], "erase", "bronze.people", where=WHERE)
    done(yard.recover([table], "erase", "bronze.people", where=WHERE, rebuild=True))
    assert yard.rows("silver.clean", "id who") == [("1", None), ("2", "ada")]
    assert files_with(SECRET, yard.lake) == []


@pytest.mark.parametrize("samples", [True, False])
def test_without_samples_no_value_reaches_dagster(yard, samples):
    rules = ma.expect_or_drop("known", "who < 'm'"), ma.expect_or_fail("positive", "n > 0")
    defs = yard.definitions(silver(yard.bronze(), *rules, schema="who STRING, n INT"), samples=samples)
    yard.land("raw/a.csv", f"who,n\n{SECRET},-1\n{SECRET}\nada,{SECRET}")
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        job = defs.resolve_job_def("medallion_refresh")
        result = job.execute_in_process(instance=instance, raise_on_error=False)
        stored = "".join(map(dg.serialize_value, instance.all_logs(result.run_id)))
    assert not result.success
    assert "positive" in stored
    assert (SECRET in stored) == samples


def test_a_table_that_waits_for_a_new_input_leaves_the_erasure_unfinished(yard):
    def define(inputs):
        return yard.write(
            "pipeline.py",
            f"""
            import medallion_assets as ma
            raw, new = (ma.bronze(name, ma.Files(f"landing/{{name}}")) for name in ("raw", "new"))
            defs = ma.definitions([ma.gold(inputs={inputs}, name="people")(lambda rows, *others: rows)])
            """,
        )

    yard.land("raw/a.csv", f"who\n{SECRET}\nada")
    yard.cli("run", define("[raw]"))
    path = define("[raw, new]")

    erasure = yard.cli("erase", path, "bronze.raw", "--where", WHERE, "--reason", "a test")
    assert erasure.exit_code == 1, erasure.output
    assert "gold.people: waiting for bronze.new" in erasure.output
    assert "gold.people: it still has rows that were erased from bronze.raw" in erasure.output
    assert json.loads(yard.cli("status", path, "--json").stdout)["tables"]["gold.people"]["state"] == "waiting"

    yard.land("new/a.csv", "n\n1")
    assert yard.cli("run", path).exit_code == 0
    assert files_with(SECRET, yard.lake) == []
