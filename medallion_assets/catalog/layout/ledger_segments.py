"""Storing a bronze table's ledger so that a load writes little more than what it adds.

The state itself has only the latest few deliveries. The others are in *segments*: files that never change, and that the
state names. A delivery takes the place of one with the same batch number in an older segment, so a file that is moved
costs one entry too. A new segment takes in the newest ones that are not much larger than itself. A ledger of a million
files thus has at most 16 segments, and each entry is written again only about as often.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from pydantic import TypeAdapter

from medallion_assets.catalog.layout.state_fields import Loads
from medallion_assets.catalog.layout.state_manifests import FORMAT
from medallion_resources.delta.protocol.manifests import Manifest, Segment
from medallion_resources.sources.files.ledger import Delivery

# A state has fewer deliveries than this, and fewer of the files that its source leaves out.
_MOST_IN_STATE = 16


@dataclass(frozen=True)
class _Entries:
    """What a segment holds. Only the oldest segment has `existing_files`, which are those of `Loads`."""

    deliveries: list[Delivery] = field(default_factory=list)
    existing_files: dict[str, int] | None = None


@dataclass(frozen=True)
class SplitLedger:
    """A ledger as it is stored: `loads` for the state, the `kept` segments by their updates, and maybe a `new` one."""

    loads: Loads
    kept: tuple[int, ...] = ()
    new: Manifest | None = None


_ADAPTER = TypeAdapter(_Entries)
_parsed: weakref.WeakKeyDictionary[Segment, _Entries] = weakref.WeakKeyDictionary()


def with_segments(loads: Loads, segments: Sequence[Segment]) -> Loads:
    """The whole ledger, from the part that is in a state and the segments that the state names."""
    if not segments:
        return loads
    by_batch = _by_batch(segments) | {each.batch: each for each in loads.deliveries}
    deliveries = sorted(by_batch.values(), key=attrgetter("batch"))
    return replace(loads, deliveries=deliveries, existing_files=_existing_files(segments) or loads.existing_files)


def split_ledger(loads: Loads, segments: Sequence[Segment]) -> SplitLedger:
    """Decide how to store the ledger, given the segments of the table's state before."""
    has_many_existing = len(loads.existing_files or ()) >= _MOST_IN_STATE
    existing_files = loads.existing_files if has_many_existing else None
    in_state = replace(loads, existing_files=None) if has_many_existing else loads

    stored = _by_batch(segments)
    # A segment cannot take anything out. After a withdrawal, for example, all that remains is written again.
    if not stored.keys() <= {each.batch for each in loads.deliveries} or _existing_files(segments) != existing_files:
        segments, stored = [], {}
    unstored = [each for each in loads.deliveries if (same := stored.get(each.batch)) is not each and same != each]
    if len(unstored) < _MOST_IN_STATE and (segments or not existing_files):
        return SplitLedger(replace(in_state, deliveries=unstored), tuple(each.update for each in segments))

    kept, batches = list(segments), {each.batch for each in unstored}
    while kept and _size(kept[-1]) < 2 * len(batches):
        batches.update(each.batch for each in _entries(kept.pop()).deliveries)
    entries = _Entries([each for each in loads.deliveries if each.batch in batches], None if kept else existing_files)
    new = Manifest(FORMAT, _ADAPTER.dump_python(entries, mode="json", exclude_defaults=True))
    return SplitLedger(replace(in_state, deliveries=[]), tuple(each.update for each in kept), new)


def _by_batch(segments: Sequence[Segment]) -> dict[int, Delivery]:
    return {each.batch: each for segment in segments for each in _entries(segment).deliveries}


def _existing_files(segments: Sequence[Segment]) -> dict[str, int] | None:
    return _entries(segments[0]).existing_files if segments else None


def _size(segment: Segment) -> int:
    entries = _entries(segment)
    return len(entries.deliveries) + len(entries.existing_files or ())


def _entries(segment: Segment) -> _Entries:
    if segment not in _parsed:
        _parsed[segment] = _ADAPTER.validate_python(segment.manifest.content)
    return _parsed[segment]
