"""`medallion dev` on the toad bundle, in a browser."""

import re
import shutil
import signal

import psutil
from playwright.sync_api import expect

from harness import MEDALLION, ROOT
from processes import addresses, free_port, is_alive, started, until


def test_a_bundles_job_runs_from_its_page_an_edit_is_loaded_and_ctrl_c_ends_all(yard, page, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    shutil.copytree(ROOT / "examples/toads_bundle", yard.folder / "bundle", ignore=shutil.ignore_patterns("lake", ".*"))
    port, log = free_port(), yard.folder / "log"
    options = ["--port", port, "--lake", "lake", "--path", f"/Volumes/main/toads={ROOT / 'examples/toads'}"]
    command = [MEDALLION, "dev", "bundle/databricks.yml", "--engine", "sail", "--ui-port", free_port(), *options]
    with log.open("w") as out, started(command, cwd=yard.folder, stdout=out, stderr=out) as dev:
        until(lambda: "Dagster is at" in log.read_text())
        page.goto(f"http://127.0.0.1:{port}/locations/toads_dev/jobs/medallion_job_nightly")
        expect(page.get_by_text("05:30 AM").first).to_be_visible(timeout=90_000)
        page.get_by_role("tab", name="Launchpad").click()
        page.get_by_role("button", name="Launch Run").click()
        expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=180_000)
        assert yard.rows("toads_dev.gold_toads_per_day", "toads") == [15, 27, 8]
        assert "DEBUG" not in log.read_text()

        page.goto(until(lambda: re.search(r"Open (http\S+)\n", log.read_text()))[1])
        table_page = f"{page.url.partition('/session-')[0]}/tables/toads_dev.gold_toads_per_day"
        page.goto(f"http://127.0.0.1:{port}/assets/toads_dev/gold_toads_per_day")
        page.goto(page.get_by_role("link", name=table_page).first.get_attribute("href"))
        expect(page.get_by_role("heading", name="toads_dev.gold_toads_per_day")).to_be_visible()

        yard.write("bundle/src/transformations/sites.sql", "CREATE MATERIALIZED VIEW")
        until(lambda: "sites.sql has changed. It cannot be loaded" in log.read_text())
        assert "It cannot be loaded: The pipeline transformation" in log.read_text()
        yard.write("bundle/src/transformations/sites.sql", "CREATE MATERIALIZED VIEW sites AS SELECT 1 AS n")
        until(lambda: "Dagster has loaded it" in log.read_text())
        page.goto(f"http://127.0.0.1:{port}/assets")
        expect(page.get_by_text("sites").first).to_be_visible(timeout=90_000)

        children = psutil.Process(dev.pid).children(recursive=True)
        assert addresses(dev.pid) == {"127.0.0.1"}
        dev.send_signal(signal.SIGINT)
        assert dev.wait(60) == 0
        _, alive = psutil.wait_procs(children, timeout=5)
        assert not any(map(is_alive, alive))
    assert (yard.folder / "bundle/.dagster/toads_dev/history").is_dir()
