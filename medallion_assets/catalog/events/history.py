"""Putting together what the lake's history has about each update of some tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from medallion_assets.catalog.rule_history import RULE_RESULTS, RuleHistory, Summary, summaries_in
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.renames import name_today


@dataclass(frozen=True)
class PastUpdate:
    """One update of the table that has this full name today, with its rows in the rule history."""

    table: str
    summary: Summary
    rule_results: list[dict[str, Any]]


def updates_of(lake: Lake, tables: Sequence[str]) -> Iterator[PastUpdate]:
    """Yield the updates of the tables with these full names, failed ones too.

    Databricks has no table like `<table>_files`, which loads a Lakeflow query's files. So only the failures of such a
    table are yielded.
    """
    history = lake.open(RULE_RESULTS)
    failures = defaultdict(list)
    for failure in summaries_in(history) if history else ():
        ended_at_ns = int(failure.ended_at.timestamp() * 1e9)
        failures[name_today(lake.record.renames, failure.table, ended_at_ns)].append(failure)

    rule_history = RuleHistory(lake, history, map(lake.names.local_name, tables))
    for table in tables:
        name = lake.names.local_name(table)
        stored = lake.open(name)
        loads_files = stored is not None and stored.folders.table == stored.folders.restricted
        committed = summaries_in(stored) if stored and not loads_files else ()
        summaries = [*committed, *failures[table]]
        results_by_time = defaultdict(list)
        for row in rule_history.entries_of(name) if not loads_files else ():
            results_by_time[row["updated_at"]].append(row)
        for summary in summaries:
            yield PastUpdate(table, summary, results_by_time.pop(summary.ended_at, []))
        # The rule history outlasts Delta's logs, so older updates are known by their rule results alone.
        for time, rows in results_by_time.items():
            summary = Summary(rows[0]["run_id"], table, rows[0]["operation"], rows[0]["status"], time, time)
            yield PastUpdate(table, summary, rows)
