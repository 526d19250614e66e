"""Which files are new deliveries, which are moves or repeats, and which are not complete yet."""

import gzip
import os
import runpy
import shutil
import tempfile
import threading
import time
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from harness import DEEP, Yard, failed, held, result

JANUARY = "id\n1\n"


def test_equal_content_after_the_original_was_archived_is_held_back(yard):
    yard.load(JANUARY, "jan.csv")
    (yard.folder / "landing/raw/jan.csv").unlink()
    note = held(yard.load(JANUARY, "feb.csv"))
    assert all(part in note for part in ("feb.csv is held back", "jan.csv", "on_repeat="))


@pytest.mark.parametrize("same_run", [False, True])
@pytest.mark.parametrize(
    ("on_repeat", "rows", "checks"),
    [("hold", ["1"], {"files_loaded": 1}), ("load", ["1", "1"], {"files_distinct": 1}), ("ignore", ["1"], {})],
)
def test_a_repeat_goes_by_on_repeat(yard, on_repeat, rows, checks, same_run):
    yard.land("raw/jan.csv", JANUARY)
    if not same_run:
        yard.load(on_repeat=on_repeat)
    outcome = yard.load(JANUARY, "feb.csv", on_repeat=on_repeat)
    assert yard.rows("bronze.raw", "id") == rows
    assert failed(outcome) == checks
    assert "feb.csv" in " ".join([*outcome.notes, *(each.note for each in outcome.results)])


def test_read_files_loads_a_repeat(yard):
    yard.land("raw/jan.csv", JANUARY)
    yard.land("raw/feb.csv", JANUARY)
    yard.update(*yard.sql_tables("CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('landing/raw/*.csv')"))
    assert yard.rows("default.t", "id") == [1, 1]


def test_files_with_no_records_are_no_repeats(yard):
    yard.land("raw/a.csv", "id\n")
    assert failed(yard.load("id\n", "b.csv")) == {}
    assert failed(yard.load("id\n", "c.csv")) == {}


@pytest.mark.parametrize(
    ("target", "keeps_time", "is_move"),
    [
        ("2026/other.csv", True, True),
        ("done/2026/jan.csv", False, True),
        ("2027/jan.csv", False, False),
        ("day=1/2026/jan.csv", False, False),
    ],
)
def test_a_move_keeps_the_time_or_the_path(yard, target, keeps_time, is_move):
    yard.load(JANUARY, "2026/jan.csv")
    old, new = (yard.folder / "landing/raw" / name for name in ("2026/jan.csv", target))
    new.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(old, new)
    if not keeps_time:
        os.utime(new, (1e9, 1e9))
    assert [held(yard.load()) == "" for _ in range(2)] == [is_move] * 2
    assert yard.rows("bronze.raw", "id") == ["1"]


def test_a_file_that_was_touched_and_then_renamed_is_a_move(yard):
    yard.load(JANUARY)
    os.utime(path := yard.folder / "landing/raw/a.csv", (1e9, 1e9))
    yard.load()
    path.rename(path.with_name("b.csv"))
    assert [held(yard.load()) for _ in range(2)] == ["", ""]


def test_a_moved_file_keeps_its_path_through_a_full_refresh(yard):
    yard.load(JANUARY)
    before = yard.rows("bronze.raw", "source_file_path")
    (yard.folder / "landing/raw/a.csv").rename(yard.folder / "landing/raw/z.csv")
    yard.update(yard.bronze(), full_refresh=["bronze.raw"])
    assert yard.rows("bronze.raw", "source_file_path") == before


def test_files_keep_their_path_when_the_definition_moves(yard):
    def load(module, path):
        code = f"import medallion_assets as ma\nraw = ma.bronze('raw', ma.Files({path!r}))"
        yard.update(runpy.run_path(str(yard.write(module, code)))["raw"])

    first = yard.land("1.csv", "id\n1")
    load("pipeline.py", "landing")
    first.unlink()
    yard.land("2.csv", "id\n2")
    load("tables/raw.py", "../landing")
    assert yard.rows("bronze.raw", "source_file_path") == ["landing/1.csv", "landing/2.csv"]


