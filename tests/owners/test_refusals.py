"""What a pipeline may not do to another's table, and how a table changes hands."""

import dagster as dg
import pytest

import medallion_assets as ma
from daemons import Daemon
from faults import before_each_step, raced_states
from harness import Yard, silver
from looping import Loop
from medallion_assets.catalog.lineage.statements import record_drop
from medallion_assets.catalog.owners.abandoned import abandoned_tables
from medallion_assets.service.adopt import adopt
from owners.projects import EXTRA, command, files_of, json_of, project, sql_project

WRITES = {
    "run": ["run"],
    "dry run": ["run", "--dry-run"],
    "full refresh": ["run", "--full-refresh", "clean"],
    "replay": ["replay", "clean"],
    "fix": ["fix", "clean", "--where", "TRUE", "--set", "id='9'", "--reason", "r"],
    "dismiss": ["dismiss", "clean", "--where", "TRUE", "--reason", "r"],
    "accept": ["accept", "clean", "--all", "--reason", "r"],
    "withdraw": ["withdraw", "raw", "a.csv"],
    "erase": ["erase", "raw", "--where", "TRUE", "--reason", "r"],
    "maintain": ["maintain"],
    "status": ["status"],
}
FILES_SQL = "CREATE STREAMING TABLE gold.t AS SELECT {} FROM STREAM read_files('{}', format => 'csv');"


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    """A lake in which `sales` has run, and the file of `hr`, which defines the same tables. No test changes a table."""
    yard = Yard(tmp_path_factory.mktemp("rivals"))
    yard.land("raw/a.csv", "id\n1\nbad\n")
    yard.land("other/b.csv", "id\n7\n")
    command(yard, "run", project(yard, "a/pipeline.py", name="sales"))
    return yard, project(yard, "b/pipeline.py", name="hr", landing="other")


def tables_files(yard):
    return {path: content for path, content in files_of(yard.lake).items() if ".lake.json" not in path.name}


def test_a_run_is_told_the_owner_and_the_remedy(rivals):
    yard, rival = rivals
    message = json_of(yard, "run", rival, status=1)["tables"]["bronze.raw"]["message"]
    assert message.startswith(f"bronze.raw belongs to the pipeline 'sales' (last run from {yard.folder}/a/pipeline.py")
    assert "medallion adopt PIPELINE bronze.raw" in message


@pytest.mark.parametrize("name", WRITES)
def test_every_command_is_refused_and_leaves_no_trace(rivals, name):
    yard, rival = rivals
    before, (verb, *options) = tables_files(yard), WRITES[name]
    assert "belongs to the pipeline 'sales'" in command(yard, verb, rival, *options, status=1).output
    assert tables_files(yard) == before


def test_check_finds_the_refusal(rivals):
    yard, rival = rivals
    assert "gold.total belongs to the pipeline 'sales'" in command(yard, "check", rival, status=2).stderr


def test_status_shows_none_of_the_owners_counts(rivals):
    yard, rival = rivals
    entry = json_of(yard, "status", rival, status=1)["tables"]["silver.clean"]
    assert entry["state"] == "refused"
    assert entry["rows"] is None


def test_a_dry_adoption_changes_nothing(rivals):
    yard, rival = rivals
    before = files_of(yard.lake)
    assert json_of(yard, "adopt", rival, "total", "--dry-run")["tables"]["gold.total"]["status"] == "adopted"
    assert files_of(yard.lake) == before


def test_tables_behind_a_refused_one_wait_and_the_others_go_on(yard):
    yard.land("raw/a.csv", "id\n1\n")
    yard.land("own/a.csv", "id\n2\n")
    yard.update(yard.bronze(), owner="sales")
    lineage = yard.context().lake.record.tables["bronze.raw"]
    outcomes = yard.update(silver(yard.bronze()), yard.bronze("own"), owner="hr", may_fail=True)
    assert outcomes["silver.clean"].message.startswith("silver.clean depends on bronze.raw, and bronze.raw belongs")
    assert not yard.exists("silver.clean")
    assert yard.rows("bronze.own", "id") == ["2"]
    assert yard.context().lake.record.tables["bronze.raw"] == lineage


def test_sensors_come_to_rest_while_the_owner_goes_on(yard):
    daemon = Daemon(dg.DagsterInstance.ephemeral())
    daemon.defs = yard.definitions(silver(yard.bronze()), settle_seconds=0)
    launched = []
    for number in range(5):
        yard.land(f"raw/{number}.csv", f"id\n{number}\n")
        yard.update(yard.bronze(), owner="sales")
        launched += daemon.launch("landing") + daemon.launch("sources")
    assert launched == ["bronze.raw", "silver.clean"] * 3
    assert "belongs to another pipeline" in daemon.tick("landing").skip_message


