"""An erasure passes over no malformed record that may be about the same person."""

import pytest

from medallion_assets.analysis.sql.conditions import values_looked_for
from recovering import done, refusal


def load(yard, format, good, malformed):
    yard.load(f"{good}\n{malformed}\n", name=f"a.{format}", format=format)
    assert len(yard.rows("bronze.raw_quarantine")) == 1
    return [yard.bronze(format=format)]


@pytest.mark.on_spark
@pytest.mark.parametrize(
    ("format", "good", "malformed", "literal"),
    [
        ("json", '{"name": "Kåre"}', r'{"name": "K\u00e5re", "a', "'Kåre'"),
        ("json", '{"name": "Kari 😀"}', r'{"name": "Kari \ud83d\ude00", "a": "\ud83d', "'Kari 😀'"),
        ("json", '{"name": "O\'Brien"}', '{"name": "O\'Brien", "a', r"'O\'Brien'"),
        ("json", r'{"name": "Al \"Bo\" Cy"}', r'{"name": "Al \"Bo\" Cy", "a', "'Al \"Bo\" Cy'"),
        ("csv", 'name,n\n"Al ""Bo"" Cy",1', '"Al ""Bo"" Cy",2,ragged', "'Al \"Bo\" Cy'"),
    ],
    ids=["escaped letter", "escaped emoji", "apostrophe", "quotes in JSON", "quotes in CSV"],
)
def test_a_value_is_found_however_the_file_spells_it(yard, format, good, malformed, literal):
    tables = load(yard, format, good, malformed)
    assert "is also in malformed records (1)" in refusal(yard, tables, "erase", "bronze.raw", where=f"name = {literal}")

    done(yard.recover(tables, "erase", "bronze.raw", where=f"name = {literal} OR contains(raw_text, {literal})"))
    assert yard.rows("bronze.raw") == []
    assert yard.rows("bronze.raw_quarantine") == []


def test_a_pattern_is_refused_until_it_says_what_becomes_of_malformed_records(yard):
    tables = load(yard, "csv", "name,n\nkari,1", "kari,2,ragged")
    message = refusal(yard, tables, "erase", "bronze.raw", where="name LIKE 'ka%'")
    assert "cannot be tested on its malformed records (1)" in message

    done(yard.recover(tables, "erase", "bronze.raw", where="name LIKE 'ka%' AND raw_text IS NULL"))
    assert yard.rows("bronze.raw") == []
    assert len(yard.rows("bronze.raw_quarantine")) == 1


def test_a_record_without_the_value_is_no_obstacle(yard):
    tables = load(yard, "csv", "name,n\nkari,1", "karin,2,ragged")
    assert done(yard.recover(tables, "erase", "bronze.raw", where="lower(name) = 'kari'")).rows_removed == 1


@pytest.mark.parametrize(
    ("condition", "values"),
    [
        ("name = 'Kari' OR (id IN (7, 8))", ["Kari", "7", "8"]),
        ("'kari' = lower(trim(name)) AND age > 60", ["kari"]),
        ("FALSE", []),
        ("name = 'Kari' OR age > 60", None),
        ("name NOT IN ('Kari')", None),
        ("name != 'Kari'", None),
        ("name = ''", None),
        ("name = other", None),
        ("md5(name) = 'abc'", None),
        ("trim(BOTH 'x' FROM name) = 'Kari'", None),
        ("TRUE", None),
    ],
)
def test_only_a_plain_comparison_says_which_values_to_look_for(condition, values):
    assert values_looked_for(condition) == values
