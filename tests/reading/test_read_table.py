"""`ma.read_table` gives the rows of any table in the lake."""

import datetime as dt
import json
import os
import shutil
import struct
import subprocess
import sys
import zlib
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import medallion_assets as ma
from faults import crash_states
from harness import silver
from medallion_assets.service.reading import finding
from stored_lakes import lake_of, stored_files, unpack


def orders(yard, **settings):
    rule = ma.expect_or_drop("positive", "n > 0")
    return silver(yard.bronze(), rule, schema="n INT, town STRING, email STRING", **settings)


@pytest.fixture(scope="module")
def filled(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", "n,town,email\n1,Bodø,a@example.com\n2,,b@example.com\n-3,Oslo,c@example.com")
    yard.update(orders(yard, partition_by=["town"], sensitive=["email"]))
    return yard


def rows(yard, name, **options):
    return sorted(ma.read_table(name, yard.lake, **options).to_pylist(), key=repr)


def test_a_partitioned_table_is_read_without_hidden_columns(filled):
    assert rows(filled, "Silver.Clean", show_sensitive=True) == [
        {"n": 1, "town": "Bodø", "email": "a@example.com"},
        {"n": 2, "town": None, "email": "b@example.com"},
    ]


@pytest.mark.parametrize("name", ["bronze.raw", "silver.clean_quarantine", "medallion.rule_results"])
def test_a_table_has_the_columns_and_rows_that_sql_gives(filled, name):
    in_sql = filled.sql(f"SELECT * FROM {name}")
    table = ma.read_table(name, filled.lake, show_sensitive=True)
    assert table.column_names == list(in_sql[0])
    assert table.num_rows == len(in_sql)


@pytest.mark.parametrize("name", ["bronze.raw", "silver.clean", "silver.clean_quarantine"])
def test_sensitive_columns_are_left_out_with_a_warning(filled, name):
    with pytest.warns(UserWarning, match="sensitive values: email"):
        assert "example.com" not in repr(rows(filled, name))


def test_columns_come_as_asked_for_and_the_lake_may_be_in_the_environment(filled, monkeypatch):
    monkeypatch.setenv("MEDALLION_LAKE", str(filled.lake))
    assert ma.read_table("silver.clean", columns=["TOWN", "n"]).column_names == ["town", "n"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("silver.claen", {}, "Did you mean 'silver.clean'"),
        ("clean", {}, "Did you mean 'silver.clean'"),
        ("silver.clean", {"columns": ["twon"]}, "Did you mean 'town'"),
        ("bronze.raw", {"columns": ["_batch"]}, "has no column '_batch'"),
        ("silver.clean", {"columns": ["email"]}, "show_sensitive=True"),
        ("silver.clean", {"version": 99}, "has no version 99"),
        ("silver.clean", {"as_of": "2001-01-01"}, "has no version as of 2001"),
        ("silver.clean", {"as_of": dt.datetime(2001, 1, 1)}, "no time zone"),
    ],
)
def test_what_cannot_be_read_is_explained(filled, name, options, message):
    with pytest.raises(ma.DefinitionError, match=message):
        ma.read_table(name, filled.lake, **options)


def test_a_renamed_table_is_read_under_its_new_name(yard):
    yard.land("raw/a.csv", "n,town,email\n1,a,b")
    yard.update(orders(yard))
    yard.update(orders(yard, name="sales.orders", renamed_from="silver.clean"))
    assert len(rows(yard, "sales.orders")) == 1
    with pytest.raises(ma.DefinitionError, match=r"renamed to sales\.orders"):
        rows(yard, "silver.clean")


def test_each_catalog_has_its_own_table_also_in_another_place(yard):
    yard.sql("CREATE TABLE dev.gold.t AS SELECT 1 AS n; CREATE TABLE prod.gold.t AS SELECT 2 AS n")
    yard.cli("sql", "CREATE TABLE hr.gold.t AS SELECT 3 AS n", "--lake", yard.lake, "--catalog", f"hr={yard.folder}/hr")
    found = {catalog: rows(yard, f"{catalog}gold.t")[0]["n"] for catalog in ("", "dev.", "prod.", "hr.")}
    assert found == {"": 1, "dev.": 1, "prod.": 2, "hr.": 3}


def test_after_a_crash_a_quarantine_is_complete_or_refused(yard, monkeypatch):
    monkeypatch.setattr(finding, "_WAITS", ())
    yard.land("raw/a.csv", "n,town,email\n1,a,b\n-1,a,b")
    yard.update(orders(yard))
    yard.land("raw/b.csv", "n,town,email\n2,a,b\n-2,a,b")
    yard.update(yard.bronze())
    refusals = []
    for crashed in crash_states(yard, lambda each: each.update(orders(yard))):
        try:
            assert len(rows(crashed, "silver.clean_quarantine")) == len(rows(crashed, "silver.clean"))
        except ma.DefinitionError as error:
            refusals += [str(error), crashed.sql("SELECT * FROM silver.clean_quarantine", status=1)]
            crashed.update(orders(yard))
            assert len(rows(crashed, "silver.clean_quarantine")) == 2
    assert refusals
    assert all("No row is lost" in each for each in refusals)


