"""`medallion ui` as a process, driven in Chromium, while `medallion run --continuous` writes to the same lake."""

import contextlib
import itertools
import re
import signal
import subprocess
import threading
from collections import Counter

import openpyxl
import psutil
import pytest
from playwright.sync_api import expect

from harness import DEEP, MEDALLION
from processes import free_port, is_alive, started, until
from serving import Client

TIMEOUT = 90_000
LONG_NAME = "sightings_" + "fromeverypondandlake" * 5
LONG_COLUMN = "remarks_" + "oftheobserver" * 6
TABLE = f"silver.{LONG_NAME}"
PIPELINE = f"""
    import medallion_assets as ma

    raw = ma.bronze("raw", ma.Files("landing", "csv"))

    @ma.silver(inputs=[raw], name="{LONG_NAME}", schema="id STRING, toads INT, {LONG_COLUMN} STRING")
    def sightings(rows):
        return rows

    @ma.gold(inputs=[sightings])
    def total(rows):
        return rows.groupBy().count()

    defs = ma.definitions([total], settle_seconds=0.2)
"""
# What the first file says for the toads of each id. All but the first are held.
FIRST_FILE = {
    "good": "1",
    "typo": "1O",
    "word-1": "seven",
    "word-2": "seven",
    "trial": "trial",
    "contested": "few",
    "in-sheet": "dozen",
}


def deliver(yard, name, toads_by_id):
    lines = [f"id,toads,{LONG_COLUMN}", *(f"{key},{toads},<b>{'x' * 150}</b>" for key, toads in toads_by_id.items())]
    (yard.folder / "landing").mkdir(exist_ok=True)
    yard.write(name, "\n".join([*lines, ""])).rename(yard.folder / "landing" / name)


@contextlib.contextmanager
def deliveries(yard, pause):
    """Land a file with a good row and a bad one every `pause` seconds. Yields the ids that have been landed."""
    ids, stop = [], threading.Event()

    def land():
        for number in itertools.count():
            deliver(yard, f"later-{number}.csv", {f"good-{number}": "1", f"bad-{number}": "late"})
            ids.extend([f"good-{number}", f"bad-{number}"])
            if stop.wait(pause):
                return

    thread = threading.Thread(target=land)
    thread.start()
    try:
        yield ids
    finally:
        stop.set()
        thread.join()


