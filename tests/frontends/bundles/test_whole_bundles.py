"""All of a bundle's pipelines run as one graph, while each keeps its own settings, views, modules and tables."""

import pytest

import medallion_assets as ma
from medallion_assets.model.graph import Pipeline
from medallion_resources.delta.lake import Lake
from medallion_resources.storage.location import Location

BUNDLE = """
bundle: {name: shop}
resources:
  pipelines:
    refine:
      catalog: %s
      schema: sales
      libraries: [{glob: {include: refine/**}}]
      configuration: {label: refined}
    ingest:
      catalog: main
      schema: sales
      libraries: [{glob: {include: ingest/**}}]
      configuration: {label: ingested, landing: "${workspace.file_path}/landing"}
"""
INGEST = """
CREATE TEMPORARY VIEW source AS SELECT id, '${label}' AS label FROM STREAM read_files('${landing}', format => 'csv');
CREATE STREAMING TABLE raw AS SELECT * FROM STREAM source;
"""
REFINE = """
CREATE TEMPORARY VIEW source AS SELECT id, label || ', ${label}' AS label FROM STREAM main.sales.raw;
CREATE STREAMING TABLE clean AS SELECT * FROM STREAM source;
"""
OWNERS = {"sales.source_files": "shop/ingest", "sales.raw": "shop/ingest", "sales.clean": "shop/refine"}


def write_bundle(yard, ingest=INGEST, refine=REFINE, catalog="main"):
    yard.write("ingest/tables.sql", ingest)
    yard.write("refine/tables.sql", refine)
    yard.land("a.csv", "id\n1\n")
    return yard.write("databricks.yml", BUNDLE % catalog)


def run(yard, *options, pipeline="databricks.yml"):
    done = yard.cli("run", yard.folder / pipeline, *options)
    assert done.exit_code == 0, done.output


def owners(yard):
    record = Lake(Location(str(yard.lake))).record
    return {name: record.pipelines[table.owner].latest.name for name, table in record.tables.items()}


def test_one_command_runs_all_pipelines_in_the_order_of_their_data(yard):
    write_bundle(yard)
    run(yard, pipeline=".")
    assert yard.rows("sales.clean", "label") == ["ingested, refined"]
    assert owners(yard) == OWNERS


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"ingest": INGEST.replace("SELECT *", "SELECT DISTINCT *")},
        {
            "refine": REFINE.replace("clean", "raw") + "CREATE LIVE TABLE n AS SELECT count(*) n FROM raw",
            "catalog": "b",
        },
    ],
    ids=["a stream", "a stream from a recomputed table", "one name in two catalogs"],
)
def test_switching_between_one_pipeline_and_all_rewrites_nothing(yard, changes):
    write_bundle(yard, **changes)
    run(yard, "--pipeline", "ingest")
    run(yard, "--pipeline", "refine")
    versions, owned = yard.versions(), owners(yard)
    run(yard)
    run(yard, "--pipeline", "ingest")
    assert yard.versions() == versions
    assert owners(yard) == owned


def test_a_pipeline_finds_the_rescued_data_column_in_a_table_that_was_loaded_alone(yard):
    ingest = "CREATE STREAMING TABLE raw AS SELECT * FROM STREAM read_files('${landing}', format => 'csv')"
    bundle = write_bundle(yard, ingest, "CREATE LIVE TABLE whole AS SELECT id FROM raw WHERE _rescued_data IS NULL")
    yard.update(*ma.load_lakeflow(bundle, pipeline="ingest"))
    yard.update(*ma.load_lakeflow(bundle, pipeline="refine"))
    assert yard.rows("sales.whole", "id") == [1]


def test_each_pipeline_has_its_own_modules(yard):
    bundle = write_bundle(yard, "", "")
    for key in ("ingest", "refine"):
        yard.write(f"{key}/names.py", f"TABLE = 'of_{key}'")
        yard.write(f"{key}/tables.py", "import dlt, names\ndlt.table(name=names.TABLE)(lambda: spark.range(1))")
    assert [table.name for table in ma.load_lakeflow(bundle)] == ["sales.of_refine", "sales.of_ingest"]


