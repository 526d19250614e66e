"""The step of the update pipeline that profiles each new delivery, after its rows are validated and before the commit.

A delivery is profiled once, when its rows first reach the table's rules. Rows of it that come later, as after a replay
upstream, change nothing. The figures are read from the staged files, so the engine runs no further job.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from medallion_assets.analysis.trace import PROFILED_ROW
from medallion_assets.catalog.layout.state_fields import ProfileIndex, Retraction, State
from medallion_assets.catalog.marks.sensitive import columns_to_keep_no_values_of
from medallion_assets.catalog.profiles.delivery import DeliveryKey, ProfiledDelivery
from medallion_assets.catalog.profiles.store import Profiles
from medallion_assets.model.run import Run
from medallion_assets.update.planning.plan import Plan
from medallion_assets.update.profiling.measuring import Measured, measure, sample_rows
from medallion_assets.update.profiling.sampling import UNTRACED, Wanted
from medallion_assets.update.profiling.sources import Source, sources_of
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_quality.spelling import visible
from medallion_quality.stability.moments import moment_of
from medallion_quality.stability.profile import Profile, kind_of
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW, batch_and_place
from medallion_resources.delta.update import Update
from medallion_resources.sources.files.ledger import Delivery
from medallion_resources.sources.files.listing import modified_at


@dataclass(frozen=True)
class Profiled:
    """The profiles of an update's `new` deliveries in the order of their moments, and the `earlier` ones that stay."""

    earlier: Profiles
    new: Sequence[ProfiledDelivery] = ()
    # Whether the update has rows that may be of a new delivery, and that are in no profile.
    has_unprofiled_rows: bool = False

    def stored_in(self, update: Update, state: State) -> State:
        """Return the state that stores these profiles if the update commits it."""
        return replace(state, profiles=self.earlier.with_added(self.new).attached_to(update))


def stored_profiles(run: Run, plan: Plan) -> Profiled:
    """Return the table's profiles for an update that brings no delivery, such as a replay or a backfill."""
    if not plan.node.is_profiled:
        return Profiled(Profiles())
    return Profiled(Profiles.of(plan.stored).with_sensitive(columns_to_keep_no_values_of(run.lake, plan.node.name)))


def profile_deliveries(run: Run, plan: Plan, staged: StagedRows, is_partial: bool) -> Profiled:
    """Return the table's profiles after a refresh. It `is_partial` if it recomputes only the changed groups."""
    if not plan.node.is_profiled:
        return Profiled(Profiles())
    sensitive = columns_to_keep_no_values_of(run.lake, plan.node.name)
    sources = sources_of(run.lake, plan)
    earlier = _profiles_that_stay(plan, sources, is_partial).with_sensitive(sensitive)
    last_batches = {number: _last_profiled(plan, earlier, source) for number, source in sources.items()}
    is_traced = bool(sources) and all(branch.traced for branch in staged.validated.branches)
    try:
        new = _new_profiles(run, plan, staged, sources, last_batches)
    except Exception as error:  # The error's text may quote a row, so it is left out.
        logging.getLogger(__name__).warning(f"{plan.node.name}: its new rows have no profile: {type(error).__name__}.")
        new, is_traced = [], False
    if sensitive:
        new = [delivery.with_sensitive(sensitive) for delivery in new]
    new.sort(key=lambda delivery: (delivery.profile.moment, delivery.key))

    last_batches |= {number: source.state.loads.last_batch for number, source in sources.items() if source.is_direct}
    for number, batch in (delivery.key for delivery in new):
        last_batches[number] = max(last_batches[number], batch)
    epochs = {number: source.state.epoch for number, source in sources.items()}
    index = replace(earlier.index, last_batches=earlier.index.last_batches | last_batches, epochs=epochs)
    has_unprofiled_rows = bool(staged.kept) and not (new or is_traced)
    return Profiled(replace(earlier, index=index), new, has_unprofiled_rows)


def _profiles_that_stay(plan: Plan, sources: Mapping[int, Source], is_partial: bool) -> Profiles:
    """Return the stored profiles that the update builds on. With none, each delivery among its rows is profiled."""
    stored = Profiles.of(plan.stored)
    if plan.node.table.kind.is_incremental:
        return Profiles() if plan.from_scratch else _after(stored, plan.retractions)

    # A recomputed table sees its old deliveries again and again, and keeps their profiles while those still hold.
    has_other_sources = stored.index.epochs != {number: source.state.epoch for number, source in sources.items()}
    if not is_partial:
        is_outdated = plan.request.full_refresh or plan.redefined or plan.retractions or has_other_sources
        return Profiles() if is_outdated else stored
    if has_other_sources:  # The changed groups have only a part of each old delivery, so the history starts after now.
        last_batches = {number: source.state.loads.last_batch for number, source in sources.items()}
        return Profiles(index=ProfileIndex(last_batches=last_batches))
    if any(each.erases for each in plan.retractions):  # A join may have put an erased value into any delivery's rows.
        stored = stored.edited(ProfiledDelivery.without_values)
    return _after(stored, plan.retractions)