class Server:
    """The running `medallion ui`, with what it has printed."""

    def __init__(self, process, log):
        self.process, self._log = process, log
        self.link = until(lambda: re.search(r"Open (http\S+)\n", self.output))[1]
        self.address = self.link.partition("/?")[0]

    @property
    def output(self):
        return self._log.read_text()

    def has_engine(self):
        libraries = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            # Spark starts short-lived helpers, which can end between the listing and this look.
            with contextlib.suppress(psutil.NoSuchProcess):
                libraries += [library.path for library in child.memory_maps()]
        return any("pysail" in path or "libjvm" in path for path in libraries)

    def interrupt(self):
        """Press Ctrl-C. Returns the exit status, and the processes that are left."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(signal.SIGINT)
        status = self.process.wait(60)
        _, alive = psutil.wait_procs(children, timeout=5)
        return status, list(filter(is_alive, alive))


@contextlib.contextmanager
def medallion_ui(yard, engine="sail"):
    command = [MEDALLION, "ui", yard.folder / "pipeline.py", "--port", free_port(), "--engine", engine]
    log = yard.folder / "ui.log"
    with log.open("w") as output, started(command, stdout=output, stderr=subprocess.STDOUT) as process:
        yield Server(process, log)


class Steward:
    """A person at a browser. `faults` are console errors, requests to other hosts, and pages too wide for a phone."""

    def __init__(self, page, server):
        self.page, self.faults = page, []
        page.set_default_timeout(TIMEOUT)
        page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(f"{server.address}/") or self.faults.append(sent.url))
        page.goto(server.link)
        self.overview = page.url

    def try_on_phone(self):
        self.page.wait_for_load_state()
        self.page.set_viewport_size({"width": 375, "height": 700})
        if (width := self.page.evaluate("document.documentElement.scrollWidth")) > 375:
            self.faults.append(f"{self.page.title()} is {width} pixels wide")
        self.page.set_viewport_size({"width": 1500, "height": 900})

    def open_quarantine(self, search):
        self.page.goto(f"{self.overview}tables/{TABLE}/quarantine?search={search}")

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible(timeout=TIMEOUT)
        self.try_on_phone()

    def give_reason(self, reason):
        self.page.get_by_label("Reason").fill(reason)
        self.try_on_phone()

    def confirm(self, reason, result):
        self.give_reason(reason)
        self.press("Confirm")
        self.sees(result)


def browse(steward, server):
    page = steward.page
    assert page.url.startswith(f"{server.address}/session-")
    steward.sees("gold.total")
    page.get_by_role("link", name=TABLE, exact=True).first.click()
    for tab in ("History", "Table", "Quarantine"):
        page.get_by_role("navigation", name="Pages", exact=True).get_by_role("link", name=tab).click()
        steward.try_on_phone()
    steward.sees("<b>xxx")


def follow_link_in_mail(steward, server):
    steward.page.goto("about:blank")
    steward.page.set_content(f'<a href="{server.address}/tables/{TABLE}/quarantine">Held rows</a>')
    steward.page.get_by_role("link").click()
    steward.sees("Why they are held")
    assert steward.page.url == f"{steward.overview}tables/{TABLE}/quarantine"
    # The link lacks the session's prefix, so the first answer was a refusal.
    steward.faults[:] = [fault for fault in steward.faults if "403" not in fault]


def edit_by_keyboard(steward):
    steward.open_quarantine("typo")
    keyboard = steward.page.keyboard
    for _ in range(60):
        keyboard.press("Tab")
        if steward.page.evaluate("document.activeElement.matches('td')"):
            break
    for key in ("ArrowRight", "Enter", "1", "0", "Enter"):
        keyboard.press(key)
    steward.sees("1 row will be released")
    steward.page.get_by_label("Reason").press_sequentially("A letter for a zero\n")
    steward.sees("1 row was released")


def replace_value_with_double_click(steward):
    steward.open_quarantine("seven")
    steward.press("Replace with… in the 2 rows with seven")
    steward.page.get_by_label("New value").fill("7")
    steward.try_on_phone()
    steward.press("Preview")
    steward.give_reason("Written as a word")
    steward.page.get_by_role("button", name="Confirm").dblclick()
    steward.sees("2 rows were released")


def dismiss_and_undo(steward):
    steward.open_quarantine("trial")
    steward.press("Dismiss the 1 row with trial")
    steward.confirm("Only a test", "1 row was dismissed")
    steward.press("Undo")
    steward.confirm("It was real", "The decision was undone")


def decide_about_one_row(first, second):
    for steward in (first, second):
        steward.open_quarantine("few")
        steward.press("Dismiss the 1 row with few")
        steward.give_reason("")
    first.confirm("Too vague", "1 row was dismissed")
    second.confirm("I was second", "Nothing was changed")
    second.sees("Too vague")


def fix_in_sheet(steward, folder):
    steward.open_quarantine("dozen")
    with steward.page.expect_download() as download:
        steward.page.get_by_role("link", name="Download for Excel").click()
    download.value.save_as(sheet := folder / "held.xlsx")
    workbook = openpyxl.load_workbook(sheet)
    (cell,) = [cell for cell in workbook["held"][2] if cell.value == "dozen"]
    cell.value = 12
    workbook.save(sheet)
    steward.page.get_by_role("link", name="Upload a sheet").click()
    steward.page.get_by_label("Sheet").set_input_files(sheet)
    steward.try_on_phone()
    steward.press("Preview")
    steward.confirm("Asked the observer", "1 row was released")


def stored_ids(yard):
    """How often each id is in the table, or in quarantine and not released."""
    quarantined = yard.rows(f"{TABLE}_quarantine", "id _released_at")
    return Counter([*yard.rows(TABLE, "id"), *(key for key, released_at in quarantined if not released_at)])


@pytest.mark.deep
@pytest.mark.parametrize("engine", ["sail", "spark"] if DEEP else ["sail"])
def test_stewards_work_through_a_quarantine_while_a_continuous_run_writes(yard, page, engine):
    deliver(yard, f"{LONG_NAME}.csv", FIRST_FILE)
    run = [MEDALLION, "run", yard.write("pipeline.py", PIPELINE), "--continuous", "--engine", engine]
    with started(run, stdout=subprocess.DEVNULL), medallion_ui(yard, engine) as server:
        until(lambda: yard.exists("gold.total"))
        kari, ola = Steward(page, server), Steward(page.context.browser.new_page(), server)
        with deliveries(yard, pause=2 if engine == "sail" else 5) as later_ids:
            browse(kari, server)
            follow_link_in_mail(kari, server)
            assert not server.has_engine()
            edit_by_keyboard(kari)
            assert server.has_engine()
            replace_value_with_double_click(kari)
            dismiss_and_undo(kari)
            decide_about_one_row(kari, ola)
            fix_in_sheet(kari, yard.folder)
        page.goto(f"{kari.overview}history")
        kari.sees("A letter for a zero")
        expect(page.get_by_text("Written as a word")).to_have_count(1)
        expect(page.get_by_text("I was second")).to_have_count(0)

        published = {"good": 1, "typo": 10, "word-1": 7, "word-2": 7, "in-sheet": 12}
        published |= {key: 1 for key in later_ids if key.startswith("good")}
        until(lambda: yard.rows("gold.total", "count") == [len(published)])
        assert dict(yard.rows(TABLE, "id toads")) == published
        assert stored_ids(yard) == Counter([*FIRST_FILE, *later_ids])
        assert kari.faults + ola.faults == []
        assert server.interrupt() == (0, [])
        assert "Traceback" not in server.output


def test_after_an_edit_nothing_is_done_until_the_new_code_is_loaded(yard):
    yard.write("pipeline.py", PIPELINE)
    with medallion_ui(yard) as server, Client(server.address) as client:
        overview = client.get(server.link).url
        yard.write("pipeline.py", PIPELINE + "    mistake(")
        assert client.post(f"{overview}actions", data={"table": TABLE, "action": "replay"}).status_code in (409, 503)
        until(lambda: "SyntaxError" in server.output)
        assert "was never closed" in client.get(overview, headers={"Connection": "close"}).text

        yard.write("pipeline.py", PIPELINE.replace("total", "renamed"))
        until(lambda: "The pages are served again" in server.output)
        assert "renamed" in client.get(overview).text