def test_under_append_content_that_returns_is_a_new_delivery(yard):
    for price in (10, 8, 10):
        yard.load(f"price\n{price}\n", on_change="append")
    assert yard.load(on_change="append").status == "unchanged"
    assert yard.rows("bronze.raw", "price") == ["10", "10", "8"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_grows_gives_only_its_new_lines(yard, encoding):
    source = {"on_change": "append", "encoding": encoding}
    yard.load("id\n\n1\n".encode(encoding), **source)
    outcome = yard.load("id\n\n1\n\n\n2\n".encode(encoding), **source)
    assert yard.rows("bronze.raw", "id") == ["1", "2"]
    assert outcome.rows_skipped == 2


def test_a_value_that_was_loaded_half_written_is_named_and_can_be_mended(yard):
    yard.load("id,v\n1,5\n2,12", on_change="append")
    outcome = yard.load("id,v\n1,5\n2,1234\n3,7", on_change="append")
    assert "row 3 was loaded while it was half written" in held(outcome)
    yard.withdraw(yard.bronze(on_change="append"), "a.csv")
    yard.load(on_change="append")
    assert yard.rows("bronze.raw", "id v") == [("1", "5"), ("2", "1234"), ("3", "7")]


def test_a_quote_that_new_lines_close_holds_the_file_back(yard):
    yard.load('i,v\n1,a\n2,"x\n', on_change="append")
    assert "half written" in held(yard.load('i,v\n1,a\n2,"x\ny"\n3,c\n', on_change="append"))


def test_a_file_that_grew_and_was_renamed_is_not_loaded_twice(yard):
    yard.load(JANUARY, "log.csv", on_change="append")
    (yard.folder / "landing/raw/log.csv").unlink()
    assert "withdraw log.csv" in held(yard.load(JANUARY + "2\n", "log.1.csv", on_change="append"))


def test_a_file_that_grew_can_be_refreshed_after_it_is_renamed(yard):
    for content in (JANUARY, JANUARY + "2\n"):
        yard.load(content, on_change="append")
    (yard.folder / "landing/raw/a.csv").rename(yard.folder / "landing/raw/b.csv")
    yard.update(yard.bronze(on_change="append"), full_refresh=["bronze.raw"])
    assert yard.rows("bronze.raw", "id") == ["1", "2"]


def test_packing_a_loaded_file_is_a_move(yard):
    yard.load(JANUARY)
    plain = yard.folder / "landing/raw/a.csv"
    packed = yard.land("raw/a.csv.gz", gzip.compress(JANUARY.encode()))
    shutil.copystat(plain, packed)
    plain.unlink()
    assert held(yard.load()) == ""
    packed.touch()
    assert held(yard.load()) == ""
    assert yard.rows("bronze.raw", "id") == ["1"]


def test_content_that_is_packed_again_is_a_repeat(yard):
    yard.load(gzip.compress(JANUARY.encode(), mtime=1), "a.csv.gz")
    assert "same content" in held(yard.load(gzip.compress(JANUARY.encode(), mtime=2), "b.csv.gz"))


@pytest.mark.parametrize(("on_change", "rows"), [("hold", ["1"]), ("append", ["1", "1"])])
def test_a_file_that_was_seen_gone_and_comes_again_is_not_the_same_one_touched(yard, on_change, rows):
    yard.load(JANUARY, on_change=on_change)
    (yard.folder / "landing/raw/a.csv").unlink()
    yard.load(on_change=on_change)
    yard.land("raw/a.csv", JANUARY)
    for _ in range(2):
        assert ("on_repeat=" in held(yard.load(on_change=on_change))) == (on_change == "hold")
    assert yard.rows("bronze.raw", "id") == rows


def test_a_folder_that_was_away_for_a_run_brings_nothing_new(yard):
    yard.load(JANUARY)
    (yard.folder / "landing").rename(yard.folder / "away")
    yard.load()
    (yard.folder / "away").rename(yard.folder / "landing")
    assert [(held(each), each.rows_read) for each in (yard.load(), yard.load())] == [("", 0)] * 2


def test_a_file_that_is_open_in_the_middle_of_a_line_waits(yard):
    with yard.land("raw/a.csv", "id,v\n2,12").open("a") as writer:
        assert "a.csv waits" in yard.load().notes[0]
        writer.write("34")
    yard.load()
    assert yard.rows("bronze.raw", "v") == ["1234"]


def test_a_file_that_grows_during_a_run_waits(yard):
    path, done = yard.land("raw/a.csv", "id\n"), threading.Event()

    def write():
        while not done.is_set():
            with path.open("a") as file:
                file.write("1\n")
            time.sleep(0.3)

    (writer := threading.Thread(target=write)).start()
    try:
        outcome = yard.run(yard.bronze())["bronze.raw"]
    finally:
        done.set()
        writer.join()
    assert outcome.rows_read == 0
    assert failed(outcome) == {}
    assert "a.csv waits" in outcome.notes[0]


def test_a_withdrawn_file_may_stay_or_move_but_its_content_is_a_repeat(yard):
    yard.load(JANUARY)
    yard.withdraw(yard.bronze(), "a.csv")
    (yard.folder / "landing/raw/a.csv").rename(yard.folder / "landing/raw/moved.csv")
    assert held(yard.load()) == ""
    assert "which was withdrawn" in held(yard.load(JANUARY, "again.csv"))
    assert result(yard.load(on_repeat="load"), "files_distinct").failed == 1
    assert yard.rows("bronze.raw", "id") == ["1"]


def test_a_mirror_follows_a_file_that_is_replaced_by_its_copy(yard):
    yard.load(JANUARY, on_change="reload")
    (yard.folder / "landing/raw/a.csv").unlink()
    assert held(yard.load(JANUARY, "b.csv", on_change="reload")) == ""
    assert yard.rows("bronze.raw", "source_file_path")[0].endswith("b.csv")


def test_links_bring_no_file_twice_and_none_from_beside_the_source(yard):
    folder = yard.land("raw/2026/a.csv", JANUARY).parent.parent
    yard.land("other/x.csv", "id\n9\n")
    elsewhere = yard.land("elsewhere/b.csv", "id\n2\n").parent
    links = {"0current": "2026", "2026/up": "..", "2026/top": "../..", "0.csv": "2026/a.csv", "more": elsewhere}
    for name, target in (links | {"broken": "nothing"}).items():
        (folder / name).symlink_to(target)
    assert failed(yard.load()) == {}
    paths = [path.removeprefix(f"{folder}/") for path in yard.rows("bronze.raw", "source_file_path")]
    assert paths == ["2026/a.csv", "more/b.csv"]


class Landing(RuleBasedStateMachine):
    """Files land, are rewritten, archived and moved, with a run after each step.

    The model counts the deliveries of each content. A file that is held back has not been delivered yet.
    """

    CONTENT, PICK = st.sampled_from("abc"), st.integers(0, 9)

    @initialize(on_change=st.sampled_from(["hold", "append"]), on_repeat=st.sampled_from(["hold", "load"]))
    def start(self, on_change, on_repeat):
        self.folder = tempfile.TemporaryDirectory()
        self.yard, self.source = Yard(self.folder.name), {"on_change": on_change, "on_repeat": on_repeat}
        self.files, self.delivered, self.count = {}, Counter(), 0

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def path(self, name):
        return self.yard.folder / "landing/raw" / name

    def new_name(self):
        self.count += 1
        return f"{self.count}.csv"

    def pick(self, number):
        return sorted(self.files)[number % len(self.files)]

    def run(self):
        outcome = self.yard.load(**self.source)
        rows = Counter(self.yard.rows("bronze.raw", "v")) if self.yard.exists("bronze.raw") else Counter()
        return held(outcome), rows

    def deliver(self, name, content):
        self.yard.land(f"raw/{name}", f"v\n{content}\n")
        note, rows = self.run()
        if f"/{name} is held back" in note:
            assert "hold" in self.source.values()
            self.path(name).unlink()
            self.files.pop(name, None)
        else:
            self.files[name] = content
            self.delivered[content] += 1
        assert rows == self.delivered

    @rule(content=CONTENT)
    def land(self, content):
        self.deliver(self.new_name(), content)

    @precondition(lambda self: self.files)
    @rule(number=PICK, content=CONTENT)
    def rewrite(self, number, content):
        if self.files[name := self.pick(number)] != content:
            self.deliver(name, content)

    @precondition(lambda self: self.files)
    @rule(number=PICK, how=st.sampled_from(["archive", "rename", "copy below", "touch"]))
    def tidy(self, number, how):
        content = self.files.pop(name := self.pick(number))
        target = {"archive": None, "rename": self.new_name(), "copy below": f"done/{name}", "touch": name}[how]
        if how == "rename":
            self.path(name).rename(self.path(target))
        else:
            self.path(name).unlink()
            if target:
                self.yard.land(f"raw/{target}", f"v\n{content}\n")
        if target:
            self.files[target] = content
        assert self.run() == ("", self.delivered)


TestLanding = pytest.mark.deep(Landing.TestCase)
TestLanding.settings = settings(max_examples=25 if DEEP else 6, stateful_step_count=15)
