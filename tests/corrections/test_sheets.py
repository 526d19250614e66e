"""Held rows as a sheet for a supplier, and back."""

import csv
import io

import openpyxl
import pytest

from recovering import at_least, done, refusal

pytestmark = pytest.mark.on_spark_deep

IDS = ["=1+1", "@SUM(A1)", "-3", "+47", "007", "12345678901234567890", "2026-01-05", "1,50", " a ", "'q", "TRUE"]
IDS += ["two\nlines", "Bodø", "Mar 5", "\x01", "_x0041_"]


@pytest.fixture(scope="module")
def holding(new_yard):
    yard, content = new_yard(), io.StringIO()
    csv.writer(content, quoting=csv.QUOTE_ALL).writerows([["id", "n"], *([each, "x"] for each in IDS)])
    yard.land("raw/a.csv", content.getvalue())
    yard.update(table := at_least(yard, 1))
    return yard, table


def fix(holding, **options):
    yard, table = holding
    return done(yard.recover([table], "fix", "silver.clean", **{name: str(value) for name, value in options.items()}))


def lines_of(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def save(path, lines, **dialect):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, **dialect).writerows(lines)
    return path


@pytest.mark.parametrize("name", ["held.csv", "held.xlsx"])
def test_a_sheet_that_comes_back_as_it_was_fixes_nothing(holding, tmp_path, name):
    fix(holding, export=tmp_path / name)
    assert fix(holding, sheet=tmp_path / name).message == "no value differs from what the rows have"


def test_no_cell_of_a_csv_file_is_one_that_a_spreadsheet_converts(holding, tmp_path):
    fix(holding, export=tmp_path / "held.csv")
    assert [line[3] for line in lines_of(tmp_path / "held.csv")[1:] if not line[3].startswith("'")] == [
        "two\nlines",
        "Bodø",
        "_x0041_",
    ]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lines: [*lines, lines[1]], "twice"),
        (lambda lines: [*lines, ["", "", "", "new", "1", ""]], "Rows cannot be added"),
        (lambda lines: [line[1:] for line in lines], "_row_id among them"),
        (lambda lines: [[*lines[0][:4], "nn", lines[0][5]], *lines[1:]], "has a column 'nn'"),
    ],
)
def test_a_sheet_that_cannot_be_matched_changes_nothing(holding, tmp_path, edit, message):
    yard, table = holding
    fix(holding, export=(path := tmp_path / "held.csv"))
    assert message in refusal(yard, [table], "fix", "silver.clean", sheet=str(save(path, edit(lines_of(path)))))


def test_an_export_overwrites_no_file(holding, tmp_path):
    yard, table = holding
    (path := tmp_path / "returned.csv").write_text("corrections")
    assert "exists already" in refusal(yard, [table], "fix", "silver.clean", export=str(path))
    assert path.read_text() == "corrections"


def test_a_cell_that_was_left_alone_undoes_no_later_fix(holding, tmp_path):
    yard, table = holding
    fix(holding, export=(path := tmp_path / "held.csv"))
    done(yard.recover([table], "fix", "silver.clean", where="id = 'Bodø'", assignments=["id='Moss'"]))
    assert fix(holding, sheet=path).status == "unchanged"


def test_corrections_come_back_from_both_kinds_of_sheet(holding, tmp_path):
    yard, _ = holding
    fix(holding, export=(workbook := tmp_path / "held.xlsx"))
    book = openpyxl.load_workbook(workbook)
    assert {(cell.data_type, cell.number_format) for cell in book.active["D"]} == {("s", "@")}
    book.active["E2"], book.active["E6"] = 1, "2"
    book.save(workbook)
    fix(holding, export=(path := tmp_path / "held.csv"))
    assert fix(holding, sheet=workbook).rows_released == 2

    lines = lines_of(path)
    lines[1][4] = lines[3][4] = "3"
    outcome = fix(holding, sheet=save(path, [lines[0], *reversed(lines[1:])], delimiter=";"))
    assert "skipped, because they are not held in this quarantine: 2" in outcome.notes[0]
    assert sorted(yard.rows("silver.clean", "n id")) == [(1, "=1+1"), (2, "007"), (3, "-3")]
