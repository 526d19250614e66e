"""The checks that tables get without declaring them."""

from collections.abc import Iterator

from medallion_assets.model.tables import Table
from medallion_quality.rules import Action, Notice, Result, Rule

WELL_FORMED = "well_formed"
FILES_LOADED = "files_loaded"
FILES_DISTINCT = "files_distinct"
COLUMNS_UNCHANGED = "columns_unchanged"
DEFINITION_UNCHANGED = "definition_unchanged"
WITHIN_TOLERANCE = "within_tolerance"
FRESH = "fresh"
UNMATCHED = "join_matched"


def of_table(table: Table, joins: bool) -> Iterator[Rule]:
    if source := table.source:
        yield Rule(name=WELL_FORMED, action=source.on_malformed, text="each record is valid, and fits its header")
        yield Notice(name=FILES_LOADED, action="warn", text="no file is held back")
        yield Notice(name=FILES_DISTINCT, action="warn", text="no file repeats the content of another")
        action: Action = "fail" if source.on_new_columns == "fail" else "warn"
        yield Notice(name=COLUMNS_UNCHANGED, action=action, text="no column is new or missing")
    elif table.incremental:
        if joins:
            yield Rule(name=UNMATCHED, action="warn", text="no inner join leaves a new row unmatched")
        yield Notice(name=DEFINITION_UNCHANGED, action="warn", text="all rows were judged by today's definition")
    if table.versions:
        yield table.versions.distinct
    if table.tolerance:
        text = f"at most {table.tolerance} of an update are quarantined"
        yield Rule(name=WITHIN_TOLERANCE, action="warn", text=text, tolerance=table.tolerance, where=str(table.origin))
    if table.freshness:
        yield Notice(name=FRESH, action="warn", text=f"the newest data is at most {table.freshness.max_age} old")


def within_tolerance(rule: Rule, rows: int, quarantined: int) -> Result:
    """Rows within the tolerance are counted by the rules that they broke, and do not fail this check as well."""
    result = Result.of(rule, rows, quarantined)
    return result if result.stops else Result.of(rule, rows, 0)
