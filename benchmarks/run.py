"""`make bench`: each comparison runs its sides in turns, and reports the medians. See docs/reference/performance.md."""

import argparse
import compileall
import subprocess
import sys

import of_age
import of_change
import of_json
import of_kafka
import of_latency
import of_loading
import of_pages
import of_profiles
import of_reading
import of_scale
import of_sensors
import of_shapes
import of_side_by_side
from chart import draw
from measuring import HERE, WORK, Bench

GROUPS = {
    group.__name__: group
    for module in (
        of_loading,
        of_latency,
        of_kafka,
        of_sensors,
        of_json,
        of_change,
        of_shapes,
        of_side_by_side,
        of_profiles,
        of_pages,
        of_reading,
        of_scale,
        of_age,
    )
    for group in module.GROUPS
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=5000, help="how many updates the group `age` makes")
    parser.add_argument("--skip-updates", action="store_true", help="age its lake artificially, but for the last 220")
    options = parser.parse_args()
    # As on any machine after its first run, and as the libraries on the other side have been installed.
    for source in ("medallion_assets", "quality", "resources"):
        compileall.compile_dir(HERE.parent / source, quiet=1)
    subprocess.run([sys.executable, "-m", "medallion_resources.make_class_archive"], capture_output=True, check=True)
    bench = Bench(options.rows, options.rounds, options.updates, options.skip_updates)
    print("| Measure | Ours | Against | Result | Target | |\n|---|--:|--:|---|---|---|")
    for name in options.groups or GROUPS:
        GROUPS[name](bench)
    if "by_hand" in bench.medians:
        (WORK / "silver.svg").write_text(draw(bench.medians, options.rows))
