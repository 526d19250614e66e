"""Where each catalog's tables are stored, and which lake may write there."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import dagster as dg
import pyarrow as pa
import pytest

from medallion_assets import definitions, load_lakeflow
from medallion_assets.model.graph import Pipeline
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_resources.delta.lake import Lake, LakeView
from medallion_resources.storage.location import Location

BUNDLE = """
    bundle: {name: shop}
    resources:
      pipelines:
        orders: {catalog: "${bundle.target}", schema: gold, libraries: [{file: {path: orders.sql}}]}
    targets: {stage: {default: true}, prod: {}}
"""
ORDERS = """
    CREATE STREAMING TABLE orders (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW)
      AS SELECT * FROM STREAM read_files('../landing/${folder}/*.csv');
    CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM orders;
"""
PROD = """
    import medallion_assets as ma
    raw = ma.bronze("{bronze}.bronze.raw", ma.Files("landing/raw/*.csv"))
    clean = ma.silver(inputs=[raw], name="prod.silver.clean")(lambda rows: rows)
    defs = ma.definitions([clean], lake="prod")
"""
DEV = """
    import medallion_assets as ma
    copy = ma.silver(inputs=["prod.silver.clean"], name="clean")(lambda rows: rows)
    defs = ma.definitions([copy], catalogs={"Prod": "prod"})
"""


def run(yard, *arguments, status=0):
    done = yard.cli(*arguments)
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())


def sql(yard, statements, *catalogs, lake="lake", status=0):
    """Run statements with catalogs such as `far=place`, whose places are in the yard's folder."""
    options = [f"--catalog={each.replace('=', f'={yard.folder}/')}" for each in catalogs]
    done = yard.cli("sql", statements, "--lake", yard.folder / lake, "--json", *options)
    assert done.exit_code == status, done.output
    return " ".join(done.stderr.split()) if status else json.loads(done.stdout)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def target(yard, name):
    """The arguments that choose a target of the bundle."""
    yard.write("bundle/orders.sql", ORDERS)
    bundle = yard.write("bundle/databricks.yml", BUNDLE)
    return bundle, "--lake", yard.lake, "--target", name, "--param", f"folder={name}"


@pytest.fixture(scope="module")
def stage_then_prod(new_yard):
    yard = new_yard()
    yard.land("stage/a.csv", "n\n1\n-1")
    yard.land("prod/b.csv", "n\n20\n-20\n-30")
    run(yard, "run", *target(yard, "stage"))
    run(yard, "run", *target(yard, "prod"))
    return yard


def test_each_target_has_its_own_tables(stage_then_prod):
    assert stage_then_prod.rows("gold.total", "n") == [1]
    assert stage_then_prod.rows("prod.gold.total", "n") == [20]
    assert stage_then_prod.path("prod.gold.total") == stage_then_prod.lake / "_catalogs/prod/gold/total"


@pytest.mark.parametrize(("name", "held"), [("stage", 1), ("prod", 2)])
def test_each_target_has_its_own_quarantine(stage_then_prod, name, held):
    status = json.loads(stage_then_prod.cli("status", *target(stage_then_prod, name), "--json").stdout)
    assert status["tables"]["gold.orders"]["held"] == held


def test_the_rule_history_tells_targets_apart(stage_then_prod):
    history = stage_then_prod.rows("medallion.rule_results", "rule_name table_name failed")
    assert [row[1:] for row in history if row[0] == "positive"] == [("gold.orders", 1), ("prod.gold.orders", 2)]


def test_a_lake_as_a_place_gives_its_catalog_of_that_name(stage_then_prod):
    both = "SELECT p.n AS prod, s.n AS stage FROM prod.gold.total p, stage.gold.total s"
    assert sql(stage_then_prod, both, "prod=lake", "stage=lake", lake="dev") == [{"prod": 20, "stage": 1}]


def test_tables_from_before_catalogs_stay_with_the_catalog_that_first_names_them(yard):
    yard.sql("CREATE TABLE s.x AS SELECT 1 AS n; CREATE TABLE s.y AS SELECT 2 AS n")
    Lake(Location(str(yard.lake))).amend_record(lambda record: replace(record, uncatalogued={"s.x": None, "s.y": None}))
    yard.update(*yard.sql_tables("CREATE VIEW a.s.out AS SELECT * FROM a.s.x UNION ALL SELECT * FROM b.s.y"))
    yard.sql("CREATE TABLE a.s.y AS SELECT 3 AS n; CREATE TABLE b.s.x AS SELECT 4 AS n")
    assert yard.rows("s.out", "n") == [1, 2]
    assert yard.rows("b.s.y", "n") == [2]
    assert yard.rows("a.s.y", "n") == [3]
    assert yard.rows("a.s.x", "n") == [1]


