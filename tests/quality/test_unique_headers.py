import pytest

import medallion_assets as ma
from harness import failed, silver


@pytest.mark.parametrize("header", ["ग्राहक नाम", "Blå ID"])
def test_a_unique_rule_finds_its_column_by_the_files_header(yard, header):
    table = silver(yard.bronze(), ma.expect_unique("once", header, on_violation="drop"))
    for n in range(2):
        yard.land(f"raw/{n}.csv", f"{header},n\nआशा,{n}")
        outcome = yard.update(table)["silver.clean"]
    assert failed(outcome) == {"once": 1}