def test_two_first_runs_that_race_give_one_owner(yard):
    yard.land("sales/a.csv", "id\n1\n")
    yard.land("hr/a.csv", "id\n2\n")
    succeeded = {}

    def first_run(owner):
        def run(yard):
            table = ma.bronze("raw", ma.Files(yard.folder / "landing" / owner))
            succeeded[owner] = yard.update(table, owner=owner, may_fail=True)["bronze.raw"].status == "updated"

        return run

    for raced in raced_states(yard, first_run("sales"), first_run("hr")):
        assert succeeded["sales"] != succeeded["hr"]
        assert raced.rows("bronze.raw", "id") == ["1" if succeeded["sales"] else "2"]


def test_a_table_without_an_owner_goes_to_the_first_pipeline_that_defines_it(yard):
    yard.load("id\n1\n")
    yard.update(yard.bronze(), owner="sales")
    assert yard.failure(yard.bronze(), owner="hr").is_not_owned


def test_an_adopted_table_keeps_its_progress_quarantine_and_decisions(yard):
    yard.land("raw/a.csv", "id,k\n1,a\nbad,b\nbad,c\n")
    old, new = project(yard, "a/pipeline.py", name="sales"), project(yard, "b/pipeline.py", name="hr")
    command(yard, "run", old)
    command(yard, "dismiss", old, "clean", "--where", "k = 'b'", "--reason", "r")
    assert "silver.clean: adopted from the pipeline 'sales'" in command(yard, "adopt", new, "--all").stdout
    assert {each["status"] for each in json_of(yard, "run", new)["tables"].values()} == {"unchanged"}
    entry = json_of(yard, "status", new)["tables"]["silver.clean"]
    assert entry["held"] == 1
    assert entry["dismissed"] == 1
    assert "belongs to the pipeline 'hr'" in command(yard, "run", old, status=1).stderr


def test_a_lakeflow_table_is_adopted_with_its_files_table(yard):
    landing = yard.land("raw/a.csv", "id\n1\n").parent
    command(yard, "run", yard.write("a/p.sql", FILES_SQL.format("id", landing)))
    new = yard.write("b/p.sql", FILES_SQL.format("id + 0 AS id", landing))
    adopted = json_of(yard, "adopt", new, "gold.t")["tables"]
    assert {name: each["status"] for name, each in adopted.items()} == {"gold.t_files": "adopted", "gold.t": "adopted"}


def test_the_name_of_anothers_quarantine_cannot_be_adopted(yard):
    command(yard, "run", sql_project(yard, "a/p.sql", total="SELECT 1 AS n"))
    new = sql_project(yard, "b/p.sql", total_quarantine="SELECT 2 AS n")
    assert "Give one of the two tables another name" in command(yard, "adopt", new, "--all", status=1).stderr


def test_an_update_that_is_under_way_cannot_commit_after_an_adoption(yard):
    yard.land("raw/a.csv", "id\n1\n")
    yard.update(yard.bronze(), owner="sales")
    yard.land("raw/b.csv", "id\n2\n")
    new, adopted = yard.context(yard.bronze(), owner="hr"), []

    def adopt_just_before_the_commit(_):
        if steps[-1] == "write_new" and not adopted:
            adopted.extend(adopt(new.pipeline, new.lake, ["bronze.raw"]))

    with before_each_step(adopt_just_before_the_commit) as steps:
        outcome = yard.failure(yard.bronze(), owner="sales")
    assert outcome.is_not_owned
    assert yard.rows("bronze.raw", "id") == ["1"]


def test_a_dropped_tables_name_is_free_once_its_quarantine_is_gone_too(yard):
    yard.land("raw/a.csv", "id\n1\nbad\n")
    yard.update(silver(yard.bronze(), ma.expect_or_drop("good", "id <> 'bad'")), owner="sales")
    yard.update(yard.bronze(), owner="sales")
    yard.sql("DROP TABLE silver.clean PURGE")
    table = silver("bronze.raw")
    assert 'medallion sql "DROP TABLE silver.clean_quarantine PURGE"' in yard.failure(table, owner="hr").message
    yard.sql("DROP TABLE silver.clean_quarantine PURGE")
    yard.update(table, owner="hr")
    assert yard.rows("silver.clean", "id") == ["1", "bad"]


