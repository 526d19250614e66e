"""A lake that reads another lake's catalog follows the renames and the retractions there."""

import json

import pytest

from medallion_resources.delta.lake import Lake, LakeView
from medallion_resources.delta.layout.places import Place
from medallion_resources.delta.layout.record import LakeRecord
from medallion_resources.delta.layout.renames import Rename
from medallion_resources.storage.location import Location
from owners.projects import files_of

PROD = """
    import medallion_assets as ma
    raw = ma.bronze({bronze!r}, ma.Files("landing/raw/*.csv"), renamed_from={bronze_was!r})
    clean = ma.silver(inputs=[raw], name={silver!r}, renamed_from={silver_was!r})(lambda rows: rows)
    other = ma.bronze({other!r}, ma.Files("landing/other/*.csv"))
    defs = ma.definitions([clean, other], lake="prod")
"""
DEV = """
    import medallion_assets as ma
    copy = ma.silver(inputs=[{input!r}], name="copy")(lambda rows: rows)
    defs = ma.definitions([copy], catalogs={{"prod": "prod"}})
"""


def run(yard, *arguments, status=0):
    done = yard.cli(*arguments)
    assert done.exit_code == status, done.output
    return done


def prod(yard, bronze="raw", bronze_was=(), silver="clean", silver_was=(), other="other"):
    text = PROD.format(bronze=bronze, bronze_was=bronze_was, silver=silver, silver_was=silver_was, other=other)
    return yard.write("prod.py", text)


def dev(yard, input="prod.silver.clean"):
    return yard.write("dev.py", DEV.format(input=input))


def run_both(yard, **names):
    yard.land("raw/a.csv", "v\nkept")
    yard.land("raw/b.csv", "v\nwithdrawn")
    yard.land("other/c.csv", "v\nother")
    run(yard, "run", prod(yard, **names))
    run(yard, "run", dev(yard))


def test_a_withdrawal_is_followed_after_its_table_has_given_its_name_to_another(yard):
    run_both(yard)
    run(yard, "withdraw", prod(yard), "raw", "b.csv", "--reason", "wrong")
    run(yard, "run", prod(yard, bronze="web", bronze_was="raw"), "--select", "web")
    run(yard, "run", prod(yard, bronze="web", other="raw"), "--select", "raw")
    run(yard, "run", dev(yard))
    assert yard.rows("silver.copy", "v") == ["kept"]


def test_a_reader_of_the_old_name_is_told_the_new_one_and_goes_on_under_that(yard):
    run_both(yard)
    run(yard, "run", prod(yard, silver="tidy", silver_was="clean"))
    refusal = run(yard, "run", dev(yard), status=1).output
    assert "has been renamed to prod.silver.tidy" in " ".join(refusal.split())
    run(yard, "run", dev(yard, "prod.silver.tidy"))
    assert yard.rows("silver.copy", "v") == ["kept", "withdrawn"]


@pytest.mark.parametrize(
    ("catalog", "place", "renamed"),
    [
        ("x", "prod", "a"),
        ("near", "prod", "b"),
        ("x", "prod/_catalogs/near", "b"),
        ("far", "prod", "c"),
        ("x", "far", "c"),
    ],
)
def test_each_kind_of_place_has_the_renames_of_its_own_catalog(yard, catalog, place, renamed):
    writer = Lake(Location(str(yard.folder / "prod")))
    renames = [Rename(name, f"{name}2", {name: f"{name}2"}, "done") for name in ("s.a", "near.s.b", "far.s.c")]
    far = Place(Location(str(yard.folder / "far")))
    far.claim(writer.root)
    places = {"far": far.location.address}
    writer.amend_record(lambda _: LakeRecord(catalog_places=places, written_catalogs=["near"], renames=renames))
    reader = Lake(Location(str(yard.lake)), LakeView(catalog_places={catalog: Location(str(yard.folder / place))}))
    assert [each.new for each in reader.names.renames] == [f"{catalog}.s.{renamed}2"]


def test_a_dry_run_follows_a_withdrawal_that_began_in_a_catalog_out_of_sight(yard):
    names = {"bronze": "landed.bronze.raw", "silver": "prod.silver.clean"}
    run_both(yard, **names)
    run(yard, "withdraw", prod(yard, **names), "raw", "b.csv", "--reason", "wrong")
    tried = json.loads(run(yard, "run", dev(yard), "--dry-run", "--json").stdout)
    assert tried["tables"]["silver.copy"].get("rows_removed") == 1
    assert yard.rows("silver.copy", "v") == ["kept", "withdrawn"]


def test_a_dry_run_of_a_table_in_another_lake_changes_nothing_there(yard):
    names = {"bronze": "prod.bronze.raw", "silver": "prod.silver.clean"}
    run_both(yard, **names)
    yard.land("raw/new.csv", "v\nnew")
    before = files_of(yard.folder / "prod")
    yard.cli("run", prod(yard, **names), "--dry-run", "--lake", yard.lake, "--catalog", f"prod={yard.folder / 'prod'}")
    assert files_of(yard.folder / "prod") == before
