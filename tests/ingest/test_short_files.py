import pytest

import medallion_assets as ma
from harness import held, result
from medallion_quality.errors import DefinitionError


def land(yard, sizes, first=0):
    for number, rows in enumerate(sizes, first):
        yard.land(f"raw/{number}.csv", "\n".join(["file,row", *(f"{number},{row}" for row in range(rows))]))


@pytest.mark.parametrize(
    ("sizes", "warned"),
    [([100, 90, 110, 20], 1), ([100, 90, 110, 0], 1), ([100, 90, 110, 40], 0), ([100, 100, 1], 0), ([8, 9, 8, 1], 0)],
)
@pytest.mark.parametrize("together", [True, False])
def test_a_file_far_below_the_usual_size_warns(yard, sizes, warned, together):
    land(yard, sizes[:-1])
    if not together:
        yard.load()
    land(yard, sizes[-1:], len(sizes))
    assert result(yard.load(), "files_usual_size").failed == warned
    assert len(yard.rows("bronze.raw")) == sum(sizes)


@pytest.mark.parametrize("min_rows", [50, 0.5])
def test_min_rows_holds_a_short_file_back_until_it_is_whole(yard, min_rows):
    land(yard, [100, 100, 100, 49, 50])
    outcome = yard.load(min_rows=min_rows)
    assert outcome.rows_written == 350
    assert ("3.csv is held back: its row count is 49" in held(outcome)) is True
    land(yard, [100], 3)
    assert yard.load(min_rows=min_rows).rows_written == 100


def test_a_short_file_that_was_let_in_is_loaded_again_by_a_full_refresh(yard):
    land(yard, [5])
    yard.load()
    assert yard.update(yard.bronze(min_rows=50), full_refresh=["bronze.raw"])["bronze.raw"].rows_written == 5


@pytest.mark.parametrize("min_rows", [-1, 1.5, "10", True])
def test_min_rows_is_a_count_or_a_share(min_rows):
    with pytest.raises(DefinitionError, match="whole number, or a share"):
        ma.Files("landing", min_rows=min_rows)
