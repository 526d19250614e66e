import pyarrow as pa
import pytest

from medallion_resources.delta.lake import Lake
from medallion_resources.errors import DamagedTable
from medallion_resources.storage.location import Location


@pytest.fixture
def lake(tmp_path):
    lake = Lake(Location(str(tmp_path)))
    lake.create("s.numbers", pa.table({"n": [1]}))
    return lake


def test_the_error_for_a_missing_data_file_has_the_name_of_its_table(lake):
    table = lake.open("s.numbers")
    table.locate(table.files[0]).delete()
    with pytest.raises(DamagedTable) as raised:
        table.require_files_intact()
    assert raised.value.table == "s.numbers"


def test_the_error_for_a_torn_log_entry_has_the_name_of_its_table(lake):
    lake.open("s.numbers").log_entry(0).write(b'{"add": ')
    with pytest.raises(DamagedTable) as raised:
        Lake(lake.root).open("s.numbers")
    assert raised.value.table == "s.numbers"
