"""CSV rows that leave out their empty last fields."""

import pytest

import medallion_assets as ma

SHORT = "day;north;south\nmon;3;\ntue;4"


def test_by_default_such_a_row_is_quarantined_with_the_remedy(yard):
    yard.load(SHORT)
    (reason,) = yard.rows("bronze.raw_quarantine", "reason")
    assert 'short_rows="pad"' in reason
    assert yard.rows("bronze.raw", "day") == ["mon"]


def test_padding_loads_it_and_still_quarantines_a_row_that_is_too_long(yard):
    yard.load(f"{SHORT}\nwed\nthu;1;2;3", short_rows="pad")
    assert yard.rows("bronze.raw", "day north south") == [("mon", "3", None), ("tue", "4", None), ("wed", None, None)]
    assert yard.rows("bronze.raw_quarantine", "raw_text") == ["thu;1;2;3"]


def test_padding_loads_a_file_in_which_nearly_all_rows_are_short(yard):
    rows = [f"d{number};{number}" if number < 295 else f"d{number};{number};1;2" for number in range(310)]
    outcome = yard.load("\n".join(["day;north;south;west", *rows]), short_rows="pad")
    assert outcome.rows_written == 310, outcome.message
    assert yard.rows("bronze.raw", "west").count("2") == 15


def test_a_full_refresh_with_padding_loads_the_rows_that_were_quarantined(yard):
    yard.load(SHORT)
    yard.update(yard.bronze(short_rows="pad"), full_refresh=["bronze.raw"])
    assert yard.rows("bronze.raw", "day") == ["mon", "tue"]


@pytest.mark.parametrize(
    ("content", "options", "is_padded"),
    [
        (SHORT, [], True),
        (SHORT, ["--short-rows", "quarantine"], False),
        ("day;north;south\nmon;3;1\nSource: the county", [], False),
    ],
)
def test_init_drafts_padding_for_short_records_alone(yard, content, options, is_padded):
    said = yard.cli("init", yard.folder, "--from", yard.land("counts.csv", content), *options).output
    assert ('short_rows="pad"' in (yard.folder / "pipeline.py").read_text()) == is_padded
    assert ('short_rows="pad"' in said) == is_padded


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"short_rows": "fill"}, "not one of quarantine, pad"),
        ({"short_rows": "pad", "format": "json"}, "does not apply"),
    ],
)
def test_a_wrong_setting_is_refused(settings, cause):
    with pytest.raises(ma.DefinitionError, match=cause):
        ma.Files("landing", **settings)
