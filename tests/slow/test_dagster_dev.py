"""`dagster dev`, unattended and in a browser."""

import contextlib
import http.server
import json
import shutil
import sys
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness import ROOT, deep_only
from processes import free_port, listening, started, until


@pytest.fixture
def hook():
    received = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/s3cr3t", received
        server.shutdown()


@contextlib.contextmanager
def dagster_dev(yard, settings):
    """Serves the toad example with these settings, in which {address} is the server's own. Gives that address."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    example = (ROOT / "examples/toads/pipeline.py").read_text(encoding="utf-8")
    settings = f"schedule=None, sensor_seconds=5, settle_seconds=2, {settings.format(address=address)}"
    yard.write("pipeline.py", example.removesuffix(")\n") + f", {settings})")
    yard.write("home/dagster.yaml", (ROOT / "examples/dagster.yaml").read_text())
    dagster = Path(sys.executable).with_name("dagster")
    command = [dagster, "dev", "-f", "pipeline.py", "--host", "127.0.0.1", "--port", port]
    with (
        (yard.folder / "log").open("w") as out,
        started(command, {"DAGSTER_HOME": str(yard.folder / "home")}, cwd=yard.folder, stdout=out, stderr=out),
    ):
        until(lambda: listening(port))
        yield address


def test_a_dropped_file_reaches_gold_and_an_alert_and_the_ui_shows_why(yard, hook, page):
    url, received = hook
    with dagster_dev(yard, f"engine='spark', alerts=ma.Alerts({url!r}, dagster_url='{{address}}')") as address:
        shutil.copytree(ROOT / "examples/toads/landing", yard.folder / "landing", copy_function=shutil.copy)
        (message,) = until(lambda: received, 300)
        assert yard.rows("gold.toads_per_day", "toads") == [15, 27, 8]
        assert "silver.sightings: quarantined by 'toads_type' (1 of 7)" in message
        assert "ukjent" not in message

        page.goto(message.splitlines()[-1])
        expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=90_000)
        page.goto(f"{address}/asset-groups/")
        page.get_by_role("button", name="Materialize all").click()
        page.goto(address + page.get_by_role("link", name="View", exact=True).get_attribute("href"))
        expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=180_000)
        page.goto(f"{address}/assets/silver/sightings?view=checks&checkDetail=toads_type")
        expect(page.get_by_text("did not convert, such as 'ukjent'").first).to_be_visible(timeout=90_000)
        assert len(received) == 1
    assert "s3cr3t" not in (yard.folder / "log").read_text()


def fill_in(page, address, job, form):
    page.goto(f"{address}/locations/pipeline.py/jobs/medallion_{job}")
    page.get_by_role("tab", name="Launchpad").click()
    page.locator(".CodeMirror").first.evaluate("(editor, text) => editor.CodeMirror.setValue(text)", form)


def launch(page):
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/*")
    expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=180_000)


def check_page(page, address, name):
    page.goto(f"{address}/assets/silver/sightings?view=checks&checkDetail={name}")
    return page


@deep_only
def test_a_blocked_load_stays_red_until_a_form_withdraws_its_file(yard, page):
    check, blocked = "sighting_id_not_null", "It stopped this update."
    with dagster_dev(yard, "engine='sail'") as address:
        shutil.copytree(ROOT / "examples/toads/landing", yard.folder / "landing", copy_function=shutil.copy)
        until(lambda: yard.exists("gold.toads_per_day"), 300)
        yard.land("sightings/bad.csv", "sighting_id,site,toads,seen_at\n,Sognsvann,3,2026-05-01T21:00:00\n")
        until(lambda: (yard.lake / "_restricted/silver/sightings/_medallion/failure.json.gz").exists(), 300)
        expect(check_page(page, address, check).get_by_text(blocked).first).to_be_visible(timeout=90_000)
        page.get_by_text("Execute", exact=True).click()
        expect(page.get_by_text("the table is still blocked").first).to_be_visible(timeout=180_000)

        fill_in(page, address, "replay", "table: silver.sightings\ndry_run: true")
        launch(page)
        expect(check_page(page, address, check).get_by_text("still blocked").first).to_be_visible(timeout=90_000)

        fill_in(page, address, "withdraw", "table: bronze.sightings\nfile: bda.csv")
        page.get_by_role("button", name="Launch Run").click()
        expect(page.get_by_text("has loaded no file 'bda.csv'").first).to_be_visible(timeout=90_000)
        fill_in(page, address, "withdraw", "table: bronze.sightings\nfile: bad.csv")
        launch(page)
        expect(check_page(page, address, check).get_by_text("Passed").first).to_be_visible(timeout=90_000)
        assert yard.rows("gold.toads_per_day", "toads") == [15, 27, 8]
        assert yard.cli("status", yard.folder / "pipeline.py").exit_code == 0