def test_the_default_catalog_is_the_first_whichever_table_comes_first(yard):
    yard.write("bundle/orders.sql", "CREATE VIEW other.s.a AS SELECT 1; CREATE VIEW b AS SELECT * FROM other.s.a")
    tables = load_lakeflow(yard.write("bundle/databricks.yml", BUNDLE))
    assert Pipeline(tables).lake_at(Location(str(yard.lake))).names.first_catalog == "stage"


@pytest.fixture
def placed(yard):
    """A lake with a table in its first catalog, one in another catalog, and one in a catalog at the folder `place`."""
    sql(
        yard,
        ";".join(f"CREATE TABLE {each}.s.t AS SELECT '{each}' AS v" for each in ("first", "near", "far")),
        "far=place",
    )
    return yard


def test_a_place_is_remembered(placed):
    assert placed.path("far.s.t") == placed.folder / "place/s/t"


@pytest.mark.parametrize("catalog", ["first", "near", "far"])
def test_a_new_place_is_refused_while_the_tables_are_at_the_old(placed, catalog):
    assert "first move the catalog" in sql(placed, "SELECT 1", f"{catalog}=new", status=2)


@pytest.mark.parametrize(
    ("catalog", "moves"),
    [
        ("first", {"lake/s": "new/s", "lake/_restricted/s": "new/_restricted/s"}),
        ("near", {"lake/_catalogs/near": "new", "lake/_restricted/_catalogs/near": "new/_restricted"}),
        ("far", {"place": "new"}),
    ],
)
def test_a_catalog_that_has_been_moved_goes_on_at_its_new_place(placed, catalog, moves):
    for old, new in moves.items():
        (placed.folder / new).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(placed.folder / old, placed.folder / new)
    sql(placed, f"INSERT INTO {catalog}.s.t VALUES ('given')", f"{catalog}=new")
    sql(placed, f"INSERT INTO {catalog}.s.t VALUES ('remembered')")
    assert placed.path(f"{catalog}.s.t") == placed.folder / "new/s/t"
    assert set(placed.rows(f"{catalog}.s.t", "v")) == {catalog, "given", "remembered"}


@pytest.mark.parametrize("catalogs", [[], ["far=typo"]])
def test_a_catalog_whose_place_is_gone_does_not_start_anew(placed, catalogs):
    shutil.move(placed.folder / "place", placed.folder / "moved")
    assert "has been moved to" in sql(placed, "CREATE TABLE far.s.t (v INT)", *catalogs, status=2).replace(
        "have", "has"
    )


@pytest.mark.parametrize(
    "catalogs", [["a=x", "b=x"], ["a=x", "b=x/s"], ["a=lake/gold"], ["a=lake/_catalogs/b"], ["a=."]]
)
def test_places_that_overlap_are_refused(yard, catalogs):
    assert "a folder of its own" in sql(yard, "SELECT 1", *catalogs, status=2)


@pytest.mark.parametrize("given", ["a", "a=", "a/b=x", "_restricted=x"])
def test_a_wrong_catalog_option_is_refused(yard, given):
    assert "catalog" in run(yard, "sql", "SELECT 1", "--lake", yard.lake, "--catalog", given, status=2)


@pytest.mark.parametrize("place", ["lake", "lake/_catalogs/near", "place"])
def test_another_lake_cannot_change_a_catalog(placed, place):
    before = contents(placed.folder)
    for statement in (
        "INSERT INTO c.s.t VALUES ('x')",
        "CREATE TABLE c.s.new (v INT)",
        "ALTER TABLE c.s.t ADD CONSTRAINT c CHECK (v > '')",
        "DROP TABLE c.s.t PURGE",
    ):
        assert "The catalog c is read-only" in sql(placed, statement, f"c={place}", lake="dev", status=1)
    assert contents(placed.folder) == before


