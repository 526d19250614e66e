"""Saying what a recovery's outcomes mean to a steward, who has a page and no command line."""

from dataclasses import replace

from medallion_assets.corrections.erasing.malformed import ADVICE_ON_MALFORMED
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import MOST_LISTED_ROWS, ListedRow, Outcome
from medallion_assets.service.actions.planning import OpenTable
from medallion_assets.service.actions.requests import EraseSources, EraseValue, Request, Undo, WithdrawFile
from medallion_assets.service.actions.results import Action, Effect, StillBroken, TableStep
from medallion_assets.service.browsing.layouts import broken_rule
from medallion_assets.service.browsing.results import Page, RowFilter
from medallion_assets.service.own_words import own_words
from medallion_quality.masking import Mask


def step_of(node: Node, outcome: Outcome | None) -> TableStep:
    """The step of a table that has ended with this outcome, or that has just started if there is none."""
    if outcome is None:
        return TableStep(node.name, "running")
    stopped_by = [result.name for result in outcome.results if result.stops and outcome.status == "failed"]
    return TableStep(
        node.name,
        outcome.status,
        outcome.rows_written,
        outcome.rows_removed,
        outcome.rows_quarantined,
        tuple(broken_rule(node, name) for name in stopped_by if name in node.checks),
        outcome.message,
        tuple(outcome.notes),
    )


def effect_of(node: Node, outcome: Outcome) -> Effect:
    """The effect of an operation on its own table."""
    rows = outcome.rows_decided or outcome.rows_removed or outcome.rows_read
    if outcome.still_held is None:
        return Effect(rows)
    held = outcome.still_held
    most_frequent_first = sorted(held.by_rule.items(), key=lambda pair: -pair[1])
    still_broken = tuple(StillBroken(broken_rule(node, name), count) for name, count in most_frequent_first)
    return Effect(rows, held.of_rows - held.rows, held.rows, still_broken, max(0, outcome.rows_decided - held.of_rows))


def with_rows(action: Action, table: OpenTable, picked_ids: tuple[str, ...], outcome: Outcome) -> Action:
    """The action with the first rows that its dry run, which had this `outcome`, has touched."""
    if action.kind == "erase":
        return replace(action, erased_rows=Page(_erased_rows(table, outcome), outcome.rows_removed))
    ids = tuple(row.id for row in outcome.listed_rows) or picked_ids[:MOST_LISTED_ROWS]
    if not ids:
        return action
    rows = table.browser.rows_with_ids(table.node, ids)
    new_values = {row.id: row.new_values for row in outcome.listed_rows if row.new_values}
    total = outcome.rows_decided or len(picked_ids)
    return replace(action, rows=Page(rows, total), new_values=new_values)


def _erased_rows(table: OpenTable, outcome: Outcome) -> tuple[ListedRow, ...]:
    """The bronze rows that an erasure lists. Those that the table's inner join has dropped are masked."""
    if UNMATCHED not in table.node.checks or table.overrides.show_sensitive:
        return tuple(outcome.listed_rows)
    unmatched = table.browser.row_ids(table.node, RowFilter(status=None, cause=UNMATCHED))
    # A row that has come through another table has its bronze row's id, and then a digest.
    bronze_ids = {*unmatched, *(row_id.rpartition("-")[0] for row_id in unmatched)}
    return tuple(
        replace(row, values=Mask(row.values).row(row.values)) if row.id in bronze_ids else row
        for row in outcome.listed_rows
    )


def refusal_of(outcome: Outcome) -> str:
    """Why an operation has changed nothing, as a sentence."""
    if outcome.status == "skipped":
        return f"{outcome.table} cannot be changed now: it is {outcome.message}."
    if outcome.status != "failed":
        return " ".join([f"There is nothing to do: {outcome.message}.", *outcome.notes])
    return outcome.message.replace(ADVICE_ON_MALFORMED, "Choose what to do with those.")


def other_ways(request: Request, refused: Outcome) -> dict[str, Request]:
    """The requests that would get past a refusal, by their labels. The command line has an option for each."""
    if isinstance(request, EraseValue) and ADVICE_ON_MALFORMED in refused.message:
        return {
            "Also erase the malformed records whose text has the value": replace(request, malformed="erase"),
            "Keep the malformed records": replace(request, malformed="keep"),
        }
    advises_rebuild = any("--rebuild" in own_words(line) for line in refused.message.splitlines())
    if isinstance(request, WithdrawFile | EraseValue | EraseSources | Undo) and advises_rebuild:
        return {"Allow those tables to be rebuilt": replace(request, rebuild=True)}
    return {}
