"""`medallion columns`: bringing the columns file up to date with the data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from medallion_assets.catalog.events.finding import is_event_log
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.marks.declaring import unmatched
from medallion_assets.service.checking.columns_file import Listing
from medallion_assets.service.checking.source_columns import SourceColumns
from medallion_assets.service.checking.sources import Sources
from medallion_resources.delta.lake import Lake
from medallion_resources.sources.column_names import PROVENANCE


@dataclass(frozen=True)
class ListedTable:
    """What has become of one table's entry. It is `kept` or `unknown` if the table has no data here.

    `detail` says how an entry has changed, or why the table's columns were not found.
    """

    table: str
    status: Literal["added", "changed", "unchanged", "kept", "unknown"]
    detail: str | None = None


def updated_listing(
    pipeline: Pipeline, lake: Lake, listing: Listing, also: Collection[str] = ()
) -> tuple[Listing, Sequence[ListedTable]]:
    """The listing with the columns that the pipeline's sources have in the data, and what has become of each entry.

    `also` names tables to list that are no sources. No entry is removed, since it may be another pipeline's.
    """
    sources, updated, results = Sources(pipeline, lake, listing), dict(listing), []
    for name in sources.tables_to_list(also):
        if is_event_log(lake, pipeline, name):
            continue
        entry, found = sources.listed_name(name), sources.columns_in_data(name)
        status: Literal["kept", "unknown"] = "kept" if entry in listing else "unknown"
        if found is None:
            results.append(ListedTable(entry, status, _why_not_found(sources, name)))
            continue
        if marks := _marks_without_column(pipeline, name, found):
            detail = f"it has no column for the sensitive {', '.join(marks)}, so its header may be a row of values"
            results.append(ListedTable(entry, status, detail))
            continue
        updated[entry] = found.listed()
        if entry not in listing:
            results.append(ListedTable(entry, "added"))
        elif differences := found.differences_from(SourceColumns.of_listed(listing[entry], name in pipeline.bronze)):
            results.append(ListedTable(entry, "changed", "; ".join(differences)))
        else:
            results.append(ListedTable(entry, "unchanged"))
    return updated, results


def _marks_without_column(pipeline: Pipeline, name: str, found: SourceColumns) -> list[str]:
    """The columns that a bronze table marks as sensitive and does not have, as when its file lacks a header."""
    if name not in pipeline.bronze:
        return []
    return unmatched(pipeline.nodes[name].table.marks.sensitive, [*found.types, *PROVENANCE])


def _why_not_found(sources: Sources, name: str) -> str | None:
    if name not in sources.pipeline.bronze:
        return f"there is no Delta table at {sources.lake.location(name)}"
    sample = sources.sample(name)
    # The reason may quote the file, so it is left to `check`, which masks sensitive values.
    return "its files cannot be read, and `medallion check` says why" if sample.has_unreadable_file else sample.problem
