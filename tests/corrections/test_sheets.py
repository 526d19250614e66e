"""Held rows as a sheet for a supplier or a steward, and back."""

import csv
import datetime as dt
import io
import zipfile

import openpyxl
import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.sheets import writing
from medallion_assets.service.sheets.export import export_sheet
from medallion_assets.service.sheets.reading import SheetFile
from medallion_assets.service.sheets.returned import read_returned
from medallion_quality.errors import DefinitionError
from recovering import at_least, done, refusal

IDS = ["=1+1", "@SUM(A1)", "-3", "+47", "007", "12345678901234567890", "2026-01-05", "1,50", " a ", "'q", "TRUE"]
IDS += ["two\nlines", "Bodø", "Mar 5", "\x01", "_x0041_", "<r>x</r>", "1;=1+1", "1;'=1", "1\n@b"]


class Held:
    """A table with held rows, whose sheets are made and read without an engine."""

    def __init__(self, yard, table):
        self.yard, self.table = yard, table
        yard.update(table)

    def _lake_and_node(self):
        run = self.yard.context(self.table)
        return run.lake, run.pipeline.nodes[self.table.name]

    def sheet(self, file_format):
        lake, node = self._lake_and_node()
        browser = Browser(lake)
        return export_sheet(lake, browser, node, browser.row_ids(node), file_format).content

    def lines(self):
        return list(csv.DictReader(io.StringIO(self.sheet("csv").decode("utf-8-sig"), newline="")))

    def workbook(self):
        return openpyxl.load_workbook(io.BytesIO(self.sheet("xlsx")))

    def read(self, name, content, **limits):
        lake, node = self._lake_and_node()
        return read_returned(lake, node, SheetFile(name, content, **limits), Browser(lake))

    def fix(self, **options):
        return done(self.yard.recover([self.table], "fix", self.table.name, **options))

    def apply(self, lines):
        (path := self.yard.folder / "back.csv").write_bytes(as_csv(lines))
        return self.fix(sheet=str(path))

    def statuses(self):
        rows = self.yard.rows(f"{self.table.name}_quarantine", "_row_id _released_at _dismissed_at")
        return ["released" if released else "dismissed" if dismissed else "held" for _, released, dismissed in rows]


def as_csv(lines, **dialect):
    content = io.StringIO()
    writer = csv.DictWriter(content, lines[0], **dialect)
    writer.writeheader()
    writer.writerows(lines)
    return content.getvalue().encode()


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


def asked(returned):
    return sorted(
        ((dict(each.new_values), each.dismisses, each.comment) for each in returned.choices.values()), key=repr
    )


def small(yard, table=None):
    yard.land("raw/a.csv", "id,n\na,1\nb,2\nc,3\n")
    return Held(yard, table or at_least(yard, 10))


@pytest.fixture(scope="module")
def odd(new_yard):
    """Rows with values that spreadsheets like to convert. No test changes them."""
    yard, content = new_yard(), io.StringIO()
    rows = [["id", "n", "comment"], *([each, "x", "theirs"] for each in IDS)]
    csv.writer(content, quoting=csv.QUOTE_ALL).writerows(rows)
    yard.land("raw/a.csv", content.getvalue())
    return Held(yard, at_least(yard, 1, schema="id STRING, n INT, comment STRING"))


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_a_sheet_that_comes_back_as_it_was_asks_for_nothing(odd, file_format):
    returned = odd.read(f"held.{file_format}", odd.sheet(file_format))
    assert not returned.choices
    assert not returned.notes


def test_no_cell_of_a_csv_file_is_one_that_a_spreadsheet_converts(odd):
    assert [line["id"] for line in odd.lines() if not line["id"].startswith("'")] == ["two\nlines", "Bodø", "_x0041_"]


def test_every_value_in_a_workbook_is_text(odd):
    assert {(cell.data_type, cell.number_format) for cell in odd.workbook().active["D"]} == {("s", "@")}


def test_a_workbook_is_ready_to_work_in(odd):
    sheet = odd.workbook().active
    first = {header.value: cell for header, cell in zip(sheet[1], sheet[2], strict=True)}
    (drop_down,) = sheet.data_validations.dataValidation
    assert sheet.auto_filter.ref == sheet.dimensions
    assert sheet.freeze_panes == "B2"
    assert (str(drop_down.sqref), drop_down.formula1) == (f"A2:A{len(IDS) + 1}", '"fix,dismiss"')
    assert [header for header, cell in first.items() if cell.fill.fill_type] == ["n"]
    assert "n must be a whole number" in first["_broken_rules"].value
    assert first["source_file_path"].value.endswith("a.csv")
    assert first["_line"].value == "2"


def test_a_sheet_past_the_limit_of_excel_is_refused(odd, monkeypatch):
    monkeypatch.setattr(writing, "MOST_ROWS", 3)
    with pytest.raises(DefinitionError, match=f"room for 3 rows, and {len(IDS)} match"):
        odd.sheet("xlsx")


