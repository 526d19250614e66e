"""What is asked of a lake on every object store."""

from pathlib import Path

from accounts import ROWS, after, do
from faults import copy_of, crash_before_step, steps_to_interrupt
from harness import DEEP, MEDALLION
from processes import medallion, started, tables_of

PIPELINE = """
    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("{landing}/*.csv"))

    @ma.silver(inputs=[raw], schema="id INT, town STRING", partition_by="town")
    @ma.expect_or_drop("coin", "rand() < 0.5")
    def clean(raw):
        return raw

    defs = ma.definitions([clean], lake="{lake}", engine="{engine}", spark_config={spark_config})
"""
EVERY_ID = """
    SELECT count(*) AS n, count(DISTINCT id) AS ids FROM (
      SELECT id FROM silver.clean UNION ALL SELECT int(id) FROM silver.clean_quarantine WHERE _released_at IS NULL)
"""


def pipeline(yard, landing, lake, engine, spark_config=None):
    return yard.write(
        "pipeline.py", PIPELINE.format(landing=landing, lake=lake, engine=engine, spark_config=spark_config)
    )


def race_and_recover(path, landing, lake, engine):
    """Two runs at once for each delivery, a replay and maintenance. Returns the finished commands."""
    for number, ids in enumerate([range(50), range(50, 100)] if DEEP else [range(100)]):
        rows = "\n".join(f"{id_},Bodø {id_ % 2}" for id_ in ids)
        (landing / f"dag ø {number}.csv").write(f"id,town\n{rows}".encode())
        with started([MEDALLION, "run", path]) as one, started([MEDALLION, "run", path]) as other:
            assert one.wait(400) == 0
            assert other.wait(400) == 0
    commands = (["replay", path, "clean"], ["maintain", path], ["run", path, "--json"])
    outputs = [medallion(*command) for command in commands]
    assert {table["status"] for table in tables_of(outputs[-1]).values()} == {"unchanged"}
    counted = medallion("sql", EVERY_ID, "--lake", lake, "--engine", engine, "--json")
    assert counted.stdout.strip() == '[{"n": 100, "ids": 100}]'
    return outputs


def erase_a_row(path, lake):
    """After `race_and_recover`: first as a dry run, which copies the tables."""
    erase = ["erase", path, "raw", "--where", "id = '7'", "--reason", "a test", "--json"]
    for options in (["--dry-run"], []):
        assert tables_of(medallion(*erase, *options))["silver.clean"]["rows_removed"] == 1
    assert not any(info.is_file for info in (lake / "_restricted/_dry_runs").children(recursive=True).values())
    assert medallion("sql", EVERY_ID, "--lake", lake, "--json").stdout.strip() == '[{"n": 99, "ids": 99}]'


def assert_secret_is_kept(secret, outputs, lake):
    assert not any(secret in done.stdout + done.stderr or "Traceback" in done.stderr for done in outputs)
    stored = [lake / name for name, info in lake.children(recursive=True).items() if info.is_file]
    assert stored
    assert not any(secret.encode() in file.read() for file in stored)


def upload(folder, target):
    for file in filter(Path.is_file, folder.rglob("*")):
        (target / str(file.relative_to(folder))).write(file.read_bytes())
    return target


def uploaded_copy(yard, name, root):
    """A copy of the yard, with its lake under `root`."""
    copy = copy_of(yard, name)
    copy.lake = upload(copy.lake, root / name)
    return copy


def crash_before_each_step(tmp_path, root):
    start = after(tmp_path, [0, "only bronze.raw"])
    for number in steps_to_interrupt(uploaded_copy(start, "whole", root), lambda yard: do(yard, "only silver.clean")):
        yard = uploaded_copy(start, str(number), root)
        with crash_before_step(number):
            do(yard, "only silver.clean")
        do(yard, "only silver.clean")
        kept, held = yard.rows("silver.clean", "id"), yard.rows("silver.clean_quarantine", "id")
        assert sorted([*kept, *map(int, held)]) == list(range(ROWS))
