"""Keeping withdrawn files out of a bronze table that has been dropped, and so has lost its ledger.

The table's decisions outlive it. So the record of a withdrawal has a copy of the ledger's entries for the file.
"""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from medallion_assets.catalog.decisions import Action, Decision, Decisions, Signature
from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.catalog.migrations.row_ids_format_2 import is_number_from_name
from medallion_resources.sources.files.ledger import Delivery, Survey

_DELIVERIES, _REPLACED_BY = "deliveries", "replaced_by"
_JSON = TypeAdapter(list[Delivery])
_MAY_BE_WITHDRAWN = (
    "a file of its name was withdrawn before the table was dropped, and it may be that file. "
    "Remove it or, to have it loaded, touch it"
)


def decisions_about(
    action: Action, deliveries: Sequence[Delivery], signature: Signature, replaced_by: str | None = None
) -> list[Decision]:
    """One decision for each file among these deliveries. `replaced_by` is a hash of the file that takes their place."""
    decisions = []
    for path in dict.fromkeys(each.shown for each in deliveries):
        parts = _JSON.dump_json([each for each in deliveries if each.shown == path]).decode()
        decisions.append(signature.decide(action, None, path, detail={_DELIVERIES: parts, _REPLACED_BY: replaced_by}))
    return decisions


def withdrawn_deliveries(decisions: Decisions) -> list[Delivery]:
    """The deliveries that are withdrawn, with batch numbers from 1 for the ledger of a new table."""
    withdrawn: dict[tuple[str, int], Delivery] = {}
    for decision in decisions.history:
        for delivery in _deliveries_of(decision):
            if decision.action == "withdraw":
                withdrawn[delivery.id, delivery.last_row] = delivery
            else:
                withdrawn.pop((delivery.id, delivery.last_row), None)
    in_order = sorted(withdrawn.values(), key=lambda delivery: delivery.loaded_at)
    return [replace(delivery, batch=batch) for batch, delivery in enumerate(in_order, 1)]


def replacement_of(delivery: Delivery, decisions: Decisions) -> str | None:
    """A hash of the file that took the place of this delivery when it was last withdrawn, if any did."""
    for decision in reversed(decisions.history):
        if any(each.id == delivery.id for each in _deliveries_of(decision)):
            return decision.detail[_REPLACED_BY]
    return None


def with_possibly_withdrawn_held_back(survey: Survey, loads: Loads, decisions: Decisions) -> Survey:
    """Hold back each new file that may be the file of a withdrawal whose record has only a path.

    Release 0.2.0 made such records. A file that has changed since the withdrawal is not the withdrawn one.
    """
    if is_number_from_name(loads.table_number):  # The table still has the ledger of that time.
        return survey
    latest = {each.file: each for each in decisions.history if each.action in ("withdraw", "undo_withdraw")}
    arrivals, held_back = [], dict(survey.held_back)
    for arrival in survey.arrivals:
        decision = latest.get(arrival.file.shown)
        has_only_path = decision is not None and decision.action == "withdraw" and not decision.detail
        if decision and has_only_path and arrival.file.modified <= decision.decided_at.timestamp() * 10**9:
            held_back[arrival.file] = _MAY_BE_WITHDRAWN
        else:
            arrivals.append(arrival)
    return replace(survey, arrivals=arrivals, held_back=held_back)


def _deliveries_of(decision: Decision) -> list[Delivery]:
    if decision.action not in ("withdraw", "undo_withdraw"):
        return []
    return _JSON.validate_json(decision.detail.get(_DELIVERIES) or "[]")
