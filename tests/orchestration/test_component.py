"""The shop example: a `dg` project whose schedule extracts from a database."""

import runpy
import shutil
import sys

import dagster as dg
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


def test_the_schedule_takes_each_order_from_the_database_to_gold_once(shop, daemon):
    daemon.defs = load(shop)
    for sells in (True, False, True):
        if sells:
            runpy.run_path(str(shop.folder / "sell.py"))
        assert daemon.run(selection=[dg.AssetKey(name.split(".")) for name in daemon.scheduled()]).success
    assert shop.rows("gold.revenue", "product cents") == [("boots", 17800), ("net", 5000), ("torch", 4800)]
    assert shop.rows("silver.orders_quarantine", "id") == ["3", "7"]


def test_the_command_line_takes_the_projects_definitions(shop):
    runpy.run_path(str(shop.folder / "sell.py"))
    assert shop.cli("run", shop.folder / "src/shop/definitions.py").exit_code == 0
    assert shop.rows("silver.orders", "id") == [1, 2, 4]


def test_a_module_that_dagster_would_pass_over_is_refused(shop):
    shop.write("src/shop/defs/lakehouse/more.py", "")
    with pytest.raises(Exception) as refused:
        load(shop)
    assert "move more.py out of" in str(refused.value) + str(refused.value.__cause__)