EDITED = [({"comment": "new"}, False, None), ({"n": "5"}, False, "asked"), ({}, True, "a test row")]


@pytest.mark.parametrize(
    ("rearrange", "dialect"),
    [
        (lambda lines: lines[::-1], {"delimiter": ";"}),
        (lambda lines: lines[:3], {"delimiter": "\t", "lineterminator": "\n"}),
        (lambda lines: [dict(sorted(line.items())) for line in lines], {"quoting": csv.QUOTE_ALL}),
        (lambda lines: [{"my notes": "seen", "": "x"} | line for line in lines], {}),
    ],
    ids=["sorted", "rows deleted", "columns moved", "columns added"],
)
def test_a_rearranged_sheet_asks_for_the_same(odd, rearrange, dialect):
    lines = odd.lines()
    lines[0] |= {"n": "5", "_comment": "asked"}
    lines[1] |= {"_decision": "Dismiss ", "_comment": "a test row"}
    lines[2] |= {"_decision": "FIX", "comment": "new"}
    assert asked(odd.read("held.csv", as_csv(rearrange(lines), **dialect))) == EDITED


def test_a_workbook_that_was_saved_again_asks_for_the_same(odd):
    book = odd.workbook()
    sheet = book.active
    sheet["E2"], sheet["B2"], sheet["A3"], sheet["B3"], sheet["F4"] = 5, "asked", " DISMISS", "a test row", "new"
    sheet.delete_rows(IDS.index("_x0041_") + 2)  # openpyxl itself changes this value.
    sheet.row_dimensions[2].hidden = True
    sheet.insert_rows(3)
    book.create_sheet("notes", 0)["A1"] = "Call the supplier"
    assert asked(odd.read("Held (1).XLSX", saved(book))) == EDITED


def test_a_csv_file_that_was_saved_as_a_workbook_asks_for_nothing(odd):
    book, lines = openpyxl.Workbook(), odd.lines()[:11]
    for cells in [lines[0].keys(), *(line.values() for line in lines)]:
        book.active.append(list(cells))
    assert not odd.read("held.xlsx", saved(book)).choices


def test_a_workbook_that_was_saved_as_csv_asks_for_nothing(odd):
    headers, *rows = odd.workbook().active.iter_rows(max_row=12, values_only=True)
    assert not odd.read("held.csv", as_csv([dict(zip(headers, row, strict=True)) for row in rows])).choices


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"A3": "dismiss", "E3": "5"}, r"cell A3 \(_decision\): .* dismissed, but cell E3 \(n\) is edited"),
        ({"A3": "fix"}, "cell A3 .* none of its values is edited"),
        ({"A3": "maybe"}, "cell A3 .* write fix or dismiss"),
        ({"D30": "new"}, "cell I30 .* Rows cannot be added"),
        ({"J3": "silver.other"}, "cell J3 .* from the table silver.other, not from silver.clean"),
        ({"E3": "=1+1"}, "cell E3 is a formula with no saved value"),
        ({"E1": "nn"}, "has a column 'nn', which the rows lack. Did you mean 'n'"),
        ({"M1": "n"}, "two columns called n"),
        ({"I1": "row"}, "_row_id among them"),
    ],
)
def test_a_mistake_in_a_workbook_is_named(odd, cells, message):
    book = odd.workbook()
    for address, value in cells.items():
        book.active[address] = value
    with pytest.raises(DefinitionError, match=message):
        odd.read("held.xlsx", saved(book))


def test_a_cell_is_named_rightly_after_an_empty_first_column(odd):
    book = odd.workbook()
    book.active.insert_cols(1)
    book.active["B3"] = "maybe"
    with pytest.raises(DefinitionError, match="cell B3"):
        odd.read("held.xlsx", saved(book))


def test_a_row_that_is_there_twice_is_refused(odd):
    with pytest.raises(DefinitionError, match=r"line 3, column _row_id: .* twice, also as row 2"):
        odd.read("held.csv", as_csv(odd.lines()[:1] * 2))


def test_a_comment_without_a_decision_is_reported(odd):
    (note,) = odd.read("held.csv", as_csv([odd.lines()[0] | {"_comment": "ask Ola"}])).notes
    assert note == "Comments that are not kept, because their rows are neither fixed nor dismissed: row 2 of held.csv."


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"id,n", "no workbook"),
        ("a.csv", b"_row_id,id,n\n1,a,2\n2,b\n", r"row 3 .* the header has 3\)"),
        ("a.csv", b"", "it is empty"),
        ("a.ods", b"", "has to end in .xlsx or .csv"),
    ],
)
def test_a_file_that_is_no_sheet_is_refused(odd, name, content, message):
    with pytest.raises(DefinitionError, match=message):
        odd.read(name, content)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(odd):
    content = io.BytesIO(odd.sheet("xlsx"))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/media/image1.bmp", bytes(2**21))
    with pytest.raises(DefinitionError, match="unpacks to more than the limit of 1 MB"):
        odd.read("held.xlsx", content.getvalue(), most_unpacked_bytes=2**20)


