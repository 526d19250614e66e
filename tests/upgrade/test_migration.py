"""The first write to a lake of format 1 or 2 migrates all of it to format 3."""

import re
import shutil
from types import SimpleNamespace

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from faults import before_each_step, copy_of, crash_before_step
from harness import DEEP
from medallion_assets.catalog.migrating import migrate
from medallion_resources.delta.protocol.manifests import Manifest
from planted import files_with
from stored_lakes import PROJECTS, contents, lake_of, stored_files, tables_in, unpack

# Release 0.2.0 reads this sidecar file before it loads files, so its format stops a second load into the old folder.
KEEPS_OUT_EARLIER_RELEASES = "web/visits_files/_medallion/sightings.json.gz"


def migrated(yard):
    migrate(lake_of(yard))
    return yard


@pytest.fixture(scope="module", params=PROJECTS)
def any_lake(request, new_yard):
    """Each stored lake: as it was, what it showed then, and a copy that was migrated in these `steps`."""
    old = unpack(new_yard(), request.param)
    new = copy_of(old, f"{old.folder.name}-migrated")
    with before_each_step(lambda _: None) as steps:
        migrated(new)
    return SimpleNamespace(archive=request.param, old=old, before=contents(old), new=new, steps=steps)


def steps_to_try(lake):
    """All steps in a deep run. Otherwise one in each part of the migration for one lake, and one for each other."""
    count = len(lake.steps)
    if DEEP:
        return range(count)
    return [1, count // 6, count // 2, count - 20, count - 1] if lake.archive == "corrected_format_2" else [count // 2]


def test_every_table_keeps_its_version_its_rows_and_its_state(any_lake):
    assert any_lake.before
    assert contents(any_lake.new) == any_lake.before


def test_a_schema_has_only_its_published_tables_with_their_states(any_lake):
    published = [path for path in stored_files(any_lake.new) if not path.startswith("_restricted/")]
    allowed = (
        r"\w+/\w+(?<!_quarantine)(?<!_fixes)(?<!_files)/(_delta_log/.*|_medallion/\d+\.state\.json\.gz|[\w-]+\.parquet)"
    )
    assert [path for path in published if not re.fullmatch(allowed, path)] == [KEEPS_OUT_EARLIER_RELEASES]
    assert not list(any_lake.new.lake.glob("[a-z]*/*/_staging"))


def test_every_state_has_a_format_that_earlier_releases_refuse(any_lake):
    root = lake_of(any_lake.new).root
    assert {Manifest.read(root / path).format for path in stored_files(any_lake.new) if ".state." in path} == {3}
    assert Manifest.read(root / KEEPS_OUT_EARLIER_RELEASES).format == 3


def test_a_value_of_a_rejected_row_is_left_only_in_restricted_storage(any_lake):
    assert "web/visits/_medallion" in " ".join(files_with("bob", any_lake.old.lake))
    assert files_with("bob", any_lake.new.lake / "web") == []
    assert files_with("bob", any_lake.new.lake / "_restricted" / "web")


@pytest.mark.deep
def test_after_a_crash_the_lake_reads_as_before_and_the_next_write_finishes_the_migration(any_lake):
    for number in steps_to_try(any_lake):
        yard = copy_of(any_lake.old, f"{any_lake.archive}-crash-{number}")
        with crash_before_step(number):
            migrated(yard)
        assert contents(yard) == any_lake.before, number
        assert stored_files(migrated(yard)) == stored_files(any_lake.new), number
        assert contents(yard) == any_lake.before, number
        assert lake_of(yard).record == lake_of(any_lake.new).record, number


@pytest.mark.deep
def test_two_runs_may_migrate_together(any_lake):
    for number in steps_to_try(any_lake):
        yard = copy_of(any_lake.old, f"{any_lake.archive}-race-{number}")
        with before_each_step(lambda step, number=number, yard=yard: step == number and migrated(yard)):
            migrated(yard)
        assert stored_files(yard) == stored_files(any_lake.new), number
        assert contents(yard) == any_lake.before, number
        assert lake_of(yard).record == lake_of(any_lake.new).record, number


def test_a_reader_that_has_opened_the_lake_before_finds_the_tables_that_have_moved(yard):
    reader = lake_of(unpack(yard))
    rows = reader.open("silver.payments_quarantine").rows
    migrated(yard)
    assert reader.open("silver.payments_quarantine").rows == rows


def test_the_record_has_each_tables_lineage_and_no_owner(yard):
    record = lake_of(migrated(unpack(yard))).record
    members = record.tables["silver.members"]
    assert members.reads == ["bronze.members"]
    assert members.stores == [f"silver.members{part}" for part in ("", "._changes", "._snapshots", "_quarantine")]
    assert members.owner is None
    assert record.tables["gold.daily"].reads == ["silver.payments"]
    assert record.uncatalogued == dict.fromkeys(lake_of(yard).tables())


READING = [
    ["status"],
    ["check"],
    ["replay", "silver.payments", "--dry-run"],
    ["fix", "silver.payments", "--export", "held.csv"],
    ["erase", "bronze.members", "--where", "town = 'Alta'", "--reason", "a test", "--dry-run"],
]


@pytest.mark.parametrize("steps_taken", [0, 30], ids=["unmigrated", "interrupted"])
def test_commands_that_only_read_do_not_migrate(yard, steps_taken, monkeypatch):
    monkeypatch.chdir(unpack(yard).folder)
    with crash_before_step(steps_taken):
        migrated(yard)
    before = lake_of(yard).record
    for command, *arguments in READING:
        done = yard.cli(command, "pipeline.py", *arguments)
        assert done.exit_code == 0, done.output
    assert yard.sql("SELECT count(*) AS n FROM silver.payments_quarantine") == [{"n": 3}]
    assert lake_of(yard).layout_format == 2
    assert lake_of(yard).record == before


@pytest.mark.parametrize(
    "command", [["maintain", "pipeline.py"], ["sql", "DROP TABLE IF EXISTS a.b", "--lake", "lake"]]
)
def test_other_writers_migrate_first(yard, command, monkeypatch):
    monkeypatch.chdir(unpack(yard).folder)
    assert yard.cli(*command).exit_code == 0
    assert yard.path("silver.payments_quarantine") == yard.lake / "_restricted/silver/payments_quarantine"


def test_a_restricted_folder_that_was_made_ahead_does_not_pass_for_format_3(yard):
    (unpack(yard).lake / "_restricted").mkdir()
    assert migrated(yard).path("silver.payments_fixes") == yard.lake / "_restricted/silver/payments_fixes"


def test_what_only_has_the_name_of_something_restricted_stays(yard):
    lake = unpack(yard).lake
    for name in ("pets_quarantine", "road_fixes", "tax_files"):
        write_deltalake(lake / "vet" / name, pa.table({"_broken_rules": ["a"], "_detail": ["b"]}))
    shutil.copytree(lake / "bronze/members", lake / "vet/member_files")
    yard.write("lake/vet/exports/_staging/notes.txt", "another tool's")
    before = [path for path in stored_files(yard) if path.startswith("vet/")]
    assert [path for path in stored_files(migrated(yard)) if path.startswith("vet/")] == before


def test_the_companions_of_a_dropped_table_move_and_are_recorded(yard):
    lake = unpack(yard).lake
    shutil.rmtree(lake / "silver/payments")
    (lake / "silver/payments_quarantine").rename(lake / "silver/payments_quarantine_auto")
    stores = lake_of(migrated(yard)).record.tables["silver.payments"].stores
    assert stores == ["silver.payments", "silver.payments_fixes", "silver.payments_quarantine_auto"]
    assert not list(lake.glob("silver/payments*"))


def test_a_files_table_that_the_lake_cannot_tell_moves_when_its_pipeline_runs(yard):
    lake = unpack(yard).lake
    for name in ("visits", "visits_quarantine", "visitors", "visitors_quarantine"):  # Its reader has never succeeded.
        shutil.rmtree(lake / "web" / name)
    assert migrated(yard).path("web.visits_files") == lake / "web/visits_files"
    outcomes = yard.update(*tables_in(yard))
    assert outcomes["web.visits_files"].status == "unchanged"
    assert [path for path in stored_files(yard) if path.startswith("web/visits_files")] == [KEEPS_OUT_EARLIER_RELEASES]
    assert yard.rows("web.visits", "visitor") == ["ann"]


def test_a_commit_that_was_pending_is_made_after_the_migration(yard):
    """As release 0.2.0 leaves a lake when it is killed before it has created the table's quarantine."""
    lake = lake_of(unpack(yard))
    quarantine, update = lake.open("web.visits_quarantine"), lake.open("web.visits").update
    actions = [
        {
            "path": f.path,
            "size": f.size,
            "partition_values": {},
            "modification_time": 0,
            "data_change": True,
            "stats": "{}",
        }
        for f in quarantine.files
    ]
    pending = {quarantine.name: {"schema": quarantine.schema.jsonValue(), "add": actions}}
    Manifest(1, pending).write(lake.root / f"web/visits/_medallion/{update}.owed.json.gz")
    (quarantine.location / "_delta_log").delete()
    yard.update(*tables_in(yard))
    assert yard.rows("web.visits_quarantine", "visitor") == ["bob"]
    assert files_with("bob", yard.lake / "web") == []


@pytest.mark.parametrize(
    ("damaged", "table"),
    [
        ("web/visits/_medallion/*.state.json.gz", "web.visits"),
        ("web/visitors/_delta_log/*0.json", "web.visitors"),
        ("web/visits_quarantine/_delta_log/*0.json", "web.visits"),
    ],
)
def test_a_damaged_table_stops_no_other_and_its_remedy_works(yard, damaged, table):
    for file in unpack(yard).lake.glob(damaged):
        file.write_bytes(file.read_bytes()[:40])
    outcomes = yard.update(*tables_in(yard), may_fail=True)
    assert outcomes["silver.payments"].status == "unchanged"
    assert "is damaged" in outcomes[table].message
    yard.sql(re.search(r"DROP TABLE \S+ PURGE", outcomes[table].message)[0])
    yard.update(*tables_in(yard), full_refresh=[table, "web.visitors"])
    assert yard.rows("web.visitors", "visitor") == ["ann"]
    assert yard.rows("web.visits_quarantine", "visitor") == ["bob"]


def test_a_row_that_format_2_erased_stays_out_of_another_table(yard):
    shutil.copytree(unpack(yard).folder / "landing/payments", yard.folder / "landing/again")
    yard.update(*tables_in(yard), yard.bronze("again"))
    assert "7" in yard.rows("bronze.again", "id")
    assert files_with("erased-payer", yard.lake) == []


def test_a_folder_with_only_another_tools_tables_has_nothing_to_move(yard):
    write_deltalake(yard.lake / "sales/shops", pa.table({"id": [1]}))
    before = stored_files(yard)
    assert stored_files(migrated(yard)) == before
    assert lake_of(yard).layout_format == 3
    assert lake_of(yard).record.uncatalogued == {"sales.shops": None}


def test_a_migration_that_cannot_write_says_so_and_loses_nothing(yard):
    before = contents(unpack(yard))
    (yard.lake / "_restricted").mkdir()
    obstacle = yard.write("lake/_restricted/silver", "a file in the place of a folder")
    done = yard.cli("maintain", yard.folder / "pipeline.py")
    assert done.exit_code == 1
    assert "could not be migrated to format 3" in done.stderr
    obstacle.unlink()
    assert contents(migrated(yard)) == before
