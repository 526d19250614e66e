"""Acceptances: the decisions that a delivery is right in spite of its anomalies.

They are stored with the table's other decisions, in `<table>_fixes`, so they outlive a full refresh.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.catalog.decisions import Action, Decision, Decisions, Signature, open_fixes_table
from medallion_assets.model.node import Node
from medallion_resources.delta.lake import Lake
from medallion_resources.storage.recent import Recent

# The key of the delivery's id in a decision's `detail`.
_DELIVERY = "delivery"
# By the Delta id and the version of a table of decisions.
_read: Recent[Mapping[str, Decision]] = Recent(256)


def decision_about(delivery_id: str, name: str, action: Action, signature: Signature) -> Decision:
    return signature.decide(action, None, name, detail={_DELIVERY: delivery_id})


def acceptances(lake: Lake, node: Node) -> Mapping[str, Decision]:
    """The table's acceptances that have not been undone, by the ids of their deliveries."""
    table = open_fixes_table(lake, node)
    if table is None:
        return {}
    key = (table.location.address, table.id, table.version)
    active = _read.get(key)
    if active is None:
        actions = pa.array(["accept", "undo_accept"])
        history = Decisions.in_table(table, lambda rows: pc.is_in(rows["action"], actions)).history
        last = {str(each.detail[_DELIVERY]): each for each in history}
        active = {delivery_id: each for delivery_id, each in last.items() if each.action == "accept"}
        _read.put(key, active)
    return active
