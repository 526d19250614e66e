"""Running a bundle's jobs from the command line."""

import json

import pytest
import yaml

from bundle_jobs import task, write_bundle

GOOD, BAD = "n\n1\n2\n", "n\n-1\n"


def medallion(yard, command, bundle, *options):
    paths = ["--path", f"/Volumes/in={yard.folder / 'landing'}"]
    return yard.cli(command, bundle, "--lake", yard.lake, *paths, *options)


def run(yard, bundle, *options, status=0):
    result = medallion(yard, "run", bundle, "--job", "nightly", "--json", *options)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def updated(finished):
    return {name.removeprefix("default.") for name, each in finished["tables"].items() if each["status"] == "updated"}


def test_a_job_runs_its_own_pipelines_in_order(yard):
    yard.land("raw/a.csv", GOOD)
    finished = run(yard, write_bundle(yard, task("report", "ingest"), task("ingest")))
    assert yard.rows("default.total", "n") == [3]
    assert "default.audited" not in finished["tables"]


@pytest.mark.parametrize("other_sql", ["CREATE MATERIALIZED VIEW audited AS SELECT 2 AS n", "CREATE NONSENSE"])
def test_a_job_is_not_stopped_by_a_pipeline_that_it_does_not_run(yard, other_sql):
    bundle = write_bundle(yard, task("audit"))
    yard.write("report.sql", other_sql)
    run(yard, bundle)
    assert yard.rows("default.audited", "n") == [1]


def test_a_task_waits_for_a_failed_one_that_it_does_not_read(yard):
    yard.land("raw/a.csv", BAD)
    finished = run(yard, write_bundle(yard, task("ingest"), task("audit", "ingest")), status=1)
    assert finished["tables"]["default.audited"]["message"] == "its task was not run"
    assert finished["errors"] == ["The task nightly.ingest failed at default.raw."]


@pytest.mark.parametrize(
    ("run_if", "rows", "runs"),
    [("ALL_DONE", BAD, True), ("NONE_FAILED", BAD, False), ("ALL_FAILED", BAD, True), ("ALL_FAILED", GOOD, False)],
)
def test_run_if_decides_whether_a_task_runs_and_a_failure_still_fails_the_run(yard, run_if, rows, runs):
    yard.land("raw/a.csv", rows)
    bundle = write_bundle(yard, task("ingest"), task("audit", "ingest", run_if=run_if))
    finished = run(yard, bundle, status=1 if rows == BAD else 0)
    assert ("audited" in updated(finished)) == runs


def test_a_job_stops_at_a_notebook_and_runs_its_other_tasks(yard):
    yard.land("raw/a.csv", GOOD)
    tasks = task("ingest"), task("gate", "ingest"), task("report", "gate", run_if="ALL_DONE"), task("audit")
    finished = run(yard, write_bundle(yard, *tasks), status=1)
    assert updated(finished) == {"raw_files", "raw", "audited"}
    (error,) = finished["errors"]
    assert "the task nightly.gate cannot be run here: it is a notebook_task" in error
    assert "--skip-task nightly.gate" in error


def test_a_job_runs_past_a_task_that_the_user_passes_over(yard):
    finished = run(yard, write_bundle(yard, task("gate"), task("audit", "gate")), "--skip-task", "gate")
    assert updated(finished) == {"audited"}
    assert finished["notes"] == ["The task nightly.gate was passed over."]


def test_a_notebook_that_only_handles_failures_does_not_fail_a_good_run(yard):
    bundle = write_bundle(yard, task("audit"), task("page", "audit", run_if="AT_LEAST_ONE_FAILED"))
    assert "errors" not in run(yard, bundle)


def test_a_condition_that_is_passed_over_counts_as_true(yard):
    on_false = task("ingest") | {"depends_on": [{"task_key": "ask", "outcome": "false"}]}
    on_true = task("audit") | {"depends_on": [{"task_key": "ask", "outcome": "true"}]}
    bundle = write_bundle(yard, task("ask", condition_task={"op": "EQUAL_TO"}), on_false, on_true)
    assert updated(run(yard, bundle, "--skip-task", "ask")) == {"audited"}


def test_a_notebook_in_a_job_that_a_task_runs_is_a_gate_for_both_jobs(yard):
    yard.land("raw/a.csv", GOOD)
    load = task("load", run_job_task={"job_id": "${resources.jobs.inner.id}"})
    inner = {"inner": {"tasks": [task("ingest"), task("gate", "ingest")]}}
    bundle = write_bundle(yard, load, task("report", "load"), other_jobs=inner)
    assert updated(run(yard, bundle, status=1)) == {"raw_files", "raw"}
    assert updated(run(yard, bundle, "--skip-task", "inner.gate")) == {"total"}


