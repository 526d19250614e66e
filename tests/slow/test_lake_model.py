"""Two pipelines that share a lake and are edited, while their rows are loaded, corrected and erased, in any order.

A history is drawn from a seed. If one fails, its captured output has every step, command and refusal.
"""

import itertools
import random

import pytest

from faults import crash_before_step
from harness import ENGINE, deep_only
from lake_model import Decision, File, Model, Table, who
from lake_users import REASON, Users

pytestmark = pytest.mark.deep

EDITS = [
    "rename_table",
    "rename_table_undeclared",
    "rename_column",
    "rename_column_undeclared",
    "swap_input",
    "change_kind",
    "change_timezone",
    "hand_over",
    "trespass",
    "drop",
]
WORK = ["land", "archive", "run", "fix", "dismiss", "withdraw", "erase", "full_refresh", "maintain"]


class History:
    """The steps that a history is made of. An edit only changes the code, and takes effect with whatever comes next."""

    def __init__(self, yard, seed):
        self.yard, self.draw = yard, random.Random(seed)
        self.model = Model()
        self.users = Users(yard, self.model, self.draw)
        self.numbers = itertools.count()
        # Whether the lake has yet to learn of a table's new name or pipeline.
        self.has_undeployed_edit = False
        self.is_settled = False

    def play(self, steps):
        for table in self.model.bronze:
            self.land(table)
        self.settle()
        for step in steps:
            print(step)
            getattr(self, step)()
            self.is_settled = False
            self.users.audit_erasures()
        self.settle()
        self.users.audit_erasures()

    def settle(self):
        """Run everything, and compare the lake with the model."""
        if not self.is_settled:
            self.users.run_all()
            self.users.audit()
        self.has_undeployed_edit, self.is_settled = False, True

    def deploy(self):
        if self.has_undeployed_edit:
            self.settle()

    def choose(self, candidates):
        chosen = self.draw.choice(candidates)
        print("  chose", getattr(chosen, "name", chosen))
        return chosen

    def crash(self, verb, table, *arguments):
        """Half the time, give the command so that it crashes before some storage step."""
        if self.draw.random() < 0.5:
            with crash_before_step(self.choose(range(25))):
                self.users.command(verb, table.pipeline, *arguments)

    def loaded_bronze_table(self):
        """The more tables its rows reach, the likelier a bronze table is to be chosen."""
        table = self.choose([each.lineage[0] for each in self.model.tables])
        self.users.insist("run", table, "--select", table)
        return table

    def land(self, table=None):
        file = File((table or self.choose(self.model.bronze)).folder, next(self.numbers))
        self.yard.land(f"{file.folder}/{file.name}", file.content)
        self.model.files.append(file)

    def archive(self):
        table = self.loaded_bronze_table()
        file = self.choose([file for file in self.model.files_of(table) if not file.is_archived])
        (self.yard.folder / "landing" / file.folder / file.name).unlink()
        file.is_archived = True
        self.land(table)

    def run(self):
        """One pipeline's run. If it is refused, nobody does anything about that."""
        table = self.choose(self.model.tables)
        with crash_before_step(self.choose(range(40))):
            self.users.command("run", table.pipeline)

    def maintain(self):
        table = self.choose(self.model.tables)
        self.crash("maintain", table)
        self.users.command("maintain", table.pipeline)

    def full_refresh(self):
        """It may be refused, as when a file has been archived, and then nothing may be lost."""
        table = self.choose(self.model.tables)
        self.crash("run", table, "--full-refresh", table.name)
        self.users.command("run", table.pipeline, "--full-refresh", table.name)

    def fix(self):
        self._decide("fix")

    def dismiss(self):
        self._decide("dismiss")

    def _decide(self, verb):
        self.settle()
        table = self.choose(self.model.derived)
        decided = {decision.id for decision in table.decisions}
        rows = {int(row["id"]): row for row in self.users.quarantine(table) if int(row["id"]) not in decided}
        if not rows:
            return
        id_ = self.choose(sorted(rows))
        arguments = [table.name, "--where", f"who = '{who(id_)}'", *REASON]
        amount = self.choose([2, table.limit - 1]) if verb == "fix" else None
        if amount:
            # A held row keeps the column names that it arrived with.
            (column,) = [name for name, value in rows[id_].items() if name.startswith("amount") and value]
            arguments += ["--set", f"{column}={amount}"]
        self.crash(verb, table, *arguments)
        self.users.insist(verb, table, *arguments)
        table.decisions.append(Decision(id_, rows[id_]["_row_id"], amount))

    def withdraw(self):
        self.deploy()
        table = self.loaded_bronze_table()
        files = [file for file in self.model.files_of(table) if not file.is_withdrawn]
        if files:
            file = self.choose(files)
            self.crash("withdraw", table, table.name, file.name)
            self.users.insist("withdraw", table, table, file.name)
            file.is_withdrawn = True
            self.land(table)

    def erase(self):
        table = self.loaded_bronze_table()
        ids = sorted(self.model.rows(table).published)
        if not ids:
            return
        decided = {decision.id for each in self.model.derived for decision in each.decisions}
        id_ = self.choose([id_ for id_ in ids if id_ in decided] + ids)
        arguments = [table.name, "--where", f"who = '{who(id_)}'", *REASON]
        self.crash("erase", table, *arguments)
        if self.users.command("erase", table.pipeline, *arguments).status != 0:
            self.users.run_all()
            self.users.insist("erase", table, *arguments)
        self.model.erased.add(id_)
        self.users.gone.add(id_)

    def drop(self):
        self.deploy()
        table = self.choose(self.model.tables)
        self.users.drop(table.name)
        if table.kind == "bronze":
            self.model.forget_archived_files(table)

    def rename_table(self):
        table = self.choose(self.model.tables)
        table.renamed_from.append(table.name)
        self._give_new_name(table)

    def rename_table_undeclared(self):
        self.settle()
        table = self.choose(self.model.tables)
        table.renamed_from = []
        self._give_new_name(table)

    def _give_new_name(self, table):
        table.name = f"{table.name.partition('_')[0]}_{next(self.numbers)}"
        self.has_undeployed_edit = True

    def rename_column(self):
        table = self.choose(self.model.derived)
        table.column_renamed_from.insert(0, table.column)
        table.column = f"amount_{next(self.numbers)}"

    def rename_column_undeclared(self):
        table = self.choose(self.model.derived)
        table.column, table.column_renamed_from = f"amount_{next(self.numbers)}", []
        self.model.allow_lost_decisions(table)

    def swap_input(self):
        table = self.choose(self.model.derived)
        earlier = self.model.tables[: self.model.tables.index(table)]
        table.input = self.choose([each for each in earlier if table.can_read(each) and each is not table.input])
        self.model.allow_lost_decisions(table)

    def change_kind(self):
        table = self.choose(self.model.derived)
        table.kind = self.choose([kind for kind in ("incremental", "keyed", "recomputed") if kind != table.kind])
        self.model.allow_lost_decisions(table)
        for each in self.model.derived:
            if not each.can_read(each.input):
                each.kind = "recomputed"
                self.model.allow_lost_decisions(each)

    def change_timezone(self):
        pipeline, timezones = self.choose(["sales", "staff"]), self.model.timezones
        timezones[pipeline] = self.choose(sorted({"UTC", "Europe/Oslo", "America/Lima"} - {timezones[pipeline]}))

    def change_engine(self):
        """Rebuild all but bronze on the other engine, which gives each held row its id anew."""
        self.settle()
        self.users.engine = "spark" if ENGINE == "sail" else "sail"
        for pipeline in self.model.timezones:
            tables = [table for table in self.model.derived if table.pipeline == pipeline]
            if tables:
                self.users.insist(
                    "run", tables[0], *(word for each in tables for word in ("--full-refresh", each.name))
                )
        self.users.engine, self.is_settled = ENGINE, False
        self.settle()

    def hand_over(self):
        """A table's definition moves to the other pipeline, which will have to adopt it."""
        self.deploy()
        table = self.choose([each for each in self.model.tables if len(self.model.tables_of(each.pipeline)) > 1])
        table.pipeline = _other_pipeline(table)
        self.has_undeployed_edit = True

    def trespass(self):
        """The other pipeline defines a table of the same name with other rows, is refused, and leaves it at that."""
        self.deploy()
        table = self.choose([each for each in self.model.tables if self.model.downstream(each) == [each]])
        rival = Table(table.name, _other_pipeline(table), "bronze", folder="rival")
        self.yard.land("rival/rows.csv", File("rival", next(self.numbers)).content)
        refusal = self.users.command("run", rival.pipeline, "--select", rival.name, more_tables=[rival])
        assert refusal.status == 1
        assert f"{table.pipeline}/pipeline.py" in refusal.errors


def _other_pipeline(table):
    return "staff" if table.pipeline == "sales" else "sales"


def test_a_history_with_every_step_ends_as_the_model_does(yard):
    steps = [*EDITS, *WORK, "erase", "erase"]
    random.Random(0).shuffle(steps)
    History(yard, seed=0).play(["fix", "dismiss", "fix", "dismiss", "erase", *steps])


@deep_only
@pytest.mark.parametrize("seed", range(1, 13))
def test_any_history_ends_as_the_model_does(yard, seed):
    steps = random.Random(seed).choices([*EDITS, *WORK, "fix", "dismiss", "erase"], k=25)
    History(yard, seed).play(["fix", "dismiss", *steps])


@deep_only
def test_decisions_and_erasures_hold_through_a_change_of_engine(yard):
    decisions = ["fix", "dismiss"] * 3
    History(yard, seed=0).play([*decisions, "erase", "change_timezone", "change_engine", "drop", "full_refresh"])
