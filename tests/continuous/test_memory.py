"""The continuous loop on Sail asks for a new process before Sail has kept too much memory."""

import pytest

from harness import ENGINE, silver
from looping import Loop
from medallion_assets.service.continuous import memory


@pytest.mark.skipif(ENGINE != "sail", reason="Only Sail keeps memory in this process")
def test_the_loop_maintains_its_tables_and_ends_when_memory_has_grown(yard, monkeypatch):
    monkeypatch.setattr(memory, "ALLOWED_GROWTH_BYTES", 0)
    monkeypatch.setattr(memory, "LEAST_ROUNDS", 2)
    yard.land("raw/1.csv", "n\n1\n")
    with Loop(yard, silver(yard.bronze())) as loop:
        loop.until("silver.clean")
        yard.land("raw/2.csv", "n\n2\n")
        loop.until("silver.clean")
        assert not next(loop.rounds).maintenance_errors
        assert next(loop.rounds, None) is None
    assert yard.rows("silver.clean", "n") == ["1", "2"]
    assert len(yard.delta("silver.clean").file_uris()) == 1
