"""Moving or renaming our own code does not change the digest of a user's function that refers to it.

Do not update a digest here: lakes have stored it. Give the object its old name in frontends/python/stored_names.py.
"""

import runpy
from pathlib import Path

import pytest

import medallion_assets as ma
from medallion_assets.frontends.python.stored_names import stored_name
from medallion_assets.model.graph import Pipeline

PROJECTS = Path(__file__).parent / "our_objects"


def transform_digests(tables):
    nodes = Pipeline(tables).nodes
    return {name: node.definition["transform"] for name, node in nodes.items() if node.table.flows}


def test_the_digests_of_transforms_that_reach_our_api_stay_as_they_are():
    tables = runpy.run_path(str(PROJECTS / "pipeline.py"))["tables"]
    assert transform_digests(tables) == {
        "gold.attribute": "e267beb8b54787c9",
        "gold.imported": "4e20d33ea7b77593",
        "gold.public_names": "5d1589b008fb180e",
        "gold.bronze_table": "bf4f3eb55fab4f48",
        "gold.silver_table": "ea2559adf81faee6",
        "gold.streaming_table": "b934c3f8775ff56c",
        "gold.view": "98d9e97c15b632ce",
        "gold.flow": "6a1eb3e41c8c817c",
        "gold.rule": "fbcbbacf4d34502b",
        "gold.function_with_rule": "af25cb8e377b3869",
        "gold.model": "888126ad164bc6d3",
        "gold.options": "ed323958fd1a7a86",
        "gold.source": "bf87e727132d0172",
        "gold.udf": "c501f358b94f454d",
    }


def test_the_digests_of_lakeflow_functions_that_reach_what_we_supply_stay_as_they_are(tmp_path):
    tables = ma.load_lakeflow(PROJECTS / "lakeflow", paths={"/Volumes/raw": tmp_path}, lake=tmp_path / "lake")
    assert transform_digests(tables) == {
        "default.raw": "047e3bda9d442dc1",
        "default.unioned": "10c6f054ec7a47ce",
        "default.calls_registered_udf": "3dcea97a811fba21",
        "default.reads_temporary_view": "b9cd1e855f0e934a",
        "default.asks_for_columns": "620900392b139d89",
        "default.modules": "594ea803d218ccf7",
        "default.api_functions": "8e0ca95539697d02",
        "default.expect": "7bc5df6d04338c2b",
        "default.rule": "d61a7755d6310e70",
        "default.function_with_rule": "f0c4124c739970fb",
        "default.other_table": "3520d5c574fceb9a",
        "default.other_view": "fb8b053272463493",
        "default.session": "85a391e3882ac682",
        "default.session_getter": "11368fdf7529494c",
        "default.session_parts": "330b8364660f75f2",
        "default.reader": "a1c2c41c7b7a5062",
        "default.frame": "8862dcedc0d55370",
        "default.frame_parts": "61b61e72c5307e7d",
        "default.frame_methods": "eed1e54bdc95227a",
        "default.frame_class": "2ce7d74b212c2286",
        "default.frame_type": "e2c8953eac2f9b85",
        "default.made_frames": "dd9f7e3d0876eb0d",
        "default.utilities": "1227738bc1b028a8",
        "default.display": "7bd6642f5e03e3e8",
        "default.file_name": "7bd6642f5e03e3e8",
        "default.udfs": "39390553ffc3db92",
    }


@pytest.mark.parametrize("name", ma.__all__)
def test_the_stored_name_of_a_public_object_does_not_depend_on_its_module(name):
    public = getattr(ma, name)
    moved = stored_name("medallion_assets.elsewhere", public.__qualname__)
    assert moved == stored_name(public.__module__, public.__qualname__)


def test_an_object_of_another_library_keeps_its_name():
    assert stored_name("pyspark.sql.functions", "column") == ("pyspark.sql.functions", "column")
