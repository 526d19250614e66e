"""The event log answers the queries that Databricks' guides have for updates, flows and expectations."""

import json

import pytest

from harness import ENGINE, spark_only

BUNDLE = """
bundle: {name: shop}
resources:
  pipelines:
    sales:
      catalog: main
      schema: sales
      event_log: {schema: audit, name: events}
      libraries: [{glob: {include: src/**}}]
"""
TABLES = """
CREATE STREAMING TABLE orders (
  CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW,
  CONSTRAINT small EXPECT (n < 5),
  CONSTRAINT sane EXPECT (n < 1000) ON VIOLATION FAIL UPDATE
) AS SELECT * FROM STREAM read_files('landing/orders', format => 'csv', header => true);
CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM orders;
"""
VIEW = "CREATE OR REPLACE TEMP VIEW event_log_raw AS SELECT * FROM event_log(TABLE(main.sales.orders));"


def run(yard):
    return yard.cli("run", yard.folder / "databricks.yml", "--lake", yard.lake)


def start(yard, tables=TABLES, bundle=BUNDLE):
    yard.write("databricks.yml", bundle)
    yard.write("src/tables.sql", tables)
    yard.land("orders/a.csv", "n,who\n1,Ada\n-2,Bo\n7,Cy")
    result = run(yard)
    assert result.exit_code == 0, result.output


def details(yard, event_type, log="audit.events"):
    rows = yard.sql(f"SELECT details FROM {log} WHERE event_type = '{event_type}' ORDER BY timestamp")
    return [json.loads(row["details"])[event_type] for row in rows]


@pytest.fixture(scope="module")
def shop(new_yard):
    """A lake after three runs: one that succeeded, one that a rule stopped, and one with that rule relaxed."""
    yard = new_yard()
    start(yard)
    yard.land("orders/b.csv", "n,who\n98765,Secret")
    assert run(yard).exit_code == 1
    yard.write("src/tables.sql", TABLES.replace("n < 1000", "n < 100000"))
    yard.land("orders/c.csv", "n,who\n3,Di\n0,Ed")
    assert run(yard).exit_code == 0
    return yard


def test_each_run_is_an_update_that_ends_in_its_state(shop):
    states = [each["state"] for each in details(shop, "update_progress")]
    assert states == ["RUNNING", "COMPLETED", "RUNNING", "FAILED", "RUNNING", "COMPLETED"]


def test_a_table_without_rules_has_its_row_counts(shop):
    log = "(SELECT * FROM audit.events WHERE origin.flow_name = 'main.sales.total')"
    completed = [each for each in details(shop, "flow_progress", log) if each["status"] == "COMPLETED"]
    assert [each["metrics"]["num_output_rows"] for each in completed] == [1, 1]


@pytest.mark.parametrize("log", ["event_log(TABLE(sales.total))", "event_log('shop/sales')", "event_log('sales')"])
def test_each_way_to_name_the_log_gives_the_same_events(shop, log):
    assert shop.sql(f"SELECT id FROM {log} ORDER BY id") == shop.sql("SELECT id FROM main.audit.events ORDER BY id")


def test_no_event_has_a_value_from_a_row(shop):
    assert "Secret" not in json.dumps(shop.sql("SELECT * FROM audit.events"))


def test_a_mistyped_table_is_refused_with_the_nearest(shop):
    assert "Did you mean 'sales.orders'?" in shop.sql("SELECT * FROM event_log(TABLE(sales.order))", status=1)


def test_a_key_that_two_bundles_have_names_no_log(yard):
    for bundle in ("shop", "hr"):
        path = yard.write(f"{bundle}/databricks.yml", BUNDLE.replace("shop", bundle).replace("main", bundle))
        yard.write(f"{bundle}/src/one.sql", "CREATE MATERIALIZED VIEW one AS SELECT 1 AS n")
        assert yard.cli("run", path, "--lake", yard.lake).exit_code == 0
    assert "'shop/sales' or 'hr/sales'" in yard.sql("SELECT * FROM event_log('sales')", status=2)


@pytest.mark.skipif(ENGINE != "sail", reason="Spark has it")
def test_sail_refuses_a_json_path_by_name(shop):
    assert "column:field" in shop.sql("SELECT details:flow_progress FROM audit.events", status=2)


@spark_only
def test_the_query_for_the_latest_updates_expectations(shop):
    rows = shop.sql(
        VIEW
        + """
        CREATE VIEW latest AS
        SELECT origin.update_id AS id FROM event_log_raw
        WHERE event_type = 'create_update' ORDER BY timestamp DESC LIMIT 1;
        SELECT e.dataset, e.name, sum(e.passed_records) AS passed, sum(e.failed_records) AS failed
        FROM (
          SELECT explode(from_json(details:flow_progress:data_quality:expectations,
            "array<struct<name: string, dataset: string, passed_records: int, failed_records: int>>")) e
          FROM event_log_raw, latest WHERE event_type = 'flow_progress' AND origin.update_id = latest.id
        ) GROUP BY e.dataset, e.name"""
    )
    counts = {row["name"]: (row["passed"], row["failed"]) for row in rows if row["dataset"] == "main.sales.orders"}
    assert counts["positive"] == (2, 1)
    assert counts["small"] == (2, 1)


