import pytest

from faults import before_each_step, crash_before_step
from harness import Yard
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.copying import copy_table
from medallion_resources.storage.location import Location


@pytest.fixture
def copy(yard):
    """Copies bronze.raw, which has had two updates, to the name that it is given."""
    yard.load("n\n1", "a.csv")
    yard.load("n\n2", "b.csv")
    lake = Lake(Location(str(yard.lake)))
    return lambda name: copy_table(lake.folders("bronze.raw"), lake.folders(name))


def files_of(yard: Yard, name):
    folders = (yard.path(name), yard.restricted(name))
    return [{str(file.relative_to(each)): file.read_bytes() for file in each.rglob("*.*")} for each in folders]


def test_a_copy_that_is_cut_short_is_completed_by_copying_again(yard, copy):
    with before_each_step(lambda _: None) as steps:
        copy("bronze.whole")
    for number in range(len(steps)):
        with crash_before_step(number):
            copy(f"bronze.cut_{number}")
        copy(f"bronze.cut_{number}")
        assert files_of(yard, f"bronze.cut_{number}") == files_of(yard, "bronze.raw")


def test_two_runs_may_make_the_same_copy_together(yard, copy):
    with before_each_step(lambda number: number == 0 and copy("bronze.copy")):
        copy("bronze.copy")
    assert yard.rows("bronze.copy", "n") == ["1", "2"]
    assert yard.rows("bronze.raw", "n") == ["1", "2"]