def test_check_and_status_list_a_table_that_its_owner_no_longer_defines(yard):
    yard.land("raw/a.csv", "id\n1\n")
    command(yard, "run", project(yard, "a/pipeline.py", more=EXTRA, tables="total, extra"))
    path = project(yard, "a/pipeline.py")
    assert list(json_of(yard, "status", path, "--select", "raw")["abandoned"]) == ["gold.extra"]
    for name in ("check", "status"):
        assert 'medallion sql "DROP TABLE gold.extra PURGE"' in command(yard, name, path).stdout
    yard.sql("DROP TABLE gold.extra PURGE")
    assert json_of(yard, "status", path)["abandoned"] == {}


@pytest.mark.parametrize("option, name", [("--schema={}", "t"), ("--param=env={}", "${env}.gold.t")])
def test_the_tables_of_another_schema_or_catalog_are_not_abandoned(yard, option, name):
    path = yard.write("p.sql", f"CREATE MATERIALIZED VIEW {name} AS SELECT 1 AS n;")
    command(yard, "run", path, option.format("stage"))
    command(yard, "run", path, option.format("prod"))
    assert json_of(yard, "status", path, option.format("prod"))["abandoned"] == {}


def test_a_table_that_cannot_be_loaded_is_not_abandoned(yard):
    command(yard, "run", sql_project(yard, "p.sql", one="SELECT 1 AS n", two="SELECT 2 AS n"))
    broken = yard.write(
        "p.sql", "CREATE MATERIALIZED VIEW gold.one AS SELECT 1 AS n; CREATE MATERIALIZED VIEW gold.two;"
    )
    assert "no longer defines" not in command(yard, "check", broken, status=2).output


def test_a_table_that_no_pipeline_has_claimed_is_listed_but_not_one_made_with_sql(yard):
    yard.load("id\n1\n")
    yard.sql("CREATE TABLE gold.notes (n INT)")
    path = sql_project(yard, "p.sql", total="SELECT 1 AS n")
    command(yard, "run", path)
    abandoned = json_of(yard, "status", path)["abandoned"]
    assert list(abandoned) == ["bronze.raw"]
    assert abandoned["bronze.raw"]["owner"] is None


def test_a_users_table_with_the_name_of_a_companion_is_not_listed_to_be_dropped(yard):
    yard.land("raw/a.csv", "id\n1\nbad\n")
    yard.update(silver(yard.bronze(), ma.expect_or_drop("good", "id <> 'bad'")))
    yard.sql("CREATE TABLE silver.clean_fixes (note STRING)")
    other = yard.context(yard.bronze("own"), owner="hr")
    stored = {each.name: each.stored for each in abandoned_tables(other.lake, other.pipeline)}
    assert stored["silver.clean"] == ["silver.clean", "silver.clean_quarantine"]


def test_a_table_that_was_just_renamed_is_not_abandoned_in_the_eyes_of_another_pipeline(yard):
    yard.land("raw/a.csv", "id\n1\n")
    yard.update(silver(yard.bronze()), owner="sales")
    yard.update(silver(yard.bronze(), name="tidy", renamed_from="silver.clean"), owner="sales")
    other = yard.context(yard.bronze("own"), owner="hr")
    assert abandoned_tables(other.lake, other.pipeline) == []


def test_a_rename_does_not_take_anothers_table(yard):
    yard.land("raw/a.csv", "id\n1\n")
    yard.update(silver(yard.bronze()), owner="sales")
    refused = yard.failure(silver("bronze.raw", name="mine", renamed_from="silver.clean"), owner="hr")
    assert refused.message.startswith("silver.mine is renamed from silver.clean, which belongs to the pipeline 'sales'")
    assert yard.exists("silver.clean")


def test_a_continuous_run_takes_a_name_whose_table_was_being_dropped_when_it_looked(yard):
    yard.land("raw/a.csv", "id\n1\n")
    yard.land("kept/a.csv", "id\n2\n")
    yard.update(yard.bronze(), yard.bronze("kept"), owner="sales")
    yard.update(yard.bronze("kept"), owner="sales")
    yard.sql("DROP TABLE bronze.raw_quarantine PURGE")
    dropping = yard.context(yard.bronze("kept")).lake
    record_drop(dropping, "bronze.raw")
    with Loop(yard, yard.bronze(), owner="hr", settle_seconds=0) as loop:
        assert loop.until("bronze.raw", "failed")["bronze.raw"].is_not_owned
        dropping.drop("bronze.raw")
        assert loop.until("bronze.raw", seconds=8)["bronze.raw"].rows_written == 1