@spark_only
def test_the_query_for_each_updates_last_state(shop):
    rows = shop.sql(
        VIEW
        + """
        SELECT from_json(details, 'struct<update_progress: struct<state: string>>').update_progress.state AS state,
          timestamp, row_number() OVER (PARTITION BY origin.update_id ORDER BY timestamp DESC) AS rn
        FROM event_log_raw WHERE event_type = 'update_progress' QUALIFY rn = 1 ORDER BY timestamp"""
    )
    assert [row["state"] for row in rows] == ["COMPLETED", "FAILED", "COMPLETED"]


@spark_only
def test_the_query_for_a_flows_metrics(shop):
    rows = shop.sql(
        VIEW
        + """
        SELECT max_by(details:flow_progress.status, timestamp) AS status,
          sum(try_cast(details:flow_progress.metrics.num_output_rows AS BIGINT)) AS written,
          max(details :flow_progress.data_quality.dropped_records::int) AS dropped
        FROM event_log_raw WHERE event_type = 'flow_progress' AND origin.flow_name = 'main.sales.orders'
        GROUP BY origin.update_id ORDER BY min(timestamp)"""
    )
    assert [row["status"] for row in rows] == ["COMPLETED", "FAILED", "COMPLETED"]
    assert [row["written"] for row in rows] == [2, None, 2]
    assert [row["dropped"] for row in rows] == [1, 0, 1]


def test_flow_definitions_give_the_lineage(shop):
    inputs = {each["output_dataset"]: each["input_datasets"] for each in details(shop, "flow_definition")}
    assert inputs == {"main.sales.orders": [], "main.sales.total": [{"name": "main.sales.orders"}]}


@pytest.mark.on_spark
def test_a_pipeline_reads_its_own_log_after_its_other_tables(yard):
    done = "WHERE message LIKE 'Flow%COMPLETED.' AND origin.table_name IN ('orders', 'total')"
    python = f"""
        import dlt
        dlt.table(name="a_table")(lambda: spark.table("audit.events").filter("{done[6:]}").select("id"))
        dlt.table(name="a_query")(lambda: spark.sql("SELECT id FROM event_log('sales') {done}"))
    """
    yard.write("src/watch.py", python)
    start(
        yard,
        f"""{TABLES}
        CREATE MATERIALIZED VIEW a_view AS SELECT id FROM event_log(TABLE(orders)) {done};
        CREATE STREAMING TABLE a_stream AS SELECT id FROM STREAM audit.events {done};""",
    )
    yard.land("orders/b.csv", "n,who\n2,Di")
    assert run(yard).exit_code == 0
    assert [len(yard.rows(f"sales.a_{name}")) for name in ("table", "query", "view", "stream")] == [4] * 4
    for command in ("check", "status", "maintain"):
        assert yard.cli(command, yard.folder / "databricks.yml", "--lake", yard.lake).exit_code == 0


def test_a_failure_of_a_query_stays_in_the_log_after_it_is_corrected(yard):
    yard.failure(*yard.sql_tables("CREATE MATERIALIZED VIEW v AS SELECT 1 % id AS n FROM range(1)"), owner="p")
    yard.update(*yard.sql_tables("CREATE MATERIALIZED VIEW v AS SELECT id AS n FROM range(1)"), owner="p")
    statuses = [each["status"] for each in details(yard, "flow_progress", "event_log(TABLE(v))")]
    assert statuses == ["STARTING", "FAILED", "STARTING", "COMPLETED"]
    assert yard.rows("medallion.rule_results") == []


def test_expectations_outlast_the_tables_delta_log(yard):
    start(yard)
    first_entry = yard.path("sales.orders") / "_delta_log" / f"{0:020}.json"
    yard.delta("sales.orders").alter.set_table_description("A later commit")
    yard.delta("sales.orders").create_checkpoint()
    first_entry.unlink()
    (quality,) = [each["data_quality"] for each in details(yard, "flow_progress") if "data_quality" in each]
    assert {each["name"]: each["failed_records"] for each in quality["expectations"]}["positive"] == 1
    assert quality["dropped_records"] is None


def test_a_table_made_from_a_view_has_the_views_tables_in_its_lineage(shop):
    shop.sql("CREATE TEMP VIEW v AS SELECT * FROM sales.orders; CREATE TABLE mine.copy AS SELECT * FROM v")
    assert shop.context().lake.record.tables["mine.copy"].reads == ["sales.orders"]


def test_another_pipeline_of_the_bundle_reads_the_log_in_the_same_run(yard):
    watch = "    a_watch: {catalog: main, schema: audit, libraries: [{file: {path: watch.sql}}]}\n"
    yard.write("watch.sql", "CREATE MATERIALIZED VIEW a AS SELECT DISTINCT origin.table_name AS name FROM events")
    start(yard, bundle=BUNDLE + watch)
    assert yard.rows("audit.a", "name") == ["orders", "total", None]
