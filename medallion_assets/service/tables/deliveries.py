"""A page of a table's deliveries, newest first.

A bronze table's deliveries are the files in its ledger. Those of a silver table are the ones that it has profiled,
which are those that its own rows come from. The files of a table that is only joined in are not among them.
"""

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice

from medallion_assets.catalog.profiles.acceptances import acceptances
from medallion_assets.catalog.profiles.delivery import ProfiledDelivery
from medallion_assets.catalog.profiles.store import Profiles
from medallion_assets.catalog.state import state_of
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.service.browsing.results import Page, Paging
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.tables.audience import Audience
from medallion_quality.stability.profile import ColumnProfile
from medallion_resources.delta.lake import Lake


@dataclass(frozen=True)
class ShownDelivery:
    """One delivery, with only the values that its audience may see.

    `moment` is when a bronze table loaded it, and otherwise the time that it is about. `rows` is None if the ledger
    does not say, and counts the `malformed` records too. `columns` are its profile, and `anomalies` are sentences.
    If it `is_after_join`, then `rows` leaves out those that the table's inner join has dropped.
    """

    name: str
    moment: dt.datetime
    rows: int | None
    malformed: int = 0
    columns: tuple[ColumnProfile, ...] = ()
    anomalies: tuple[str, ...] = ()
    is_accepted: bool = False
    is_after_join: bool = False


def deliveries_of(lake: Lake, node: Node, audience: Audience, paging: Paging) -> Page[ShownDelivery]:
    """A page of the table's deliveries. A gold table has none, nor has a bronze table whose source is not files."""
    return _profiled(lake, node, audience, paging) if node.is_profiled else _loaded_files(lake, node, paging)


def loading_tables(pipeline: Pipeline, lake: Lake, node: Node, files: Collection[str]) -> dict[str, str]:
    """For each of these files, the bronze table from which it can be withdrawn: this table, or one upstream of it.

    A file that none of them has loaded, or that several have, is left out.
    """
    tables: dict[str, list[str]] = {file: [] for file in files}
    for name in pipeline.upstream([node.name]) if files else ():
        if pipeline.nodes[name].file_source:
            for file in tables.keys() & (each.shown for each in state_of(lake.open(name)).loads.deliveries):
                tables[file].append(name)
    return {file: names[0] for file, names in tables.items() if len(names) == 1}


def _loaded_files(lake: Lake, node: Node, paging: Paging) -> Page[ShownDelivery]:
    ledger = state_of(lake.open(node.name)).loads.deliveries
    files = []
    for each in ledger[::-1][paging.offset : paging.end]:
        loaded_at = dt.datetime.fromtimestamp(each.loaded_at / 1e6, dt.UTC)
        files.append(ShownDelivery(each.shown, loaded_at, each.records, each.rows_malformed or 0))
    return Page(tuple(files), len(ledger))


def _profiled(lake: Lake, node: Node, audience: Audience, paging: Paging) -> Page[ShownDelivery]:
    """A page of the deliveries that the table has profiled. It is read again if an update gets in between."""
    while True:
        table = lake.open(node.name)
        profiles = Profiles.of(table)
        if table is None:
            return Page()
        total = sum(file.profiles for file in profiles.index.files)
        found = _page_of(profiles, paging)
        expected = max(0, min(paging.limit, total - paging.offset))
        if (
            len(found) == expected or table.is_latest()
        ):  # Otherwise an update has replaced a file of profiles meanwhile.
            break

    mask = mask_of(lake, node, audience.show_sensitive)
    accepted = acceptances(lake, node) if any(each.anomalies for each in found) else {}
    deliveries = []
    for stored in found:
        masked = stored.with_sensitive(mask.columns)
        delivery = masked if audience.sees_quotes else masked.without_values()
        profile = delivery.profile
        deliveries.append(
            ShownDelivery(
                profile.delivery,
                profile.moment,
                profile.rows,
                columns=profile.columns,
                anomalies=tuple(anomaly.sentence for anomaly in delivery.anomalies),
                is_accepted=delivery.id in accepted,
                is_after_join=UNMATCHED in node.checks,
            )
        )
    return Page(tuple(deliveries), total)


def _page_of(profiles: Profiles, paging: Paging) -> list[ProfiledDelivery]:
    """A page of the profiles, newest first. The files that have only newer ones are not read."""
    files, offset = list(profiles.index.files), paging.offset
    while files and offset >= files[-1].profiles:
        offset -= files.pop().profiles
    return list(islice(replace(profiles, parts=files).newest_first(), offset, offset + paging.limit)) if files else []
