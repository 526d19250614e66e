"""A source table whose log names its files by absolute paths, as a shallow clone's does."""

import json
from urllib.parse import quote

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from harness import silver

pytestmark = pytest.mark.on_spark


def append_elsewhere(yard, number, prefix):
    """Append a row in a file outside the table's folder, which the log names with this prefix and no statistics."""
    table, elsewhere = yard.lake / "ext/numbers", yard.folder / "før a+b"
    write_deltalake(table, pa.table({"n": [number]}), mode="append")
    elsewhere.mkdir(exist_ok=True)
    entry = max(table.glob("_delta_log/*.json"))
    actions = [json.loads(line) for line in entry.read_text().splitlines()]
    for add in (action["add"] for action in actions if "add" in action):
        moved = (table / add["path"]).rename(elsewhere / add["path"])
        add.update(path=prefix + quote(str(moved)), stats=None)
    entry.write_text("\n".join(map(json.dumps, actions)))


@pytest.mark.parametrize("prefix", ["file:", "file://", "file://localhost", ""])
def test_it_is_read_as_a_stream_in_each_spelling(yard, prefix):
    table = silver("ext.numbers", incremental=True)
    for number in (1, 2):
        append_elsewhere(yard, number, prefix)
        yard.update(table)
    assert yard.rows("silver.clean", "n") == [1, 2]