def test_an_export_overwrites_no_file(odd, tmp_path):
    (path := tmp_path / "returned.csv").write_text("corrections")
    assert "exists already" in refusal(odd.yard, [odd.table], "fix", "silver.clean", export=str(path))
    assert path.read_text() == "corrections"


def test_an_export_has_the_rows_that_meet_its_condition(odd, tmp_path):
    odd.fix(export=str(tmp_path / "held.xlsx"), where="id IN ('007', '-3')")
    assert [cell.value for cell in openpyxl.load_workbook(tmp_path / "held.xlsx").active["D"]] == ["id", "-3", "007"]


def recomputed(yard):
    return ma.expect_or_drop("big", "n >= 10")(
        ma.gold(inputs=[silver(yard.bronze(), schema="id STRING, n INT")], name="all")(lambda rows: rows)
    )


@pytest.mark.on_spark_deep
@pytest.mark.parametrize("table_of", [lambda yard: None, recomputed], ids=["incremental", "recomputed"])
def test_fixes_and_dismissals_are_one_update_and_keep_their_comments(yard, table_of):
    held = small(yard, table_of(yard))
    by_id = {line["id"]: line for line in held.lines()}
    fixed, dismissed = {"n": "11", "_comment": "asked"}, {"_decision": "dismiss", "_comment": "a test row"}
    held.apply([by_id["a"] | fixed, by_id["b"] | dismissed, by_id["c"]])

    decisions = f"{held.table.name}_fixes"
    assert yard.rows(held.table.name, "id n") == [("a", 11)]
    assert [line["id"] for line in held.lines()] == ["c"]
    assert yard.rows(decisions, "action comment") == [("dismiss", "a test row"), ("fix", "asked")]
    assert len(set(yard.rows(decisions, "_update"))) == 1


def test_a_dismissal_is_stored_although_no_fix_releases_its_row(yard):
    held = small(yard)
    a, b, c = held.lines()
    held.apply([a | {"n": "4"}, b | {"_decision": "dismiss"}])
    assert held.statuses() == ["held", "dismissed", "held"]
    held.apply([c | {"_decision": "dismiss"}])
    assert held.statuses() == ["held", "dismissed", "dismissed"], "a sheet may have nothing but dismissals"


def test_malformed_records_are_fixed_and_dismissed_together(yard):
    yard.land("raw/a.csv", "id,n\nok,1\na,1,1\nb,2,2\n")
    held = Held(yard, yard.bronze())
    a, b = held.lines()
    held.apply([a | {"raw_text": "a,1"}, b | {"_decision": "dismiss"}])
    assert held.statuses() == ["released", "dismissed"]


def test_a_value_of_the_wrong_type_names_its_row(yard):
    held = small(yard, recomputed(yard))
    (path := yard.folder / "back.csv").write_bytes(as_csv([held.lines()[0] | {"n": "many"}]))
    assert "back.csv, row 2: n is INT" in refusal(yard, [held.table], "fix", "gold.all", sheet=str(path))


def test_a_sheet_overrules_no_later_decision(yard):
    held = small(yard)
    a, b, _ = held.lines()
    held.fix(where="id = 'a'", assignments=["n=5"], by="ola")
    lines = [a | {"n": "11"}, b | {"n": "12"}]
    (note,) = held.apply(lines).notes
    assert "ola has fixed them" in note
    assert note.endswith("row 2 of back.csv.")
    assert yard.rows("silver.clean", "id") == ["b"]
    assert held.apply(lines).status == "unchanged", "nor does the same sheet count twice"
    assert held.apply([held.lines()[0] | {"n": "11"}]).rows_released == 1, "a new sheet knows of the decision"


def test_a_sheet_of_an_earlier_release_is_read(yard):
    held = small(yard)
    held.fix(where="id = 'a'", assignments=["n=5"])
    labels = {"_row_id": held.lines()[0]["_row_id"][1:], "_broken_rules": "big", "source_file_path": "'/raw/a.csv"}
    line = labels | {"id": "a", "n": "11", "_exported_at": f"'{dt.datetime.now(dt.UTC).isoformat()}"}
    assert held.apply([line]).rows_released == 1


@pytest.mark.parametrize("value", ["a;=1+1", 'a;"=1+1"', "a\t+1+1", "a\n=1+1"])
@pytest.mark.parametrize("separator", ";\t")
def test_a_csv_sheet_has_no_formula_for_a_spreadsheet_that_expects_another_separator(value, separator):
    content = writing.as_csv(["n", "note"], [writing.Line({"n": "1", "note": value}, (), ())]).decode("utf-8-sig")
    cells = [cell for line in csv.reader(io.StringIO(content, newline=""), delimiter=separator) for cell in line]
    assert not [cell for cell in cells if cell.startswith(("=", "+"))]
