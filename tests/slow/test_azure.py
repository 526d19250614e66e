"""A lake and a landing folder on Azurite."""

import pytest

import azurite
import buckets
from harness import DEEP
from processes import medallion


@pytest.fixture(scope="module")
def container():
    """One for all tests: Sail keeps the endpoint that it first used for an account."""
    with azurite.serving() as found:
        yield found


@pytest.mark.deep
@pytest.mark.parametrize("engine", ["sail", "spark"] if DEEP else ["sail"])
def test_racing_runs_recovery_and_maintenance(yard, container, engine):
    landing, lake = container / f"for-{engine}", container / engine
    path = buckets.pipeline(yard, landing, f"az://lake/{engine}", engine, azurite.SPARK_CONFIG)
    outputs = buckets.race_and_recover(path, landing, lake, engine)
    outputs.append(medallion("run", path, "--lake", "az://missing/lake", status=1))
    outputs.append(medallion("run", path, "--lake", f"az://toads:{azurite.KEY}@lake/lake", status=2))
    buckets.assert_secret_is_kept(azurite.KEY, outputs, lake)
    if engine == "sail" and DEEP:  # On Azurite, one in forty of Arrow's deletions waits for seven seconds.
        buckets.erase_a_row(path, lake)
    assert not [name for name in lake.children(recursive=True) if "_staging/" in name and name.endswith(".parquet")]


@pytest.mark.deep
def test_a_crash_before_any_step(tmp_path, container):
    buckets.crash_before_each_step(tmp_path, container / "crashes")


def test_an_entry_of_the_log_is_written_once(container):
    entry = container / "once ø/0.json"
    entry.write_new(b"first")
    with pytest.raises(FileExistsError):
        entry.write_new(b"second")
    assert entry.read() == b"first"


def test_hadoops_marker_of_a_folder_is_not_a_file(container):
    folder = container / "marked"
    for name, content in {"marked": b"", "marked/day=1": b"", "marked/day=1/a.csv": b"id\n1"}.items():
        (container / name).write(content)
    assert not folder.info().is_file
    assert [name for name, info in folder.children(recursive=True).items() if info.is_file] == ["day=1/a.csv"]
    folder.delete()
    assert not folder.exists()
