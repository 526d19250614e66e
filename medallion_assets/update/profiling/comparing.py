"""The check `no_anomalies` in the update pipeline: comparing each new delivery with the table's history.

The *history* has the latest deliveries that were normal or that a person has accepted. The anomalies are stored with
the profiles. With `expect_stable(on_violation="fail")`, they stop the update before its commit.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import islice

from medallion_assets.catalog.layout.sidecar_fields import BlockedDeliveries
from medallion_assets.catalog.marks.sensitive import sensitive_in_update
from medallion_assets.catalog.profiles.acceptances import acceptances
from medallion_assets.catalog.profiles.anomalies import describe_anomalies, open_anomalies
from medallion_assets.catalog.profiles.delivery import ProfiledDelivery
from medallion_assets.catalog.profiles.store import Profiles
from medallion_assets.catalog.sidecars import BLOCKED_DELIVERIES
from medallion_assets.model.errors import Refused
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import AnomalousDelivery
from medallion_assets.update.profiling.step import Profiled
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.stable import NO_ANOMALIES
from medallion_quality.stability.detection import find_anomalies_in_order
from medallion_quality.stability.history import HISTORY_LENGTH, Precedent
from medallion_quality.stability.settings import Stability
from medallion_resources.delta.lake import Lake

# Accepted deliveries are looked for among this many of the latest that have anomalies.
_MOST_SEARCHED = 2 * HISTORY_LENGTH


def compare_with_history(lake: Lake, node: Node, profiled: Profiled, settings: Stability) -> Profiled:
    """Return the profiles with the anomalies of the new deliveries.

    If the settings have been edited, the stored deliveries with open anomalies are compared again first.
    """
    assert node.stable
    earlier, comparison = profiled.earlier, node.stable.comparison
    is_edited = earlier.index.comparison != comparison
    if not (profiled.new or is_edited):
        return profiled
    accepted = acceptances(lake, node)
    if is_edited:
        still_open = [each for each in earlier.newest_first(has_anomalies=True) if each.id not in accepted]
        again = {each.key: each for each in _compared(still_open[::-1], earlier, settings, accepted)}
        earlier = earlier.edited(lambda delivery: again[delivery.key], again.keys())
        earlier = replace(earlier, index=replace(earlier.index, comparison=comparison))
    return replace(profiled, earlier=earlier, new=_compared(profiled.new, earlier, settings, accepted))


def require_no_anomalies(
    lake: Lake, node: Node, profiled: Profiled, results: Sequence[CheckResult], rows_read: int
) -> None:
    """Raise `Refused` if a new delivery has anomalies that nobody has accepted. `results` are the other checks'.

    Nothing is committed then, so the deliveries are kept in a sidecar file, where `medallion accept` finds them.
    """
    if profiled.has_unprofiled_rows:
        raise Refused(
            f"failed {node.stable}: its new rows cannot be traced to their deliveries, so they cannot be compared.\n"
            "  Nothing was written. Put expect_stable on a table whose rows each come from one landed row, or let it "
            "warn."
        )
    blocked = _to_keep_out(lake, node, profiled.new)
    if not blocked:
        if BLOCKED_DELIVERIES.read(lake, node.name):
            BLOCKED_DELIVERIES.clear(lake, node.name)
        return
    without_values = [each.masked(lambda _: True) for each in blocked]
    BLOCKED_DELIVERIES.write(lake, node.name, BlockedDeliveries(without_values))

    # A sentence that may quote a value would be withheld as a whole from a table with a sensitive column.
    shown = without_values if sensitive_in_update(lake, node.name) else blocked
    headline = f"failed {node.stable}: a delivery is unlike the earlier ones, so nothing was written."
    lines = [headline, *describe_anomalies(node, shown)]
    quotes = [each.summary(with_values=True) for each in shown if each not in without_values]
    result = CheckResult(NO_ANOMALIES, "fail", len(profiled.new) - len(blocked), len(blocked), stops=True)
    raise Refused("\n  ".join(lines), [*results, result], rows_read, quotes)


def _to_keep_out(lake: Lake, node: Node, deliveries: Sequence[ProfiledDelivery]) -> list[AnomalousDelivery]:
    """The deliveries with anomalies, except those that are accepted or are already published with a warning.

    A rebuild profiles the published ones again. To fail it would keep nothing out, and could hold up an erasure.
    """
    with_anomalies = [each for each in deliveries if each.anomalies]
    if not with_anomalies:
        return []
    known = {*acceptances(lake, node), *(each.id for each in open_anomalies(lake, node))}
    return [
        AnomalousDelivery(each.id, each.profile.delivery, each.anomalies, is_published=False)
        for each in with_anomalies
        if each.id not in known
    ]


def _compared(
    deliveries: Sequence[ProfiledDelivery], stored: Profiles, settings: Stability, accepted: Container[str]
) -> list[ProfiledDelivery]:
    """Return the deliveries with their anomalies. An accepted delivery keeps its own, in case that is undone."""
    if not deliveries:
        return []
    accepted_names = {each.profile.delivery for each in deliveries if each.id in accepted}
    profiles = [each.profile for each in deliveries]
    found = find_anomalies_in_order(profiles, _history(stored, accepted), settings, accepted_names)
    return [replace(each, anomalies=anomalies) for each, anomalies in zip(deliveries, found, strict=True)]


def _history(stored: Profiles, accepted: Container[str]) -> list[Precedent]:
    history = [Precedent(each.profile) for each in islice(stored.newest_first(has_anomalies=False), HISTORY_LENGTH)]
    if accepted:
        with_anomalies = islice(stored.newest_first(has_anomalies=True), _MOST_SEARCHED)
        history += [Precedent(each.profile, accepted=True) for each in with_anomalies if each.id in accepted]
    return history[::-1]