def test_a_copy_of_a_lake_only_reads_the_places_of_the_original(placed):
    shutil.copytree(placed.lake, placed.folder / "copy")
    assert sql(placed, "SELECT * FROM far.s.t", lake="copy") == [{"v": "far"}]
    assert f"belongs to the lake {placed.lake}" in sql(placed, "DROP TABLE far.s.t", lake="copy", status=1)


def test_a_moved_lake_gets_its_place_back_as_the_refusal_says(placed):
    moved = shutil.move(placed.lake, placed.folder / "moved")
    claim = placed.folder / "place/_medallion/lake.txt"
    assert f"write the line {moved} to {claim}" in sql(placed, "DROP TABLE far.s.t", lake="moved", status=1)
    claim.write_text(f"{moved}\n")
    sql(placed, "DROP TABLE far.s.t", lake="moved")
    assert not (placed.folder / "place/s/t").exists()


def test_a_place_cannot_be_written_as_a_lake_of_its_own(placed):
    assert "holds a catalog of the lake" in sql(placed, "DROP TABLE s.t", lake="place", status=1)


def test_a_lake_without_a_record_is_read_in_its_old_layout_and_never_written(yard):
    old = Lake(Location(str(yard.folder / "old")))
    old.create("s.t", pa.table({"n": [1]}))
    lake = Lake(Location(str(yard.lake)), LakeView(catalog_places={"prod": old.root}))
    assert lake.folders("prod.s.t").restricted == old.root / "s/t"
    assert lake.is_read_only("prod.s.t")


def test_a_pipeline_cannot_write_to_another_lake(yard):
    yard.land("raw/a.csv", "v\na")
    pipeline = yard.write("prod.py", PROD.format(bronze="prod"))
    run(yard, "run", pipeline)
    yard.land("raw/b.csv", "v\nb")
    before = contents(yard.folder / "prod")
    options = "--lake", yard.lake, "--catalog", f"prod={yard.folder / 'prod'}"
    for command in (["run"], ["maintain"], ["erase", "raw", "--where", "v = 'a'", "--reason", "asked"]):
        assert "read-only" in run(yard, command[0], pipeline, *command[1:], *options, status=1)
    assert contents(yard.folder / "prod") == before


@pytest.mark.parametrize("bronze", ["prod", "landed"])
def test_dev_follows_prods_withdrawals_and_erasures_and_changes_nothing_there(yard, bronze):
    yard.land("raw/a.csv", "v\nkept\nerased")
    yard.land("raw/b.csv", "v\nwithdrawn")
    prod, dev = yard.write("prod.py", PROD.format(bronze=bronze)), yard.write("dev.py", DEV)
    run(yard, "run", prod)
    run(yard, "run", dev)
    assert yard.rows("silver.clean", "v") == ["erased", "kept", "withdrawn"]
    run(yard, "withdraw", prod, "raw", "b.csv", "--reason", "wrong")
    run(yard, "erase", prod, "raw", "--where", "v = 'erased'", "--reason", "asked")
    before = contents(yard.folder / "prod")
    for command in ("run", "maintain", "status"):
        run(yard, command, dev)
    assert yard.rows("silver.clean", "v") == ["kept"]
    assert contents(yard.folder / "prod") == before


def test_a_place_can_be_in_an_environment_variable(yard, monkeypatch):
    monkeypatch.setenv("PROD_LAKE", str(yard.folder / "prod"))
    defs = definitions(yard.sql_tables("CREATE VIEW v AS SELECT 1"), catalogs={"prod": dg.EnvVar("PROD_LAKE")})
    lake = OpenedPipeline(defs).projects[0].lake()
    assert lake.location("prod.s.t").address == str(yard.folder / "prod/s/t")


def test_reading_needs_no_write_permission_and_no_access_to_restricted_storage(yard):
    # Root ignores the modes of files, unless it gives up that power.
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if unprivileged and not shutil.which("setpriv"):
        pytest.skip("root cannot give up its privileges here")
    yard.land("raw/a.csv", "v\na")
    run(yard, "run", yard.write("prod.py", PROD.format(bronze="prod")))
    prod = yard.folder / "prod"
    subprocess.run(["chmod", "-R", "a-w", prod], check=True)
    (prod / "_restricted").chmod(0)
    command = [*unprivileged, sys.executable, "-c", "from medallion_assets.cli.main import main; main()"]
    try:
        subprocess.run([*command, "run", yard.write("dev.py", DEV)], check=True)
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", prod], check=True)
    assert yard.rows("silver.clean", "v") == ["a"]