@pytest.mark.parametrize("archive", ["format_1", "format_2"])
def test_a_lake_of_an_earlier_format_is_read_and_stays_as_it_is(yard, archive):
    before = stored_files(unpack(yard, archive))
    for name in lake_of(yard).tables():
        table = ma.read_table(name, yard.lake)
        assert not [each for each in table.column_names if each.startswith("__ma_") or each in ("_batch", "_shape")]
        assert sorted(table.to_pylist(), key=repr) == sorted(
            yard.delta(name).to_pyarrow_dataset().to_table(table.column_names).to_pylist(), key=repr
        )
    assert stored_files(yard) == before
    assert not lake_of(yard).has_record


def test_another_tools_partition_values_and_added_columns_are_read(yard):
    time = dt.datetime(2026, 1, 2, 3, tzinfo=dt.UTC)
    first = {"n": 1, "s": "a/b %20ø", "d": time.date(), "t": time, "b": True, "m": Decimal("1.50")}
    empty = dict.fromkeys(first) | {"n": 2}
    write_deltalake(yard.lake / "ext/t", pa.Table.from_pylist([first, empty]), partition_by=list("sdtbm"))
    later = first | {"n": 3, "more": 1}
    write_deltalake(yard.lake / "ext/t", pa.Table.from_pylist([later]), mode="append", schema_mode="merge")
    assert rows(yard, "ext.t") == [first | {"more": None}, empty | {"more": None}, later]
    assert len(rows(yard, "ext.t", columns=["s"])) == 3


def test_mapped_columns_have_their_names_at_every_depth(yard):
    written = [{"id": 1, "s": {"a": 1, "b": [{"c": "x"}]}, "p": "x"}, {"id": 2, "s": None, "p": "y"}]
    mapping = {"delta.columnMapping.mode": "name"}
    write_deltalake(yard.lake / "ext/t", pa.Table.from_pylist(written), partition_by=["p"], configuration=mapping)
    assert rows(yard, "ext.t") == written


def test_rows_under_a_deletion_vector_are_left_out(yard):
    folder = yard.lake / "ext/t"
    write_deltalake(folder, pa.table({"n": [0, 1, 2]}), configuration={"delta.enableDeletionVectors": "true"})
    actions = map(json.loads, (folder / f"_delta_log/{0:020}.json").read_text().splitlines())
    added = next(action["add"] for action in actions if "add" in action)
    # Delta's magic number, and one Roaring bitmap that has the row 1.
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHIH", 12346, 1, 0, 0, 16, 1)
    file = folder / "deleted.bin"
    file.write_bytes(struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
    removal = {"remove": {"path": added["path"], "dataChange": True}}
    addition = {"add": added | {"deletionVector": vector | {"cardinality": 1}}}
    (folder / f"_delta_log/{1:020}.json").write_text(f"{json.dumps(removal)}\n{json.dumps(addition)}\n")
    assert rows(yard, "ext.t") == [{"n": 0}, {"n": 2}]


ANALYST = """
import sys
import medallion_assets as ma

for name, version in [("silver.clean", None), ("silver.clean", 0), ("silver.clean_quarantine", None), ("clean", None)]:
    try:
        print(name, ma.read_table(name, sys.argv[1], version=version).num_rows)
    except ma.DefinitionError as error:
        print(error)
"""


def test_an_analyst_needs_no_write_access_and_neither_bronze_nor_restricted_storage(yard):
    # Root ignores the modes of files, unless it gives up that power.
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if unprivileged and not shutil.which("setpriv"):
        pytest.skip("root cannot give up its privileges here")
    for name in "ab":
        yard.land(f"raw/{name}.csv", f"n,town,email\n1,{name},b\n-1,a,b")
        yard.update(orders(yard, sensitive=["email"]))
    subprocess.run(["chmod", "-R", "a-w", yard.lake], check=True)
    for closed in ("_restricted", "bronze"):
        (yard.lake / closed).chmod(0)
    try:
        done = subprocess.run([*unprivileged, sys.executable, "-c", ANALYST, yard.lake], capture_output=True, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", yard.lake], check=True)

    assert done.returncode == 0, done.stderr
    latest, earlier, quarantine, misspelled = done.stdout.splitlines()
    assert latest == "silver.clean 2"
    assert earlier == "silver.clean 1"
    assert "_restricted folder, which you may not read" in quarantine
    assert "Did you mean 'silver.clean'?" in misspelled
