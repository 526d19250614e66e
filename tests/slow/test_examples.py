"""The examples as a user meets them: the flights on real data, and the README's from an installed package."""

import re
import shutil
import site
import subprocess
import sys

import pyarrow.compute as pc
import pytest

from harness import ROOT, Yard, deep_only
from processes import environment, medallion, tables_of


def flights_in(folder, engine, *runs):
    yard = Yard(shutil.copytree(ROOT / "examples/flights", folder, ignore=shutil.ignore_patterns("lake", "landing")))
    for months in runs:
        subprocess.run([sys.executable, folder / "land.py", *map(str, months)], check=True)
        summary = tables_of(medallion("run", folder / "pipeline.py", "--json", "--engine", engine))
    return yard, summary


@deep_only
def test_the_flights_in_one_run_and_in_two(tmp_path):
    once, summary = flights_in(tmp_path / "once", "spark", range(1, 13))
    flights, weather = summary["silver.flights"], summary["silver.weather"]
    assert flights["rows_read"] == 336_776
    assert flights["rows_written"] == 327_346
    assert flights["rows_quarantined"] == 9430
    assert flights["rules"]["known_destination"] == {"action": "warn", "failed": 7602, "null": 0}
    assert weather["rows_read"] == 26_115
    assert weather["rows_quarantined"] == 1
    assert weather["rules"]["one_reading_per_hour"]["failed"] == 3
    assert pc.sum(once.delta("silver.flights").to_pyarrow_dataset().to_table()["arr_delay"]).as_py() == 2_257_174
    assert ("United Air Lines Inc.", 57_782, 3.56) in once.rows("gold.delay_by_airline", "name flights mean_arr_delay")
    twice, _ = flights_in(tmp_path / "twice", "sail", range(7, 13), range(1, 7))
    for table, columns in [
        ("silver.flights", None),
        ("gold.delay_by_airline", None),
        ("silver.flights_quarantine", "flight time_hour"),
    ]:
        assert twice.rows(table, columns) == once.rows(table, columns)


def wheel(folder):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT], check=True, capture_output=True
    )
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    ("package", "engine"), [(wheel, "spark"), (lambda _: f"git+{ROOT.as_uri()}", "sail")], ids=["wheel", "git"]
)
def test_the_readmes_example_from_an_installed_package(yard, package, engine):
    """The new environment borrows the dependencies of this one, by a path that does not bring the checkout along."""
    subprocess.run([sys.executable, "-m", "venv", venv := yard.folder / "venv"], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", "--no-deps", package(yard.folder)], check=True)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    example = re.search(r"```python[^\n]*\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    assert example == (ROOT / "examples/toads/pipeline.py").read_text(encoding="utf-8")
    shutil.copytree(ROOT / "examples/toads/landing", yard.folder / "landing")
    yard.write("quality.py", "MINE = True")
    yard.write("resources/__init__.py", "MINE = True")
    own = "import quality, resources\nassert quality.MINE and resources.MINE and 'venv/' in ma.__file__\n"
    yard.write("pipeline.py", example + own)
    for command in (["run", "pipeline.py", "--engine", engine], ["report", "pipeline.py", "--out", "report.html"]):
        done = subprocess.run(
            [venv / "bin/medallion", *command], cwd=yard.folder, env=environment(), text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        assert all(re.fullmatch(r"\S+: updated \(.*\)", line) for line in done.stderr.splitlines()), done.stderr
    assert yard.rows("gold.toads_per_day", "toads") == [15, 27, 8]
