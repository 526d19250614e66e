"""The people who work on the model's pipelines. They use the command line, and do what its refusals advise."""

import itertools
import json
import re
import subprocess
from dataclasses import dataclass

from harness import ENGINE, MEDALLION
from lake_model import seen_at, who
from planted import files_with
from processes import environment

MOST_ATTEMPTS = 8
REASON = ("--reason", "a test")


@dataclass
class Result:
    status: int
    output: str
    errors: str


class Users:
    """Gives commands to the lake in a `yard`, with the code that the `model` has at that moment."""

    def __init__(self, yard, model, draw):
        self.yard, self.model, self.draw = yard, model, draw
        self.engine = ENGINE
        # The ids of the rows whose erasure has exited with 0.
        self.gone = set()

    def command(self, verb, pipeline, *arguments, more_tables=()):
        code = self.model.code(pipeline, *more_tables)
        path = self.yard.folder / pipeline / "pipeline.py"
        if not path.exists() or path.read_text() != code:
            self.yard.write(path, code)
        arguments = [verb, path, *arguments, "--lake", self.yard.lake, "--engine", self.engine]
        if self.engine == ENGINE:
            done = self.yard.cli(*arguments)
            result = Result(done.exit_code, done.stdout, done.stderr)
        else:  # A process can have only one engine.
            done = subprocess.run(
                [MEDALLION, *arguments], env=environment(), capture_output=True, text=True, check=False
            )
            result = Result(done.returncode, done.stdout, done.stderr)
        print(f"  {verb} {pipeline} {' '.join(arguments[2:-4])} -> {result.status}")
        return result

    def insist(self, verb, table, *arguments):
        """Give a command to the table's pipeline until it succeeds, and follow the advice of each refusal."""
        for _ in range(MOST_ATTEMPTS):
            given = [each.name if each is table else each for each in arguments]
            result = self.command(verb, table.pipeline, *given)
            if result.status == 0:
                return
            if "add --rebuild" in " ".join(result.errors.split()):
                arguments = (*arguments, "--rebuild")
            else:
                self._follow_advice(table.pipeline, result.errors, given)
        raise AssertionError(f"The advice does not help: {result.errors}")

    def run_all(self):
        """Bring every table up to date, with a run for each stretch of tables that one pipeline defines."""
        for pipeline, tables in itertools.groupby(self.model.tables, key=lambda table: table.pipeline):
            tables = list(tables)
            is_whole = tables == self.model.tables_of(pipeline)
            selection = [] if is_whole else [word for table in tables for word in ("--select", table.name)]
            self.insist("run", tables[0], *selection)

    def drop(self, name):
        print(f"  drop {name}")
        self.yard.sql(f"DROP TABLE IF EXISTS {name} PURGE")

    def _follow_advice(self, pipeline, errors, arguments):
        print(errors)
        advice = " ".join(errors.split())
        if found := re.search(r"(\S+) is new, .*? renamed_from='(\S+)'", advice):
            self._declare_rename_or_start_anew(self._find(pipeline, found[1]), found[2])
        elif found := re.search(r'The erasure is not finished.*? medallion sql "(.*?)"', advice):
            self.yard.sql(found[1])
        elif found := re.search(r"medallion erase PIPELINE ([\w.]+), with the same --where", advice):
            for each in self.model.timezones:  # An abandoned table's owner may be either.
                self.command("erase", each, found[1], *arguments[1:])
        elif found := re.search(r"([\w.]+): it[^:]*? If it no longer defines the table, drop the table", advice):
            if any(each.name.endswith(found[1]) for each in self.model.tables):
                self.run_all()
            else:
                self.drop(found[1])
        elif found := re.search(r"medallion adopt PIPELINE ([\w.]+\w)", advice):
            adoption = self.command("adopt", pipeline, found[1])
            assert adoption.status == 0, adoption.errors
        elif found := re.search(r'medallion (\w+) PIPELINE (\S+) --undo --where "(.*?)"', advice):
            self._give_up_decisions(found[1], self._find(pipeline, found[2]), found[3])
        elif found := re.search(r"--full-refresh ([\w.]+\w)", advice):
            table = self._find(pipeline, found[1])
            self.insist("run", table, "--select", table, "--full-refresh", table)
        else:
            raise AssertionError(f"There is no advice to follow: {errors}")

    def _declare_rename_or_start_anew(self, table, old_name):
        if self.draw.random() < 0.5:
            table.renamed_from.append(old_name)
        else:
            self.drop(old_name if old_name.count(".") == 2 else f"{table.name.partition('.')[0]}.{old_name}")
            self.model.start_anew(table)

    def _give_up_decisions(self, verb, table, where):
        given_up = [decision for decision in table.decisions if decision.row_id in where]
        assert given_up
        assert all(decision.may_be_lost for decision in given_up), given_up
        undoing = self.command(verb, table.pipeline, table.name, "--undo", "--where", where, *REASON)
        print(undoing.errors)
        for decision in given_up:
            table.decisions.remove(decision)
            self.model.allow_lost_decisions(table, [decision.id])

    def _find(self, pipeline, name):
        """The table that a pipeline's message means. It leaves out the catalog where that is clear."""
        (table,) = [each for each in self.model.tables_of(pipeline) if name in (each.name, each.name.partition(".")[2])]
        return table

    def quarantine(self, table):
        """The rows of the table's quarantine that have not been released."""
        name = f"{table.name}_quarantine"
        return [row for row in self.yard.rows(name) if not row["_released_at"]] if self.yard.exists(name) else []

    def lost_decisions(self):
        """The model's decisions that `medallion status` reports as being without a row."""
        lost = []
        for pipeline in {table.pipeline for table in self.model.tables if table.decisions}:
            for name, status in json.loads(self.command("status", pipeline, "--json").output)["tables"].items():
                decisions = self._find(pipeline, name).decisions
                lost += [decision for decision in decisions if decision.row_id in status["lost_decisions"]]
        return lost

    def audit(self):
        """Each table has its own rows and no others, each once, and each decision is on its row or is reported."""
        lost = self.lost_decisions()
        assert all(decision.may_be_lost for decision in lost), lost
        for table in self.model.tables:
            expected, stored = self.model.rows(table, lost), self.yard.rows(table.name)
            published = sorted((int(row["id"]), row[table.column]) for row in stored)
            assert published == sorted(expected.published.items()), table.name
            assert all(row["who"] == who(row["id"]) for row in stored), table.name
            if table.kind != "bronze":
                assert all(row["seen_at"] == seen_at(row["id"]) for row in stored), table.name
                self._audit_quarantine(table, expected)
                self._audit_decisions_without_rows(table, expected, lost)

    def _audit_quarantine(self, table, expected):
        rows = self.quarantine(table)
        assert sorted(int(row["id"]) for row in rows if not row["_dismissed_at"]) == expected.held, table.name
        assert sorted(int(row["id"]) for row in rows if row["_dismissed_at"]) == expected.dismissed, table.name

    def _audit_decisions_without_rows(self, table, expected, lost):
        """A decision whose row is not there has to be reported, unless that row was erased or withdrawn."""
        withdrawn = {id_ for file in self.model.files if file.is_withdrawn for id_ in file.amounts}
        accounted_for = {*expected.published, *expected.dismissed, *withdrawn, *self.model.erased}
        unreported = [each for each in table.decisions if each.id not in accounted_for and each not in lost]
        assert not unreported, table.name

    def audit_erasures(self):
        for id_ in self.gone:
            assert files_with(who(id_), self.yard.lake) == [], who(id_)
