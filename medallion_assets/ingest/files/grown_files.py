"""Giving the rows of a grown file their old ids, when its bronze table has been dropped and is loaded again.

A file's id is made of the content that it had when it was first loaded. The new table has no ledger that says how long
the file was then. But each decision about one of its rows does, and those are the ids that have to stay.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from medallion_assets.catalog.decisions import Decisions
from medallion_assets.ingest.files.ledger import content_read
from medallion_assets.ingest.sources.source import Load
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.loading import PlannedFile
from medallion_resources.sources.source_ids import delivery_and_place, new_delivery_id, path_part


def with_earlier_ids(load: Load, settings: FileSettings, planned_files: Sequence[PlannedFile]) -> list[PlannedFile]:
    """The files of a table's first load. One that starts with the content of a decision's file gets that file's id."""
    first_parts = _first_parts(load)
    result = []
    for planned in planned_files:
        file = planned.arrival.file
        for size, delivery_id in sorted(first_parts[path_part(new_delivery_id("", file.key))]):
            if size < file.size and new_delivery_id(content_read(file.digest(size), settings), file.key) == delivery_id:
                planned = replace(planned, delivery_id=delivery_id, first_size=size)
        result.append(planned)
    return result


def _first_parts(load: Load) -> dict[str, set[tuple[int, str]]]:
    """The first size and the id of each file that has a decision here or downstream, by its id's `path_part`."""
    pipeline, found = load.run.pipeline, defaultdict(set)
    for name in {load.node.name, *pipeline.downstream([load.node.name])}:
        for decision in Decisions.of(load.run.lake, pipeline.nodes[name]).active.values():
            if (key := decision.row_key) and key.bronze_id and key.first_size:
                delivery_id, _ = delivery_and_place(key.bronze_id)
                found[path_part(delivery_id)].add((key.first_size, delivery_id))
    return found
