import datetime as dt
import json
import shutil

import pytest

from harness import ROOT

HEAD = "import medallion_assets as ma\nraw = ma.bronze('raw', ma.Files('landing/raw'))\n"


def pipeline(yard, *decorators, body="return raw", schema=None):
    lines = [f"@ma.silver(inputs=[raw], schema={schema!r})", *decorators, "def clean(raw):", f"    {body}"]
    return yard.write("pipeline.py", HEAD + "\n".join(lines) + "\ndefs = ma.definitions([clean])\n")


@pytest.mark.parametrize(("example", "target"), [("toads", "pipeline.py"), ("toads_sql", "")])
def test_the_toad_examples(yard, example, target):
    shutil.copytree(ROOT / "examples" / example, yard.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("lake"))
    assert yard.cli("check", yard.folder / target).exit_code == 0
    assert not yard.lake.exists()
    done = yard.cli("run", yard.folder / target, "--json")
    silver = json.loads(done.stdout)["tables"]["silver.sightings"]
    assert (done.exit_code, silver["rows_read"], silver["rows_written"], silver["rows_quarantined"]) == (0, 7, 4, 3)
    drops = {
        name: rule["failed"] for name, rule in silver["rules"].items() if rule["failed"] and rule["action"] == "drop"
    }
    in_python = {"toads_type": 1, "toads_greater_than_or_equal_to": 1, "seen_at_type": 1}
    assert drops == (in_python if target else {"valid_count": 2, "valid_time": 1})
    assert yard.rows("silver.sightings")[0] == {
        "sighting_id": "obs-001",
        "site": "Østensjøvannet",
        "toads": 12,
        "seen_at": dt.datetime(2026, 4, 14, 21, 30, tzinfo=dt.UTC),
    }
    assert yard.rows("silver.sightings_quarantine", "sighting_id toads seen_at") == [
        ("obs-004", "-1", "2026-04-15T22:10:00"),
        ("obs-006", "ukjent", "2026-04-16T21:50:00"),
        ("obs-007", "5", "17.04.2026 21:40"),
    ]
    days = [(dt.date(2026, 4, day), *counts) for day, counts in {14: (2, 15), 15: (1, 27), 16: (1, 8)}.items()]
    assert yard.rows("gold.toads_per_day", "day sightings toads") == days


def test_exit_statuses_and_json_for_failed_runs(yard):
    yard.land("raw/a.csv", "n\n-1")
    path = pipeline(yard, "@ma.expect_or_fail('positive', 'n > 0')", body="print('noise'); return raw")
    done = yard.cli("run", path, "--json")
    assert done.exit_code == 1
    assert json.loads(done.stdout)["tables"]["silver.clean"]["rules"] == {
        "positive": {"action": "fail", "failed": 1, "null": 0}
    }
    assert "(pipeline.py:4): n > 0" in done.stderr
    assert "Traceback" not in done.output
    assert yard.cli("run", path, "--select", "raw").exit_code == 0
    yard.land("raw/b.csv", b"n\n\xff")
    done = yard.cli("run", path, "--select", "bronze.raw")
    assert (done.exit_code, "b.csv is held back" in done.stdout) == (1, True)
    for arguments in (["--select", "claen"], ["--engine", "flink"], ["--lake", "gs://bucket"]):
        assert yard.cli("run", path, *arguments).exit_code == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def (", "pipeline.py:1: SyntaxError"),
        ("x = nothing", "pipeline.py:1: NameError"),
        ("x = 1", "has no defs"),
        (HEAD + "ma.silver(inputs=[raw], ownres=[])(lambda raw: raw)", "Did you mean 'owners'?"),
        (HEAD + "ma.column(decimal=';')", "pipeline.py:3: decimal=';'"),
        (HEAD + "ma.Files('a', format='xml')", "format='xml' is not one of"),
    ],
)
def test_a_wrong_file_is_a_message(yard, text, message):
    done = yard.cli("run", yard.write("pipeline.py", text), "--json")
    assert (done.exit_code, json.loads(done.stdout)["tables"]) == (2, {})
    assert message in done.stderr


@pytest.mark.parametrize(
    ("landed", "settings", "rule", "status", "message"),
    [
        (True, {}, "amonut > 0", 2, "Did you mean 'amount'?"),
        (True, {"body": "return raw.select('nope')"}, "true", 2, "nope"),
        (True, {"body": "return raw.distinct()"}, "true", 2, "incremental=False"),
        (True, {"schema": "price INT"}, "true", 2, "needs the column 'price'"),
        (False, {"schema": "amount INT"}, "amonut > 0", 2, "unknown column 'amonut'"),
        (False, {}, "amount >", 2, "not valid Spark SQL"),
        (False, {}, "anything > 0", 0, "columns of bronze.raw are not known yet"),
    ],
)
def test_check(yard, landed, settings, rule, status, message):
    if landed:
        yard.land("raw/a.csv", "Amount\n1")
    done = yard.cli("check", pipeline(yard, f"@ma.expect('rule', {rule!r})", **settings))
    assert (done.exit_code, message in done.output) == (status, True), done.output
    assert not yard.lake.exists()


def test_the_report_shows_values_only_on_request_and_escapes_them(yard):
    path = pipeline(yard, "@ma.expect_or_drop('<b>short</b>', 'length(t) < 3')")
    yard.land("raw/<i>.csv", "t\nok\n<script>alert(1)</script>\nok\nok")
    yard.cli("run", path)
    page = yard.folder / "report.html"
    yard.cli("report", path, "--out", page, "--select", "clean")
    plain = page.read_text()
    yard.cli("report", path, "--out", page, "--samples")
    assert all(part in plain for part in ("&lt;b&gt;short", "landing/raw/&lt;i&gt;.csv", "1 of 4 (25%)"))
    assert not any(part in plain for part in ("alert(1)", "bronze.raw", "://"))
    assert "&lt;script&gt;alert(1)" in page.read_text()
    assert "<script" not in page.read_text()
