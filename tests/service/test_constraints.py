import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError

import medallion_assets as ma
from harness import silver

pytestmark = pytest.mark.on_spark


def write_as_another_tool(yard, n, s):
    write_deltalake(
        yard.lake / "default/t",
        pa.table({"n": pa.array([n], pa.int32()), "s": pa.array([s], pa.string())}),
        mode="append",
    )


@pytest.fixture(scope="module")
def constrained_lake(new_yard):
    yard = new_yard()
    yard.sql("CREATE TABLE t AS SELECT * FROM VALUES (1, '12') AS v(n, s)")
    yard.sql(
        r"""
        ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0 AND length(s) < 9);
        ALTER TABLE t ADD CONSTRAINT digits CHECK (s REGEXP '^\\d+$' AND try_cast(s AS INT) > 0);
        ALTER TABLE t ALTER COLUMN s SET NOT NULL
        """
    )
    return yard.lake


@pytest.fixture
def constrained(constrained_lake, yard):
    shutil.copytree(constrained_lake, yard.lake)
    return yard


def test_a_constraint_that_stored_rows_break_is_not_added(constrained):
    before = constrained.versions()
    assert "1 of 1 rows broke it" in constrained.sql("ALTER TABLE t ADD CONSTRAINT big CHECK (n > 5)", status=1)
    assert constrained.versions() == before


@pytest.mark.parametrize(
    ("statement", "name"),
    [("INSERT INTO t VALUES (NULL, '1')", "'positive'"), ("INSERT INTO t VALUES (1, '1'), (1, 'x')", "'digits'")],
)
def test_an_insert_that_breaks_a_constraint_is_refused_by_its_name(constrained, statement, name):
    assert name in constrained.sql(statement, status=1)
    assert constrained.rows("default.t", "n") == [1]


def test_a_check_holds_for_other_writers(constrained):
    with pytest.raises(DeltaError):
        write_as_another_tool(constrained, -1, "1")


def test_each_constraint_holds_until_it_is_dropped(constrained):
    write_as_another_tool(constrained, 2, "2")
    constrained.sql("ALTER TABLE t DROP CONSTRAINT positive; ALTER TABLE t DROP CONSTRAINT digits")
    with pytest.raises(DeltaError):
        write_as_another_tool(constrained, 3, None)
    constrained.sql("ALTER TABLE t ALTER COLUMN s DROP NOT NULL; INSERT INTO t VALUES (-1, NULL)")
    assert constrained.rows("default.t", "n") == [-1, 1, 2]


def test_a_pipeline_obeys_another_tools_constraint_after_its_drops(yard):
    table = silver(yard.bronze(), ma.expect_or_drop("positive", "N > 0"), schema="N INT, s STRING")
    yard.land("raw/a.csv", "n,s\n1,a")
    yard.update(table)
    yard.delta("silver.clean").alter.add_constraint({"sane": "\"N\" BETWEEN 0 AND 9 AND regexp_like(s, '^[a-z]$')"})
    yard.land("raw/b.csv", "n,s\n-1,b\n2,b")
    yard.update(table)
    yard.land("raw/c.csv", "n,s\n3,C")
    assert "CHECK constraint 'sane'" in yard.failure(table).message
    assert yard.rows("silver.clean", "N") == [1, 2]
