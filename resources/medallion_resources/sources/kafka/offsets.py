"""Working out which messages to read, from what a table has loaded and what the cluster has now.

Offsets have gaps: a transaction's marker takes an offset, and so do aborted and compacted messages. So a gap among the
messages that are read means nothing. Messages are lost only if a partition no longer covers the offset to go on from.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from medallion_resources.sources.kafka.settings import KafkaSettings

# A topic's name, and the number of one of its partitions.
PartitionKey = tuple[str, int]


@dataclass(frozen=True)
class Partition:
    """A partition as the cluster has it now, with the offsets from `low` up to, but without, `end`.

    `end` is before any transaction that is still open. A topic that is deleted and made again has another `topic_id`.
    """

    topic_id: str
    low: int
    end: int


@dataclass(frozen=True)
class Position:
    """How far a table has read one partition. The positions of all its partitions are stored as the table's offset.

    It has loaded this many `messages`, between the offset `first` and the offset `next`, at which it goes on.
    """

    topic: str
    partition: int
    topic_id: str
    first: int
    next: int
    messages: int = 0

    @property
    def key(self) -> PartitionKey:
        return self.topic, self.partition

    def __str__(self) -> str:
        return f"partition {self.partition} of the topic {self.topic}"


@dataclass(frozen=True)
class ReadPlan:
    """What one load reads: each partition in `ends`, from its position up to that offset.

    `losses` describe the messages that the table has not loaded, and that are gone. The positions are past those.
    """

    positions: dict[PartitionKey, Position]
    ends: dict[PartitionKey, int]
    losses: list[str]

    @property
    def ranges(self) -> dict[PartitionKey, range]:
        """The offsets to read, for each partition that has any."""
        ranges = {key: range(self.positions[key].next, end) for key, end in self.ends.items()}
        return {key: offsets for key, offsets in ranges.items() if offsets}

    def positions_after(self, counts: Mapping[PartitionKey, int]) -> list[Position]:
        """The positions once the plan has been carried out. `counts` has the messages that each partition gave."""
        return [
            replace(each, next=self.ends.get(key, each.next), messages=each.messages + counts.get(key, 0))
            for key, each in sorted(self.positions.items())
        ]


def topic_ids(offset: object) -> set[str]:
    """The ids of the topics in a table's stored offset. There are none if its source is not Kafka."""
    positions = offset if isinstance(offset, list) else []
    return {each["topic_id"] for each in positions if isinstance(each, dict) and each.get("topic_id")}


def first_positions(
    partitions: Mapping[PartitionKey, Partition], offsets: Mapping[PartitionKey, int]
) -> list[Position]:
    """The positions of a table that has read nothing yet, and starts at these offsets."""
    return [Position(*key, each.topic_id, offsets[key], offsets[key]) for key, each in partitions.items()]


def plan_read(settings: KafkaSettings, stored: Sequence[Position], now: Mapping[PartitionKey, Partition]) -> ReadPlan:
    """Compare a table's positions with the partitions that its source has now.

    The position of a partition that the source no longer reads is kept, in case the source reads it again one day.
    """
    positions, losses = {each.key: each for each in stored}, []
    for key, partition in now.items():
        position = positions.get(key) or _of_new_partition(settings, key, partition, stored)
        positions[key], loss = _past_loss(position, partition)
        losses += [loss] if loss else []
    for position in stored:
        if position.key not in now and settings.reads_partition(*position.key) and position.topic_id:
            losses.append(f"{position} has been deleted")
            positions[position.key] = replace(position, topic_id="")  # So this loss is reported once.
    return ReadPlan(positions, {key: partition.end for key, partition in now.items()}, list(dict.fromkeys(losses)))


def _of_new_partition(
    settings: KafkaSettings, key: PartitionKey, partition: Partition, stored: Sequence[Position]
) -> Position:
    """The offset at which to start a partition that the table has not read yet.

    A partition that was added to a topic which the table reads already starts at offset 0, so that the loss of any of
    its messages is noticed. Any other partition starts at the oldest message that the broker still has.
    """
    was_added = settings.partitions is None and any(each.topic_id == partition.topic_id for each in stored)
    start = 0 if was_added else partition.low
    return Position(*key, partition.topic_id, start, start)


def _past_loss(position: Position, partition: Partition) -> tuple[Position, str | None]:
    """Return the nearest position at which the partition can be read, and what is lost by going there."""
    if position.topic_id != partition.topic_id:
        anew = replace(position, topic_id=partition.topic_id, first=partition.low, next=partition.low)
        return anew, f"the topic {position.topic} has been deleted and made again, or is in another cluster"
    if position.next < partition.low:
        loss = f"the offsets {position.next} to {partition.low - 1} of {position} were deleted before they were loaded"
        return replace(position, next=partition.low), loss
    if position.next > partition.end:
        loss = f"{position} ends at offset {partition.end}, before offset {position.next}, at which the table is"
        return replace(position, next=partition.end), loss
    return position, None
