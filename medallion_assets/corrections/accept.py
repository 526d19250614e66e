"""Accepting deliveries that have anomalies, and undoing that.

An accepted delivery no longer fails `no_anomalies`, and joins the history that later deliveries are compared with.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from medallion_assets.catalog.decisions import Action, Decision, Decisions, Signature, decision_writes
from medallion_assets.catalog.profiles.acceptances import acceptances, decision_about
from medallion_assets.catalog.profiles.anomalies import blocked_deliveries, open_anomalies
from medallion_assets.catalog.profiles.store import Profiles
from medallion_assets.corrections.picked import NOTHING_PICKED, Picked
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.update.commit import Change, commit_change, with_decisions
from medallion_assets.update.retries import with_retries
from medallion_resources.delta.update import Update


@dataclass(frozen=True)
class Acceptance:
    """A request to accept the deliveries that `files` name, or all that have anomalies if it names none.

    With `undo`, their acceptances are taken back. `signature` says who asks, and why.
    """

    files: Sequence[str] = ()
    undo: bool = False
    signature: Signature = field(default_factory=Signature)
    picked: Picked = NOTHING_PICKED


def accept(run: Run, node: Node, request: Acceptance) -> Outcome:
    """Record the decisions. A table that the deliveries have blocked goes on with its next refresh."""

    def operate(update: Update) -> Outcome:
        # Both have the name of each delivery by its id.
        accepted = {delivery_id: each.file or "" for delivery_id, each in acceptances(run.lake, node).items()}
        waiting = {each.id: each.name for each in open_anomalies(run.lake, node) + blocked_deliveries(run.lake, node)}
        candidates = accepted if request.undo else waiting
        named = _named(run, node, request.files, waiting | accepted) if request.files else candidates
        chosen = {delivery_id: name for delivery_id, name in named.items() if delivery_id in candidates}
        request.picked.require_no_decision_since(run, node, list(named.values()))
        if request.picked.undoes:
            undone = request.picked.decisions_to_undo(
                Decisions.since(run.lake, node, request.picked.undoes - 1), "accept"
            )
            chosen = {key: name for key, name in chosen.items() if acceptances(run.lake, node)[key] in undone}
        matched = request.picked.require_same_matches(chosen, "deliveries")
        if not chosen:
            nothing = "no acceptance to undo" if request.undo else "no delivery waits to be accepted"
            if named and not request.undo:
                nothing = f"no anomaly to accept in {', '.join(named.values())}"
            return Outcome(node.name, "unchanged", "accept", message=nothing)

        action: Action = "undo_accept" if request.undo else "accept"
        decisions = [decision_about(key, name, action, request.signature) for key, name in chosen.items()]
        names = next(iter(chosen.values())) if len(chosen) == 1 else f"{len(chosen):,} deliveries"
        message = f"took back the acceptance of {names}" if request.undo else f"accepted {names}"
        outcome = Outcome(node.name, "updated", "accept", matched=matched, message=message)
        return _commit(update, run, node, outcome, decisions)

    return with_retries(run, node, "accept", operate)


def _named(run: Run, node: Node, files: Sequence[str], with_anomalies: Mapping[str, str]) -> dict[str, str]:
    """The deliveries that the files name. A file that names none of those `with_anomalies` may name a normal one."""
    named: dict[str, str] = {}
    for file in files:
        found = _matching(file, with_anomalies) or _matching(file, _normal_deliveries(run, node))
        if not found:
            # No similar name is suggested: that would be another day's delivery, whose fault the user would accept.
            raise Refused(f"has no delivery {file!r}. medallion status lists the deliveries that have anomalies.")
        if len(meant := sorted(set(found.values()))) > 1:
            raise Refused(f"has several files that {file!r} could mean: {', '.join(meant[:10])}. Give one of these.")
        named |= found
    return named


def _matching(typed: str, names: Mapping[str, str]) -> dict[str, str]:
    """The deliveries that a user may mean: by their whole name, or else by its end or by a longer path."""
    exact = {key: name for key, name in names.items() if name == typed}
    if exact:
        return exact
    return {key: name for key, name in names.items() if name.endswith(f"/{typed}") or typed.endswith(f"/{name}")}


def _normal_deliveries(run: Run, node: Node) -> dict[str, str]:
    profiles = Profiles.of(run.lake.open(node.name))
    return {each.id: each.profile.delivery for each in profiles.newest_first(has_anomalies=False)}


def _commit(update: Update, run: Run, node: Node, outcome: Outcome, decisions: Sequence[Decision]) -> Outcome:
    if update.before:
        return commit_change(update, run, node, with_decisions(update, node, Change(outcome), decisions))
    # The anomalies have blocked the table's first update, so there is no table to commit the decisions with.
    with Update(run.lake, node.fixes_name) as of_decisions:
        (write,) = decision_writes(of_decisions, node, decisions)
        of_decisions.append(write)
    return outcome
