"""Rows that a person has picked without SQL, and the tests that they are still as that person has seen them.

An operation makes these tests within its update. If another run commits in between, the update starts again and so do
the tests. So they hold for the table version that the operation's own commit follows.
"""

import datetime as dt
import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from medallion_assets.catalog.decisions import Action, Decision, Decisions
from medallion_assets.ingest.files.withdrawals import withdrawn_deliveries
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_quality.spelling import counted

_DID: dict[Action, str] = {
    "fix": "fixed",
    "undo_fix": "undid the fix of",
    "dismiss": "dismissed",
    "undo_dismiss": "undid the dismissal of",
    "withdraw": "withdrew",
    "undo_withdraw": "brought back",
    "erase": "erased",
    "erase_withdrawn": "erased what was left of",
    "replay": "replayed",
    "accept": "accepted",
    "undo_accept": "undid the acceptance of",
}


@dataclass(frozen=True, repr=False)
class RowChoice:
    """What a sheet asks for one row: `new_values` by column, or its dismissal. `place` says where the sheet does so."""

    new_values: Mapping[str, str | None] = field(default_factory=dict)
    dismisses: bool = False
    comment: str | None = None
    place: str = ""


@dataclass(frozen=True, repr=False)
class Picked:
    """What a page says of a correction, in place of SQL. Dagster stores none of it. The default picks nothing."""

    # The held rows to fix, dismiss or replay.
    row_ids: Sequence[str] = ()
    # A fix's new values, by column. They are text or NULL, and never read as SQL.
    new_values: Mapping[str, str | None] = field(default_factory=dict)
    # A sheet has these in place of `new_values`: a choice for each of the rows, by its id.
    choices: Mapping[str, RowChoice] = field(default_factory=dict)
    # Whether the person may not have seen the old values. A new value that equals the old one is then a fix like any
    # other, because leaving it out would confirm a guess.
    may_replace_masked: bool = False
    # The positions of the bronze rows to erase.
    positions: Sequence[int] = ()
    # For an undo: the update that has recorded the decisions to take back.
    undoes: int | None = None
    # The update of the table's latest decision when the person looked, or 0 if it had none.
    seen: int | None = None
    # `Outcome.matched` of the dry run that the person has confirmed.
    matched: str = ""

    @property
    def has_rows(self) -> bool:
        return bool(self.row_ids or self.positions or self.undoes)

    def require_no_decision_since(self, run: Run, node: Node, subjects: Collection[str]) -> None:
        """Raise `Refused` if anyone has decided about these row ids or files since the person looked."""
        if self.seen is None:
            return
        wanted = set(subjects)
        later = [each for each in Decisions.since(run.lake, node, self.seen).history if each.subject in wanted]
        if later:
            raise Refused(f"is left as it was: since the preview, {in_words(later)}.")

    def require_same_matches(self, keys: Iterable[object], noun: str) -> str:
        """Return a digest of the keys of what the operation has matched. Raise `Refused` if the dry run had another."""
        digest = hashlib.sha256(repr(sorted(map(str, keys))).encode()).hexdigest()
        if self.matched and self.matched != digest:
            raise Refused(f"is left as it was: other {noun} match now than in the preview. Start again to see them.")
        return digest

    def require_all_held(self, run: Run, node: Node, held_ids: Collection[str]) -> None:
        """Raise `Refused` unless all picked rows are among the `held_ids`, and nobody has decided about one since."""
        self.require_no_decision_since(run, node, self.row_ids)
        if missing := set(self.row_ids) - set(held_ids):
            count = f"{counted(len(missing), 'picked row')} {'is' if len(missing) == 1 else 'are'} no longer held"
            raise Refused(f"is left as it was: {count}. {why_not_held(run, node, missing)}")

    def decisions_to_undo(self, decisions: Decisions, action: Action) -> list[Decision]:
        """The decisions of the update that is to be undone. Raises `Refused` if later ones have replaced any."""
        own = [each for each in decisions.history if each.update == self.undoes and each.action == action]
        if not own:
            raise Refused("is left as it was: its history has no such decision. Its rows may have been erased.")
        later = []
        for decision in own:
            standing = decisions.standing.get(decision.subject, [])
            if not any(each is decision for each in standing):
                subjects = {each.subject for each in own}
                undos = [
                    each
                    for each in decisions.history
                    if each.subject in subjects and each.action == f"undo_{action}" and each.update > decision.update
                ]
                raise Refused(f"is left as it was: {in_words(undos)}.")
            later += [each for each in standing if each.update > decision.update]
        if later:
            raise Refused(f"is left as it was: after that, {in_words(later)}. Undo that first.")
        return own


NOTHING_PICKED = Picked()


def why_not_held(run: Run, node: Node, row_ids: Collection[str]) -> str:
    """A sentence on what has become of rows that were held: who has decided about them, if anyone has."""
    decisions = [each[-1] for each in Decisions.about_rows(run.lake, node, list(row_ids)).standing.values() if each]
    for name in run.pipeline.bronze:
        of_bronze = Decisions.withdrawals_and_erasures(run.lake, run.pipeline.nodes[name])
        decisions += [each for each in of_bronze.erasures if each.row_id in row_ids]
        for withdrawal in (each for standing in of_bronze.standing.values() for each in standing):
            prefixes = tuple(f"{each.id}-" for each in withdrawn_deliveries(Decisions([withdrawal])))
            if prefixes and any(row_id.startswith(prefixes) for row_id in row_ids):
                decisions.append(withdrawal)
    return f"{in_words(decisions)}." if decisions else "A replay or a later update has released or replaced such rows."


def in_words(decisions: Sequence[Decision]) -> str:
    """The latest of these decisions, such as "steward dismissed 2 rows at 2026-03-15 09:30:00 UTC (test rows)"."""
    last = max(decisions, key=lambda each: each.update)
    count = sum((each.update, each.action) == (last.update, last.action) for each in decisions)
    subject = counted(count, "row") if last.row_id else last.file
    reason = f" ({last.reason})" if last.reason else ""
    time = last.decided_at.astimezone(dt.UTC)
    return f"{last.decided_by} {_DID[last.action]} {subject} at {time:%Y-%m-%d %H:%M:%S} UTC{reason}"
