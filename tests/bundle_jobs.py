"""A small bundle for tests of jobs. `ingest` loads files, `report` reads that, and `audit` has no link to either."""

import yaml

import medallion_assets as ma

PIPELINES = {
    "ingest": "CREATE STREAMING TABLE raw (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION FAIL UPDATE) AS "
    "SELECT * FROM STREAM read_files('/Volumes/in/raw', format => 'csv', header => true, schema => 'n INT')",
    "report": "CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM raw",
    "audit": "CREATE MATERIALIZED VIEW audited AS SELECT 1 AS n",
}


def task(key, *after, pipeline=None, **settings):
    """A task that updates the pipeline with its own key, or the one given. With any other key it is a notebook."""
    pipeline = pipeline or key
    if pipeline in PIPELINES:
        work = {"pipeline_task": {"pipeline_id": f"${{resources.pipelines.{pipeline}.id}}"}}
        work["pipeline_task"] |= settings.pop("pipeline_task", {})
    elif any(name.endswith("_task") for name in settings):
        work = {}
    else:
        work = {"notebook_task": {"notebook_path": "check.py"}}
    return {"task_key": key, "depends_on": [{"task_key": each} for each in after], **work, **settings}


def write_bundle(yard, *tasks, other_jobs=None, target=None, **settings):
    """Write the bundle, with the job `nightly` that has these tasks and settings. Returns its databricks.yml."""
    for key, sql in PIPELINES.items():
        yard.write(f"{key}.sql", sql)
    pipelines = {key: {"libraries": [{"file": {"path": f"{key}.sql"}}]} for key in PIPELINES}
    jobs = {"nightly": {"tasks": list(tasks), **settings}, **(other_jobs or {})}
    bundle = {
        "bundle": {"name": "shop"},
        "resources": {"pipelines": pipelines, "jobs": jobs},
        "targets": {"main": {"default": True, **(target or {})}},
    }
    return yard.write("databricks.yml", yaml.safe_dump(bundle))


def definitions_of(yard, bundle, **settings):
    return yard.definitions(*ma.load_lakeflow(bundle, paths={"/Volumes/in": yard.folder / "landing"}), **settings)
