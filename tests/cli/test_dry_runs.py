"""Each command that changes rows, tried first."""

import json

import pytest

PIPELINE = """
    import medallion_assets as ma

    @ma.silver(inputs=[ma.bronze("raw", ma.Files("landing/raw"))], schema="id STRING, n INT")
    @ma.expect_or_drop("big", "n >= {least}")
    def clean(raw):
        return raw

    defs = ma.definitions([clean], settle_seconds=0)
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if "__pycache__" not in path.parts}


def tried(yard, command, *arguments):
    before = contents(yard.folder)
    result = yard.cli(command, yard.folder / "pipeline.py", *arguments, "--dry-run", "--json")
    assert result.exit_code == 0, result.output
    assert contents(yard.folder) == before
    answer = json.loads(result.stdout)
    assert answer["dry_run"]
    return answer["tables"]["silver.clean"]


@pytest.fixture(scope="module")
def loaded(new_yard):
    yard = new_yard()
    yard.land("raw/a.csv", "id,n\na,1\nb,2\nc,x")
    yard.write("new.csv", "id,n\nd,5")
    path = yard.write("pipeline.py", PIPELINE.format(least=1))
    assert tried(yard, "run")["rows_written"] == 2
    assert yard.cli("run", path).exit_code == 0
    return yard


@pytest.mark.parametrize(
    ("arguments", "count", "expected"),
    [
        (["fix", "clean", "--where", "id = 'c'", "--set", "n=3", "--reason", "r"], "rows_released", 1),
        (["dismiss", "clean", "--where", "TRUE", "--reason", "r"], "rows_decided", 1),
        (["withdraw", "raw", "a.csv", "--replace", "new.csv"], "rows_removed", 3),
        (["erase", "raw", "--where", "id < 'c'", "--reason", "r"], "rows_removed", 2),
    ],
)
def test_a_dry_run_counts_and_changes_no_byte(loaded, monkeypatch, arguments, count, expected):
    monkeypatch.chdir(loaded.folder)
    assert tried(loaded, *arguments)[count] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fix", "clean", "--set", "n=3", "--reason", "r"], "Say which rows"),
        (["fix", "clean", "--where", "TRUE", "--reason", "r"], "Give one of --set"),
        (["dismiss", "clean", "--where", "TRUE"], "Say why"),
        (["erase", "clean", "--where", "TRUE", "--reason", "r"], "Erase from one that does: bronze.raw"),
    ],
)
def test_a_command_that_lacks_something_says_what(loaded, arguments, message):
    result = loaded.cli(arguments[0], loaded.folder / "pipeline.py", *arguments[1:])
    assert result.exit_code == 2
    assert message in result.stderr


def test_todays_rules_are_tried_on_new_rows_or_on_all(loaded):
    loaded.write("pipeline.py", PIPELINE.format(least=20))
    loaded.land("raw/b.csv", "id,n\ne,9\nf,20")
    new, everything = tried(loaded, "run"), tried(loaded, "run", "--full-refresh", "clean")
    assert [(each["rows_written"], each["rows_quarantined"]) for each in (new, everything)] == [(1, 1), (1, 4)]


def test_a_refused_correction_prints_its_error_and_no_table_of_the_pipeline(loaded):
    refused = loaded.cli("withdraw", loaded.folder / "pipeline.py", "raw", "typo.csv")
    assert "has loaded no file 'typo.csv'" in refused.stderr
    assert refused.stdout == ""
