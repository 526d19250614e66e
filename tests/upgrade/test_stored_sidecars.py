"""Sidecar files that earlier releases wrote."""

from harness import silver
from medallion_assets.service.status import status_of
from medallion_resources.delta.protocol.manifests import Manifest


def test_a_failure_that_format_1_recorded_does_not_stop_status_or_the_next_run(yard):
    table = silver(yard.bronze())
    yard.land("raw/a.csv", "n\n1")
    yard.update(table)
    run = yard.context(table)
    Manifest(1, {"signature": "0123"}).write(run.lake.location(table.name) / "_medallion" / "failure.json.gz")

    assert status_of(run.lake, run.pipeline.nodes[table.name]).rows == 1
    yard.land("raw/b.csv", "n\n2")
    yard.update(table)
    assert yard.rows(table.name, "n") == ["1", "2"]