def test_a_task_runs_the_pipeline_or_job_whose_workspace_id_the_user_gives(yard):
    inner = {"inner": {"tasks": [task("exported", pipeline_task={"pipeline_id": "4f1c-77"})]}}
    bundle = write_bundle(yard, task("load", run_job_task={"job_id": 815}), other_jobs=inner)
    job_id = "--var", "resources.jobs.inner.id=815"
    errors = run(yard, bundle, *job_id, status=1)["errors"]
    assert "--var resources.pipelines.KEY.id=4f1c-77" in errors[0]
    assert updated(run(yard, bundle, *job_id, "--var", "resources.pipelines.audit.id=4f1c-77")) == {"audited"}


def test_check_gives_each_task_its_own_line(yard):
    bundle = write_bundle(yard, task("audit"))
    more = "resources:\n  jobs:\n    more:\n      tasks:\n        - task_key: a\n        - task_key: b\n"
    (bundle.parent / "more.yml").write_text(more)
    bundle.write_text(yaml.safe_dump(yaml.safe_load(bundle.read_text()) | {"include": ["more.yml"]}))
    assert "more.yml:6: the task more.b" in medallion(yard, "check", bundle).output


def test_full_refresh_reads_all_rows_again(yard):
    yard.land("raw/a.csv", GOOD)
    again = task("again", "ingest", pipeline="ingest", pipeline_task={"full_refresh": True})
    finished = run(yard, write_bundle(yard, task("ingest"), again))
    assert finished["tables"]["default.raw"]["refresh"] == "full"
    assert yard.rows("default.raw", "n") == [1, 2]


def test_a_failed_task_is_tried_again(yard):
    yard.land("raw/a.csv", BAD)
    result = medallion(yard, "run", write_bundle(yard, task("ingest", max_retries=2)), "--job", "nightly")
    assert result.stderr.count("default.raw: failed (") == 3


def test_a_run_of_no_job_updates_all_pipelines_and_names_the_tasks_that_it_left_out(yard):
    yard.land("raw/a.csv", GOOD)
    result = medallion(yard, "run", write_bundle(yard, task("gate"), task("report", "gate")))
    assert result.exit_code == 0
    assert yard.rows("default.total", "n") == [3]
    assert "The task nightly.gate was not run: it is a notebook_task." in result.stdout


def test_check_names_a_notebook_and_a_refused_schedule(yard):
    schedule = {"quartz_cron_expression": "0 0 6 LW * ?", "timezone_id": "UTC"}
    output = medallion(yard, "check", write_bundle(yard, task("gate"), task("audit"), schedule=schedule)).output
    assert "the task nightly.gate cannot be run here" in output
    assert "'LW' is not supported as the day of the month" in output


@pytest.mark.parametrize(("day", "status"), [("L", 0), ("LW", 2)])
def test_check_fails_for_a_schedule_that_would_never_start_its_job(yard, day, status):
    yard.land("raw/a.csv", GOOD)
    schedule = {"quartz_cron_expression": f"0 0 6 {day} * ?", "timezone_id": "UTC"}
    assert medallion(yard, "check", write_bundle(yard, task("audit"), schedule=schedule)).exit_code == status


def test_check_gives_the_line_of_each_task(yard):
    bundle = write_bundle(yard, task("gate"), task("page"), task("audit"))
    lines = [line.strip() for line in bundle.read_text().splitlines()]
    output = medallion(yard, "check", bundle).output
    assert f"databricks.yml:{lines.index('task_key: page') + 1}: the task nightly.page cannot be run" in output


def test_check_says_which_keys_of_a_job_have_no_effect(yard, monkeypatch):
    mail = {"on_failure": ["a@example.com"]}
    bundle = write_bundle(yard, task("audit", max_retries=1, timeout_seconds=60), email_notifications=mail)
    output = medallion(yard, "check", bundle).output
    assert "tasks[0].timeout_seconds" in output
    assert "max_retries" not in output
    assert "The email_notifications of the job nightly have no effect" in output
    monkeypatch.setenv("MEDALLION_MAIL_SERVER", "mailto://127.0.0.1")
    assert "email_notifications" not in medallion(yard, "check", bundle).output


@pytest.mark.parametrize(
    ("tasks", "options", "message"),
    [
        ([task("audit")], ["--job", "nighty"], "There is no job 'nighty'"),
        ([task("audit")], ["--skip-task", "adit"], "There is no task 'adit'"),
        ([task("audit")], ["--job", "nightly", "--dry-run"], "--job runs a whole job"),
        ([task("audit")], ["--var", "resources.pipelines.adit.id=1"], "names none of the bundle's pipelines"),
        ([task("audit", "nothing")], [], "audit depends on nothing, which is no task"),
        ([task("audit", "report"), task("report", "audit")], [], "depend on each other in a circle"),
        ([task("self", run_job_task={"job_id": "${resources.jobs.nightly.id}"})], [], "run each other in a circle"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(yard, tasks, options, message):
    result = medallion(yard, "run", write_bundle(yard, *tasks), *options)
    assert result.exit_code == 2
    assert message in result.stderr
