import pytest

import medallion_assets as ma
from harness import silver


@pytest.mark.parametrize(
    "define",
    [
        lambda raw: silver(silver(raw, name="first", incremental=False)),
        lambda raw: silver(silver(raw, name="first", keys="id", sequence_by="n")),
        lambda raw: silver(raw, others=[raw], transform=lambda new, static: new),
        lambda raw: silver(raw, others=["silver.clean"], transform=lambda new, static: new),
    ],
    ids=["of a recomputed table", "of a keyed table", "also a static input", "beside the table itself"],
)
def test_a_wrong_stream_is_refused_at_load(yard, define):
    table = define(yard.bronze())
    with pytest.raises(ma.DefinitionError, match="incremental=False"):
        yard.definitions(table)
