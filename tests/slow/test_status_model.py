"""After any mix of operations, the status, Dagster's metadata and the report all say what the lake holds."""

import contextlib
import json
import tempfile
from collections import Counter

import dagster as dg
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from daemons import Daemon, values
from harness import DEEP, Yard
from medallion_assets.orchestration.in_process.opening import LakeflowOptions, open_pipeline
from medallion_assets.service.tables.figures import table_figures

pytestmark = pytest.mark.deep

PIPELINE = """
    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("landing/raw", on_repeat="load"))

    @ma.silver(inputs=[raw], schema="n INT")
    @ma.expect_or_drop("big", "n >= {least}")
    @ma.expect("odd", "n % 2 = 1")
    @ma.expect_or_fail("positive", "n > 0")
    def clean(rows):
        return rows

    total = ma.gold(inputs=[clean], name="total")(lambda rows: rows.groupBy().count())
    defs = ma.definitions([total], settle_seconds=0)
"""
BRONZE, SILVER = dg.AssetKey(["bronze", "raw"]), dg.AssetKey(["silver", "clean"])


class Operator(RuleBasedStateMachine):
    """The model is the numbers in each loaded file, and the unreadable files. All else is counted in the lake."""

    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.yard = Yard(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.daemon = Daemon(self.stack.enter_context(dg.instance_for_test()))
        self.files, self.unreadable, self.landed, self.edits = {}, [], 0, 0

    def teardown(self):
        self.stack.close()

    def define(self, least):
        self.edits += 1  # Python would take an edit within the second for the file that it has compiled.
        self.path = self.yard.write(f"pipeline_{self.edits}.py", PIPELINE.format(least=least))
        self.daemon.defs = open_pipeline(self.path, LakeflowOptions()).defs

    @initialize()
    def start(self):
        self.define(5)
        self.land([1, 4, 6, 7], "job")

    @rule(
        numbers=st.lists(st.sampled_from([1, 2, 3, 4, 5, 6, 7, 8, -1]), min_size=1, max_size=3),
        by=st.sampled_from(["job", "sensors", "tables alone"]),
    )
    def land(self, numbers, by):
        self.landed += 1
        self.files[f"{self.landed}.csv"] = numbers
        self.yard.land(f"raw/{self.landed}.csv", "\n".join(["n", *map(str, numbers)]))
        if by == "sensors":
            self.daemon.launch("landing")
            self.daemon.launch("sources")
        else:
            self.daemon.run(selection=None if by == "job" else [BRONZE, SILVER])

    @rule()
    def land_or_remove_an_unreadable_file(self):
        if self.unreadable:
            self.unreadable.pop().unlink()
        else:
            self.landed += 1
            self.unreadable.append(self.yard.land(f"raw/{self.landed}.csv", b"n\n\xff"))
        self.daemon.launch("landing")

    @rule()
    def run_with_nothing_new(self):
        self.daemon.run()

    @rule(least=st.integers(1, 6), dry_run=st.booleans())
    def edit_and_replay(self, least, dry_run):
        self.define(least)
        self.daemon.submit("replay", table="clean", dry_run=dry_run)

    @rule(number=st.integers(1, 4), new=st.sampled_from([2, 7, 8]))
    def fix(self, number, new):
        self.daemon.submit("fix", table="clean", where=f"n = '{number}'", set=[f"n={new}"], reason="a typo")

    @rule()
    def undo_fixes(self):
        self.daemon.submit("fix", table="clean", where="true", undo=True, reason="no typo")

    @rule()
    def block(self):
        self.land([2, 8, -1], "job")

    @rule(table=st.sampled_from(["raw", "clean", "total"]))
    def refresh_in_full(self, table):
        self.daemon.submit("full_refresh", tables=[table])

    @precondition(lambda self: len(self.files) > 1)
    @rule()
    def withdraw(self):
        worst = min(self.files, key=lambda name: min(self.files[name]))
        self.daemon.submit("withdraw", table="raw", file=worst)
        del self.files[worst]

    @rule()
    def maintain(self):
        self.yard.cli("maintain", self.path)

    def row_count_in_dagster(self):
        """The count of the latest materialization or observation. A blocked table gets only observations."""
        instance = self.daemon.instance
        records = [*instance.fetch_materializations(SILVER, 1).records, *instance.fetch_observations(SILVER, 1).records]
        latest = max(records, key=lambda record: record.storage_id)
        return values(latest.asset_event)["dagster/row_count"]

    @invariant()
    def all_agree_with_the_lake(self):
        kept = self.yard.rows("silver.clean", "n")
        quarantine = self.yard.rows("silver.clean_quarantine", "_broken_rules _released_at")
        quarantined_numbers = self.yard.rows("silver.clean_quarantine", "n _released_at")
        even = [n for n in kept if n % 2 == 0]
        held = Counter(name for names, released_at in quarantine if not released_at for name in names)
        released = Counter(name for names, released_at in quarantine if released_at for name in names)
        blocked = sum(numbers.count(-1) for numbers in self.files.values())

        tables = json.loads(self.yard.cli("status", self.path, "--json").stdout)["tables"]
        status = tables["silver.clean"]
        assert status["rows"] == len(kept)
        assert status["held"] == held["big"]
        assert status["released"] == released["big"]
        assert {name: each["held"] for name, each in status["rules"].items() if each["held"]} == held
        assert {name: each["released"] for name, each in status["rules"].items() if each["released"]} == released
        assert status["rules"].get("odd", {}).get("warned", 0) == len(even)
        assert status["rules"].get("positive", {}).get("blocked", 0) == blocked
        assert tables["gold.total"]["waiting"]["for"] == ("silver.clean" if blocked else None)
        assert len(tables["bronze.raw"]["held_files"]) == len(self.unreadable)

        shown = self.daemon.metadata("silver.clean_quarantine")
        assert shown["rows_held"] == held["big"]
        assert shown["rows_released"] == released["big"]
        assert self.row_count_in_dagster() == len(kept)
        big, positive, odd = (self.daemon.check("silver.clean", name) for name in ("big", "positive", "odd"))
        assert positive.passed == (not blocked)
        assert values(positive)["blocked"] == blocked
        assert values(big)["held"] == held["big"]
        assert big.passed == (not held)
        examples = Counter(row["input"]["n"] for row in values(big).get("offending_rows", []))
        assert examples.total() == min(3, held["big"])
        assert examples <= Counter(n for n, released_at in quarantined_numbers if not released_at)
        assert values(odd)["warned"] == len(even)
        published = [row["output"]["n"] for row in values(odd).get("offending_rows", [])[: len(even)]]
        assert len(published) == min(3, len(even))
        assert Counter(published) <= Counter(even)
        assert self.daemon.check("bronze.raw", "files_loaded").passed == (not self.unreadable)

        project = self.daemon.defs.resources["medallion"].project
        bronze, figures, _ = table_figures(project.pipeline, project.lake(), [], False)
        rules = {each.name: each for each in figures.rules}
        assert figures.kept == len(kept)
        assert figures.status.held == held["big"]
        assert figures.status.released == released["big"]
        assert sum(rows for _, rows, _ in figures.files) + figures.in_other_files == held["big"]
        assert rules["odd"].rows == len(even) + held["odd"]
        assert figures.status.checked == len(kept) + held["big"]
        assert rules["positive"].status.blocked == blocked
        assert len(bronze.status.held_back_files) == len(self.unreadable)


TestOperator = Operator.TestCase
TestOperator.settings = settings(max_examples=6 if DEEP else 2, stateful_step_count=12)


def test_fixes_undoing_a_changed_rule_and_a_blocked_table_in_turn():
    """The few random sequences of a usual run may leave some of these steps out."""
    operator = Operator()
    steps = [
        operator.start,
        lambda: operator.fix(number=1, new=2),  # The row stays held, and now breaks the warning too.
        lambda: operator.fix(number=4, new=8),
        operator.undo_fixes,
        operator.block,
        lambda: operator.edit_and_replay(least=2, dry_run=False),
        operator.maintain,
    ]
    with contextlib.closing(operator.stack):
        for step in steps:
            step()
            operator.all_agree_with_the_lake()
