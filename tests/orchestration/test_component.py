"""The shop example: a `dg` project whose schedule extracts from a database."""

import runpy
import shutil
import sqlite3
import sys
from contextlib import closing

import dagster as dg
import pyarrow.parquet as pq
import pytest

from harness import ROOT, Yard


@pytest.fixture
def shop(tmp_path):
    leftovers = shutil.ignore_patterns("lake", "landing", "*.db")
    yield (shop := Yard(shutil.copytree(ROOT / "examples/shop", tmp_path / "shop", ignore=leftovers)))
    for name in [name for name in sys.modules if name.partition(".")[0] in ("shop", "definitions")]:
        del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if not folder.startswith(str(shop.folder))]


def load(shop):
    sys.path.insert(0, str(shop.folder / "src"))
    return dg.load_from_defs_folder(path_within_project=shop.folder)


def sell(shop):
    runpy.run_path(str(shop.folder / "sell.py"))


def change(shop, statement):
    with closing(sqlite3.connect(shop.folder / "shop.db", isolation_level=None)) as database:
        database.execute(statement)


def extract(defs):
    return dg.materialize([defs.resolve_assets_def("orders_extract")])


def landed(shop):
    return list((shop.folder / "landing/orders").iterdir())


def test_the_schedule_follows_an_insert_an_update_and_a_delete(shop, daemon):
    daemon.defs = load(shop)
    for _ in range(2):
        sell(shop)
        assert daemon.run(selection=[dg.AssetKey(name.split(".")) for name in daemon.scheduled()]).success
    assert shop.rows("silver.orders", "id quantity") == [(1, 3), (2, 1), (5, 1)]
    assert shop.rows("gold.revenue", "product cents") == [("bucket", 600), ("net", 3750), ("torch", 2400)]
    assert shop.rows("silver.orders_quarantine", "id") == ["3", "3"], "Each snapshot has the bad order"


def test_an_unchanged_database_lands_no_second_snapshot(shop):
    defs = load(shop)
    sell(shop)
    assert extract(defs).success
    assert extract(defs).success
    assert len(landed(shop)) == 1


def test_a_value_that_does_not_fit_its_column_lands_as_it_is(shop):
    sell(shop)
    change(shop, "UPDATE orders SET quantity = 1.5 WHERE id = 1")
    change(shop, "UPDATE orders SET quantity = 'two' WHERE id = 2")
    extract(load(shop))
    assert pq.read_table(*landed(shop))["quantity"].to_pylist() == ["1.5", "two", "-1", "1"]


def test_a_lakeflow_project_runs_in_a_process_that_has_imported_dlt_hub(shop):
    load(shop)
    dlt_hub = sys.modules["dlt"]
    shop.write("project/numbers.py", "import dlt\ndlt.table(name='numbers')(lambda: spark.range(2))")
    ran = shop.cli("run", shop.folder / "project", "--lake", shop.folder / "lake")
    assert ran.exit_code == 0, ran.output
    assert shop.rows("default.numbers", "id") == [0, 1]
    assert sys.modules["dlt"] is dlt_hub


def test_the_command_line_takes_the_projects_definitions_and_follows_an_emptied_table(shop):
    sell(shop)
    assert shop.cli("run", shop.folder / "src/shop/definitions.py").exit_code == 0
    assert shop.rows("silver.orders", "id") == [1, 2, 4]
    change(shop, "DELETE FROM orders")
    assert shop.cli("run", shop.folder / "src/shop/definitions.py").exit_code == 0
    assert shop.rows("silver.orders", "id") == []
    assert shop.rows("gold.revenue", "product") == []


def test_a_module_that_dagster_would_pass_over_is_refused(shop):
    shop.write("src/shop/defs/lakehouse/more.py", "")
    with pytest.raises(Exception) as refused:
        load(shop)
    assert "move more.py out of" in str(refused.value) + str(refused.value.__cause__)
