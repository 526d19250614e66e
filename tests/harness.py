"""A folder with landing files and a lake, and short ways to run tables in it and to read them back."""

import itertools
import json
import os
import sys
import textwrap
import time
import uuid
from pathlib import Path

import pytest
from click.testing import CliRunner
from deltalake import DeltaTable

import medallion_assets as ma
from medallion_assets.cli.main import main
from medallion_assets.corrections.replay import replay
from medallion_assets.corrections.withdraw import Withdrawal, withdraw
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.run import Run
from medallion_assets.model.source_location import PipelineIdentity
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.running import recover, refresh_tables
from medallion_assets.service.project import Overrides
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.refresh import refresh
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.storage.location import Location

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
MEDALLION = str(Path(sys.executable).with_name("medallion"))
ENGINE = os.environ.get("MEDALLION_ENGINE", "spark")
# Whether to run the long, many-seed version of a test, as `make test-deep` does.
DEEP = os.environ.get("MEDALLION_DEEP_TESTS") == "1"


def needs_shared(folder):
    """For a test of one set of public files. A machine may have some of the sets, and lack others."""
    return pytest.mark.skipif(not (SHARED / folder).exists(), reason=f"{folder} is not in ../shared/data")


def spark_only(test):
    """For a test of something that Sail lacks, as docs/reference/sail.md lists."""
    return pytest.mark.on_spark(pytest.mark.skipif(ENGINE == "sail", reason="Sail lacks what it tests")(test))


def deep_only(test):
    """For a test that is too long for CI."""
    return pytest.mark.deep(pytest.mark.skipif(not DEEP, reason="make test-deep runs it")(test))


class Yard:
    """A test's own folder: files land in `landing/`, and tables are written to `lake/`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.lake = self.folder / "lake"
        self._clock = itertools.count(int(time.time()) - 3600)

    def land(self, name, content):
        """Files get rising modification times, an hour ago."""
        path = self.folder / "landing" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.utime(path, (when := next(self._clock), when))
        return path

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = path.stat().st_mtime if path.suffix == ".py" and path.exists() else None
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        if earlier:  # Python would run its cached bytecode after an edit that keeps the size and the second.
            os.utime(path, (later := max(time.time(), earlier + 1), later))
        return path

    def bronze(self, name="raw", format="csv", **settings):
        return ma.bronze(name, ma.Files(self.folder / "landing" / name, format, **settings))

    def load(self, content=None, name="a.csv", format="csv", **settings):
        """Land a file, if one is given, and update bronze.raw."""
        if content is not None:
            self.land(f"raw/{name}", content)
        return self.update(self.bronze(format=format, **settings), may_fail=True)["bronze.raw"]

    def sql_tables(self, text, **settings):
        return ma.load_sql(self.write("pipeline.sql", text), **settings)

    def lakeflow_tables(self, text=None, **settings):
        """Those of the folder `project`, with this text as its pipeline.py."""
        if text:
            self.write("project/pipeline.py", text)
        paths = {"/Volumes/raw": self.folder / "landing"}
        return ma.load_lakeflow(self.folder / "project", paths=paths, lake=self.lake, **settings)

    def context(self, *tables, timezone="UTC", owner=None):
        """A run of these tables. With an `owner`, it is a run of the pipeline of that name, which claims them."""
        engine = Engine(ENGINE, timezone=timezone)
        pipeline = Pipeline(tables, timezone, owner and PipelineIdentity(self.folder / f"{owner}.py", owner))
        return Run(pipeline, pipeline.lake_at(Location(str(self.lake))), engine, uuid.uuid4().hex)

    def update(self, *tables, full_refresh=(), may_fail=False, **settings):
        """Every table in order, without Dagster around it."""
        run = self.context(*tables, **settings)
        outcomes = {n: refresh(run, node, n in full_refresh) for n, node in run.pipeline.nodes.items()}
        errors = [outcome.message for outcome in outcomes.values() if outcome.status == "failed"]
        assert may_fail or not errors, errors
        return outcomes

    def failure(self, *tables, **settings):
        (failed,) = [o for o in self.update(*tables, may_fail=True, **settings).values() if o.status == "failed"]
        return failed

    def replay(self, table, *others, dry_run=False):
        run = self.context(table, *others)
        return replay(run, run.pipeline.nodes[table.name], dry_run)

    def withdraw(self, table, file, *others, **options):
        run = self.context(table, *others)
        return withdraw(run, run.pipeline.nodes[table.name], Withdrawal(file, **options))

    def recover(self, tables, operation, name, **options):
        """One recovery with all that is downstream, without Dagster around it. Returns each table's outcome."""
        run, recovery = self.context(*tables), Recovery(operation, [name], **{"reason": "a test"} | options)
        return {
            each: recovery.apply(run, run.pipeline.nodes[each], "") for each in recovery.scope(run.pipeline, run.lake)
        }

    def definitions(self, *tables, **settings):
        return ma.definitions(tables, lake=self.lake, **settings)

    def run(self, *tables, selected=(), spark_config=None, full_refresh=(), recovery=None):
        """Through Dagster, as the command line does."""
        opened = OpenedPipeline(self.definitions(*tables, spark_config=spark_config))
        if recovery:
            return recover(opened, opened.projects[0], Overrides(), recovery, lambda *_: None).outcomes
        return refresh_tables(opened, Overrides(), selected, full_refresh, lambda *_: None).outcomes

    def cli(self, *arguments):
        return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)

    def sql(self, statements, status=0):
        """The last result's rows, or the message of a failure."""
        result = self.cli("sql", statements, "--lake", self.lake, "--json")
        assert result.exit_code == status, result.output
        return result.stderr if status else json.loads(result.stdout)

    def path(self, name):
        """The folder of a Delta table, be it published or restricted."""
        return Path(self._address(name))

    def _address(self, name):
        return Lake(Location(str(self.lake))).location(name).address

    def restricted(self, name):
        """The folder with a table's staged files, sidecar files and pending commits."""
        return Path(Lake(Location(str(self.lake))).folders(name).restricted.address)

    def delta(self, name):
        return DeltaTable(self._address(name))

    def exists(self, name):
        return DeltaTable.is_deltatable(self._address(name))

    def rows(self, name, columns=None):
        """Sorted: dicts, or tuples of the named columns, or bare values of one column."""
        rows = self.delta(name).to_pyarrow_dataset().to_table().to_pylist()
        if columns:
            names = columns.split()
            rows = [tuple(row[n] for n in names) if names[1:] else row[columns] for row in rows]
        return sorted(rows, key=repr)

    def versions(self):
        names = Lake(Location(str(self.lake))).tables()
        return {name.replace(".", "/"): self.delta(name).version() for name in names}


def result(outcome, name):
    """The outcome's result for the rule of this name."""
    return next(each for each in outcome.results if each.name == name)


def held(outcome):
    """What the run says of the files that it held back."""
    return result(outcome, "files_loaded").note


def failed(outcome):
    """The rules that failed, each with its count."""
    return {each.name: each.failed for each in outcome.results if each.failed}


def silver(raw, *rules, transform=lambda rows: rows, others=(), name="clean", **settings):
    """A silver table that reads `raw` and has these rules. By default it passes its rows on unchanged."""
    table = ma.silver(inputs=[raw, *others], name=name, **settings)(transform)
    for rule in reversed(rules):
        table = rule(table)
    return table