def test_a_folder_that_one_pipeline_adds_to_the_import_path_is_not_on_the_others(yard):
    write_bundle(yard, "", "")
    for key in ("ingest", "refine"):
        module = yard.write(f"lib_{key}/labels.py", f"LABEL = '{key}'")
        code = f"""
        import dlt, sys
        sys.path.append("{module.parent}")
        import labels
        dlt.table(name="of_{key}")(lambda: spark.range(1).selectExpr(f"'{{labels.LABEL}}' AS label"))
        """
        yard.write(f"{key}/tables.py", code)
    run(yard)
    assert yard.rows("sales.of_ingest", "label") == ["ingest"]
    assert yard.rows("sales.of_refine", "label") == ["refine"]


@pytest.mark.parametrize("folder", ["/Workspace/${workspace.root_path}/files/lib", "/Workspace/Shared/lib"])
def test_a_workspace_folder_on_the_import_path_is_mapped(yard, folder):
    write_bundle(yard, "", "")
    bundle = yard.write("databricks.yml", (BUNDLE % "main").replace("refined", f'"{folder}"'))
    yard.write("lib/names.py", "TABLE = 'found'")
    code = """
    import dlt, sys
    sys.path.append(spark.conf.get("label"))
    import names
    dlt.table(name=names.TABLE)(lambda: spark.range(1))
    """
    yard.write("refine/tables.py", code)
    tables = ma.load_lakeflow(bundle, pipeline="refine", paths={"/Workspace/Shared": yard.folder})
    assert [table.name for table in tables] == ["sales.found"]


def test_two_views_of_one_name_load_their_files_into_two_tables(yard):
    bundle = write_bundle(yard, refine=INGEST.replace("raw", "other").replace("${landing}", "more"))
    together = Pipeline(ma.load_lakeflow(bundle))
    assert together.tables_of(*together.bundles, "refine") == ["sales.source_files", "sales.other"]
    assert together.tables_of(*together.bundles, "ingest") == ["sales.source_ingest_files", "sales.raw"]
    assert list(Pipeline(ma.load_lakeflow(bundle, pipeline="ingest")).nodes) == [
        "sales.source_ingest_files",
        "sales.raw",
    ]


def test_a_users_own_table_reads_the_bundle_and_is_not_owned_by_it(yard):
    write_bundle(yard)
    own = """
    import medallion_assets as ma
    total = ma.gold(inputs=["sales.clean"], name="total")(lambda clean: clean.groupBy().count())
    defs = ma.definitions([*ma.load_lakeflow("databricks.yml"), total])
    """
    run(yard, pipeline=yard.write("own.py", own))
    assert yard.rows("gold.total", "count") == [1]
    assert owners(yard) == OWNERS | {"gold.total": None}


def test_a_table_that_moves_within_the_bundle_changes_hands(yard):
    moved = "CREATE LIVE TABLE moved AS SELECT 1 AS id"
    write_bundle(
        yard, "CREATE LIVE TABLE stays AS SELECT 1 AS id;" + moved, "CREATE LIVE TABLE other AS SELECT 1 AS id"
    )
    run(yard)
    write_bundle(yard, "CREATE LIVE TABLE stays AS SELECT 1 AS id", moved)
    assert "belongs to the pipeline 'shop/ingest'" in yard.cli("run", yard.folder, "--pipeline", "refine").output
    run(yard)
    assert owners(yard)["sales.moved"] == "shop/refine"


def test_two_pipelines_that_define_one_table_are_both_named(yard):
    bundle = write_bundle(yard, refine="CREATE LIVE TABLE raw AS SELECT 1 AS id")
    with pytest.raises(ma.DefinitionError, match=r"pipeline ingest .*\n  sales.raw .* by the pipeline refine"):
        ma.load_lakeflow(bundle)


def test_a_pipeline_that_cannot_be_loaded_is_named_and_leaves_the_others_to_be_chosen(yard):
    bundle = write_bundle(yard, refine="CREATE SINK nowhere")
    with pytest.raises(ma.DefinitionError, match=r"pipeline refine cannot be loaded:\n.*\n.*--pipeline: ingest\."):
        ma.load_lakeflow(bundle)
    assert ma.load_lakeflow(bundle, pipeline="ingest")[-1].name == "sales.raw"