def _after(profiles: Profiles, retractions: Sequence[Retraction]) -> Profiles:
    """Return the profiles without the withdrawn deliveries, and without the values of those that had an erased row."""
    withdrawn = {(each.removed.table, batch) for each in retractions for batch in each.removed.deliveries}
    profiles = profiles.edited(lambda _: None, withdrawn)
    if erased := [each.removed for each in retractions if each.erases]:
        touched = {(rows.table, batch_and_place(position)[0]) for rows in erased for position in rows.positions}
        profiles = profiles.edited(ProfiledDelivery.without_values, touched)
        profiles = profiles.edited(ProfiledDelivery.without_quotes, only_anomalous=True)
    return profiles


def _last_profiled(plan: Plan, earlier: Profiles, source: Source) -> int:
    """The batch after which a source's deliveries are new. The table may have read some before it kept profiles."""
    if source.number in earlier.index.last_batches:
        return earlier.index.last_batches[source.number]
    cursor = plan.kept.inputs.get(source.name)
    return (cursor.batch or 0) if cursor else 0


def _new_profiles(
    run: Run, plan: Plan, staged: StagedRows, sources: Mapping[int, Source], last_batches: Mapping[int, int]
) -> list[ProfiledDelivery]:
    retractions = plan.retractions
    returned = frozenset((each.returned.table, batch) for each in retractions for batch in each.returned.deliveries)
    landed: dict[DeliveryKey, Delivery] = {}
    for number, source in sources.items():
        landed |= {(number, batch): file for batch, file in source.files_after(last_batches[number], returned).items()}

    # A table further upstream may give no rows at all, as when it is only joined. It counts just in a first load.
    is_first_load = not any(last_batches.values())
    counted = [source for source in sources.values() if source.is_direct or is_first_load]
    deliveries = sum(source.deliveries_after(last_batches[source.number]) for source in counted)
    measured = _measure(run, plan, staged, last_batches, returned, deliveries)
    expected = [key for key in landed if sources[key[0]].is_direct]
    if untraced := measured.pop(UNTRACED, None):
        # Such rows may be of any new delivery, so only a single one can be profiled.
        is_plain = len(expected) == 1 and not measured and plan.increments and not plan.static_flows
        measured = {expected[0]: untraced} if is_plain else {}
    elif all(branch.traced for branch in staged.validated.branches):
        measured = dict.fromkeys(expected, Measured(0, ())) | measured

    return [_delivery(key, sources[key[0]], landed.get(key), figures) for key, figures in measured.items()]


def _measure(
    run: Run,
    plan: Plan,
    staged: StagedRows,
    last_batches: Mapping[int, int],
    returned: frozenset[DeliveryKey],
    deliveries: int,
) -> dict[DeliveryKey, Measured]:
    files = [*staged.kept, *staged.rejected]
    if not files or not last_batches:
        return {}
    source_row = SOURCE_ROW if plan.node.table.kind.is_incremental else PROFILED_ROW
    columns = visible(staged.validated.columns.names)
    sampled = [name for name in columns if kind_of(files[0].schema.field(name).type) != "other"]
    wanted = Wanted(source_row, last_batches, returned, columns, sampled, sample_rows(deliveries, len(columns)))
    return measure(run.engine, files, wanted)


def _delivery(key: DeliveryKey, source: Source, file: Delivery | None, figures: Measured) -> ProfiledDelivery:
    """Name a delivery and date it. A source without files, such as Kafka, has one delivery for each load."""
    if file:
        name, path = file.shown, file.key
        delivery_id = file.id if file.records is not None else f"{file.id}+{file.last_row}"
        modified = datetime.fromtimestamp(modified_at(file.stamp) / 1e9, UTC)
    else:
        name, delivery_id, path = f"load {key[1]} of {source.name}", f"{key[0]}-{key[1]}", ""
        modified = datetime.now(UTC)
    profile = Profile(name, moment_of(path, figures.columns, modified), figures.rows, figures.columns)
    return ProfiledDelivery(key, delivery_id, profile, moment_without_rows=moment_of(path, (), modified))
