"""Which landed files are known to be complete, and so are loaded without settling."""

import errno
import os
import shutil
import sys
import time

import pytest

from looping import Loop
from medallion_resources.sources.files.listing import LandedFile, list_files
from medallion_resources.sources.files.settling import settled
from medallion_resources.sources.files.watching import FolderWatch
from medallion_resources.storage.location import Location

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tell that a file has no writer")


class Landing:
    """A watched landing folder, and a folder beside it in which files are prepared."""

    def __init__(self, yard):
        self.folder, self.outside = yard.folder / "landing" / "raw", yard.folder / "outside"
        self.folder.mkdir(parents=True)
        self.outside.mkdir()
        self._source = yard.bronze().kind.source
        self.watch = FolderWatch(self._source, 15, lambda: None)
        self.watch.renew()

    def rename_in(self, name, text="id\n1\n"):
        (self.outside / name).write_text(text)
        (self.outside / name).rename(self.folder / name)

    def _files(self):
        return list_files(self._source).files

    def ready(self):
        """The files that would be loaded now. Events come in order, so a last rename shows that all have come."""
        self.rename_in("marker.csv")
        deadline = time.monotonic() + 10
        while not any(file.key == "marker.csv" and file in self.watch for file in self._files()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return [file.key for file in settled(self._files(), 15, self.watch) if file.key != "marker.csv"]


@pytest.fixture
def landing(yard):
    landing = Landing(yard)
    yield landing
    landing.watch.close()


def test_a_file_that_is_renamed_in_or_within_the_folder_is_complete(landing):
    landing.rename_in("a.csv")
    (landing.folder / ".b.tmp").write_text("id\n2\n")
    (landing.folder / ".b.tmp").rename(landing.folder / "b.csv")
    assert landing.ready() == ["a.csv", "b.csv"]


def test_a_copied_file_settles(landing):
    (landing.outside / "a.csv").write_text("id\n1\n")
    shutil.copy2(landing.outside / "a.csv", landing.folder)
    assert landing.ready() == []


def test_a_renamed_file_that_its_writer_has_open_settles(landing):
    with open(landing.outside / "a.csv", "w") as stream:
        stream.write("id\n1\n")
        stream.flush()
        os.rename(stream.name, landing.folder / "a.csv")
        assert landing.ready() == []


def test_a_renamed_file_that_is_written_on_settles(landing):
    landing.rename_in("a.csv")
    with open(landing.folder / "a.csv", "a") as stream:
        stream.write("2\n")
    assert landing.ready() == []


def test_a_renamed_file_whose_last_line_may_be_cut_off_settles(landing):
    landing.rename_in("a.csv", "id\n12")
    assert landing.ready() == []


@pytest.mark.parametrize("is_from_outside", [True, False])
def test_the_files_of_a_renamed_folder_settle(landing, is_from_outside):
    folder = (landing.outside if is_from_outside else landing.folder) / "_day"
    folder.mkdir()
    (folder / "a.csv").write_text("id\n1\n")
    folder.rename(landing.folder / "day")
    assert landing.ready() == []


def test_a_renamed_file_does_not_overtake_an_older_one_that_settles(landing):
    (landing.folder / "a.csv").write_text("id\n1\n")
    landing.rename_in("b.csv", "id\n2\n")
    assert landing.ready() == []


def test_a_folder_that_is_made_again_is_watched_again(landing):
    landing.folder.rename(landing.folder.with_name("old"))
    landing.folder.mkdir()
    landing.watch.renew()
    landing.rename_in("a.csv")
    assert landing.ready() == ["a.csv"]


def test_a_folder_that_cannot_be_watched_is_still_listed(yard, monkeypatch):
    def no_watches_left(*_, **__):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr("watchdog.observers.inotify.InotifyBuffer", no_watches_left)
    (yard.folder / "landing" / "raw").mkdir(parents=True)
    with Loop(yard, yard.bronze(), settle_seconds=0.2) as loop:
        loop.next_round()
        yard.write("a.csv", "id\n1\n").rename(yard.folder / "landing" / "raw" / "a.csv")
        loop.until("bronze.raw")
    assert yard.rows("bronze.raw", "id") == ["1"]


@pytest.mark.parametrize(
    ("folder", "is_complete"),
    [
        ("s3://landing", True),
        ("gs://landing", True),
        ("s3://landing--use1-az4--x-s3", False),
        ("abfss://landing@account.dfs.core.windows.net", False),
    ],
)
def test_a_new_object_is_complete_unless_its_store_lets_it_grow(folder, is_complete):
    file = LandedFile("a.csv", "a.csv", Location(f"{folder}/a.csv"), 5, time.time_ns(), "")
    assert bool(settled([file], 15)) == is_complete


def test_the_loop_loads_a_renamed_file_at_once_from_a_folder_that_was_missing_at_first(yard):
    with Loop(yard, yard.bronze(), settle_seconds=3600) as loop:
        loop.next_round()
        (yard.folder / "landing" / "raw").mkdir(parents=True)
        loop.next_round()
        loop.next_round()
        yard.write("a.csv", "id\n1\n").rename(yard.folder / "landing" / "raw" / "a.csv")
        loop.until("bronze.raw")
    assert yard.rows("bronze.raw", "id") == ["1"]
