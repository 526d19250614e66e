import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError

import medallion_assets as ma
from harness import silver


def test_schema_enforcement(yard):
    yard.sql("CREATE TABLE t (id INT NOT NULL, n DECIMAL(20, 2), s VARCHAR(3), CONSTRAINT pk PRIMARY KEY (id))")
    yard.sql("INSERT INTO t VALUES (1, 1.5, 'a;b'), ('100', NULL, NULL); INSERT INTO t (id) SELECT max(id) + 1 FROM t")
    for statement, cause in [
        ("INSERT INTO t VALUES (2, 1, 'a'), ('fifty', 1, 'a')", "'fifty'"),
        ("INSERT INTO t (id, extra) VALUES (2, 1)", "no column 'extra'"),
        ("INSERT INTO t VALUES (2, 1)", "takes 3 columns"),
        ("INSERT INTO t VALUES (2, 1, 'a'), (NULL, 1, 'a')", "id NOT NULL"),
        ("INSERT INTO t VALUES (2, 1, 'long')", "s_length"),
        ("CREATE TABLE t (a INT)", "exists already"),
        ("SELECT * FROM tt", "Did you mean 'default.t'?"),
    ]:
        assert cause in yard.sql(statement, status=1)
    assert yard.sql("SELECT * FROM lake.default.T ORDER BY id") == [
        {"id": 1, "n": 1.5, "s": "a;b"},
        {"id": 100, "n": None, "s": None},
        {"id": 101, "n": None, "s": None},
    ]
    assert yard.delta("default.t").metadata().configuration["medallion.primaryKey.pk"] == "id"
    assert yard.sql("CREATE TABLE d (d DATE); INSERT INTO d VALUES ('2024-01-01'), (NULL); DROP TABLE d") == []
    assert "UPDATE t is not supported" in yard.sql("UPDATE t SET id = 1", status=2)
    assert yard.sql("CREATE OR REPLACE TABLE t AS SELECT * FROM VALUES ('long') AS v(s); SELECT * FROM t") == [
        {"s": "long"}
    ]
    assert yard.sql("DROP TABLE t; DROP TABLE IF EXISTS t; SHOW TABLES") == []


def test_constraints_hold_for_us_and_where_possible_for_other_writers(yard):
    def foreign(n, s):
        write_deltalake(
            yard.lake / "default/t",
            pa.table({"n": pa.array([n], pa.int32()), "s": pa.array([s], pa.string())}),
            mode="append",
        )

    yard.sql("CREATE TABLE t AS SELECT * FROM VALUES (1, '12') AS v(n, s)")
    assert "1 of 1 rows broke it" in yard.sql("ALTER TABLE t ADD CONSTRAINT big CHECK (n > 5)", status=1)
    yard.sql(
        r"""
        ALTER TABLE t ADD CONSTRAINT positive CHECK (n > 0 AND length(s) < 9);
        ALTER TABLE t ADD CONSTRAINT digits CHECK (s REGEXP '^\\d+$' AND try_cast(s AS INT) > 0);
        ALTER TABLE t ALTER COLUMN s SET NOT NULL
        """
    )
    assert "'positive'" in yard.sql("INSERT INTO t VALUES (NULL, '1')", status=1)
    assert "'digits'" in yard.sql("INSERT INTO t VALUES (1, '1'), (1, 'x')", status=1)
    with pytest.raises(DeltaError):
        foreign(-1, "1")
    foreign(2, "2")
    yard.sql("ALTER TABLE t DROP CONSTRAINT positive; ALTER TABLE t DROP CONSTRAINT digits")
    with pytest.raises(DeltaError):
        foreign(3, None)
    yard.sql("ALTER TABLE t ALTER COLUMN s DROP NOT NULL; INSERT INTO t VALUES (-1, NULL)")
    assert yard.rows("default.t", "n") == [-1, 1, 2]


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

    assert list(yard.sql("SELECT * FROM bronze.raw")[0]) == [
        "n",
        "s",
        "source_file_path",
        "source_file_modified_at",
        "ingested_at",
    ]
    for statement in (
        "INSERT INTO silver.clean VALUES (1, 'a')",
        "DROP TABLE silver.clean_quarantine",
        "CREATE OR REPLACE TABLE bronze.raw (a INT)",
    ):
        assert "kept by a pipeline" in yard.sql(statement, status=1)
