"""Asking a Kafka cluster for its partitions and its messages, through confluent-kafka.

The consumer is assigned its partitions and offsets. It joins no group and commits nothing, so reading leaves no trace.
"""

import concurrent.futures
import contextlib
import datetime as dt
import functools
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from medallion_resources.errors import ResourceError
from medallion_resources.sources.kafka.columns import HEADERS_TYPE, Messages
from medallion_resources.sources.kafka.offsets import Partition, PartitionKey
from medallion_resources.sources.kafka.settings import EARLIEST, FIXED_OPTIONS, LATEST, KafkaSettings

Answer = TypeVar("Answer")

# The client's own log is off, since its errors reach the user through ours.
_CLIENT_DEFAULTS = {"client.id": "medallion", "log_level": "0", "reconnect.backoff.max.ms": "1000"}
_CONSUMER_DEFAULTS = {
    "group.id": "medallion",  # The client needs one, although it joins no group.
    "isolation.level": "read_committed",
    "check.crcs": "true",
    # A load reads only messages that are there already, so it has no reason to wait.
    "fetch.wait.max.ms": "10",
    "fetch.queue.backoff.ms": "10",
    "queued.max.messages.kbytes": "32768",
}
# A chunk ends after this many messages or seconds. The time bounds its size if the messages are large.
_CHUNK_MESSAGES, _CHUNK_SECONDS = 25_000, 0.1
_PAUSE_SECONDS = 0.05
# The names of errors that no waiting will mend. Those that start with `_` are the client's, and others the broker's.
_DENIED = ("_AUTHENTICATION", "TOPIC_AUTHORIZATION_FAILED")
# After these the client may go on behind a batch of messages, which would then be missing.
_UNREADABLE = ("_BAD_MSG", "_BAD_COMPRESSION", "_NOT_IMPLEMENTED", "INVALID_MSG")


class _Admin:
    """An admin client, with the errors that it has met in the background, such as a refused connection."""

    def __init__(self, options: Iterable[tuple[str, str]]) -> None:
        self.errors: list[KafkaError] = []
        config: dict[str, Any] = {**_CLIENT_DEFAULTS, **dict(options), "error_cb": self.errors.append}
        self.client = AdminClient(config)


# Sensors and continuous mode ask often, so a process keeps its connections.
_shared_admin = functools.lru_cache(maxsize=16)(_Admin)


class Cluster:
    """The cluster of one source. Any fault is raised as a `ResourceError`, whose message has no credentials.

    A broker has `timeout` seconds for each answer. If the cluster is `patient`, it also waits that long for a broker
    that is down or is starting. Otherwise it gives up as soon as no broker can be reached.
    """

    def __init__(self, settings: KafkaSettings, timeout: float, patient: bool) -> None:
        self._settings, self._patient = settings, patient
        self._options = settings.connection.values()
        self._timeout = timeout

    def partitions(self) -> dict[PartitionKey, Partition]:
        """Return the partitions that the source reads, as they are now."""
        topic_ids = self.topic_ids()
        lows = self._offsets(topic_ids, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
        ends = self._offsets(topic_ids, OffsetSpec.latest())  # type: ignore[no-untyped-call]
        return {key: Partition(topic_ids[key], lows[key], max(lows[key], ends[key])) for key in sorted(topic_ids)}

    def topic_ids(self) -> dict[PartitionKey, str]:
        """Return the id of the topic of each partition that the source reads. A topic that it names has to exist."""
        topics = list(self._settings.topics)
        if self._settings.pattern:
            listed = self._ask(lambda admin, seconds: admin.client.list_topics(timeout=seconds))
            topics = list(filter(self._settings.reads_topic, listed.topics))
        if not topics:
            return {}

        def describe(admin: _Admin, seconds: float) -> dict[str, Any]:
            return self._results(admin, admin.client.describe_topics(TopicCollection(topics), request_timeout=seconds))

        topic_ids = {
            (topic, partition.id): _as_hex(description.topic_id)
            for topic, description in self._ask(describe).items()
            for partition in description.partitions
            if self._settings.reads_partition(topic, partition.id)
        }
        start = self._settings.start
        for named in (self._settings.partitions or {}, start if isinstance(start, Mapping) else {}):
            for topic, partition in ((name, number) for name in named for number in named[name]):
                if topic in topics and (topic, partition) not in topic_ids:
                    raise ResourceError(
                        f"The source names partition {partition} of {topic}, and has no such partition."
                    )
        return topic_ids

    def starting_offsets(self, partitions: Mapping[PartitionKey, Partition]) -> dict[PartitionKey, int]:
        """Return the offset in each partition that the source's `start` stands for now."""
        start = self._settings.start
        if isinstance(start, dt.datetime):  # A partition that has no message since then answers with LATEST.
            offsets = self._offsets(partitions, OffsetSpec.for_timestamp(max(0, round(start.timestamp() * 1000))))
            offsets = {key: min(offset, partitions[key].end) for key, offset in offsets.items()}
        elif isinstance(start, Mapping):
            offsets = {(topic, number): start.get(topic, {}).get(number, EARLIEST) for topic, number in partitions}
        else:
            offsets = dict.fromkeys(partitions, EARLIEST if start == "earliest" else LATEST)
        return {
            key: {EARLIEST: each.low, LATEST: each.end}.get(offsets[key], offsets[key])
            for key, each in partitions.items()
        }

    def messages(self, ranges: Mapping[PartitionKey, range]) -> Generator[Messages, None, None]:
        """Yield the messages at these offsets, in chunks."""
        if not ranges:
            return
        errors: list[KafkaError] = []
        options = {**_CLIENT_DEFAULTS, **_CONSUMER_DEFAULTS, **self._options, **FIXED_OPTIONS}
        with self._refusing_wrong_options():
            consumer = Consumer({**options, "error_cb": errors.append})
        with contextlib.closing(consumer):
            consumer.assign([TopicPartition(*key, offsets.start) for key, offsets in ranges.items()])
            unread = dict(ranges)
            deadline = time.monotonic() + self._timeout
            while unread:
                unread_before = dict(unread)
                most = min(_CHUNK_MESSAGES, sum(map(len, unread.values())))
                fetched, events = _without_events(consumer.consume(most, _CHUNK_SECONDS))
                messages = _take_unread(_as_columns(fetched, self._settings), unread)
                for event in events:
                    _handle(event, unread, errors)
                if finished := unread_before.keys() - unread.keys():
                    consumer.pause([TopicPartition(*key) for key in finished])
                if len(messages):
                    yield messages
                if unread != unread_before:
                    deadline = time.monotonic() + self._timeout
                elif time.monotonic() > deadline or any(each.name() in _DENIED for each in errors):
                    raise self._failure(errors)

    def _offsets(self, partitions: Iterable[PartitionKey], which: OffsetSpec) -> dict[PartitionKey, int]:
        """Look up an offset in each of these partitions."""
        wanted = {TopicPartition(*key): which for key in partitions}
        reads_all = self._options.get("isolation.level", "").lower() == "read_uncommitted"
        isolation = IsolationLevel.READ_UNCOMMITTED if reads_all else IsolationLevel.READ_COMMITTED

        def look_up(admin: _Admin, seconds: float) -> dict[Any, Any]:
            futures = admin.client.list_offsets(wanted, isolation_level=isolation, request_timeout=seconds)
            return self._results(admin, futures)

        found = self._ask(look_up) if wanted else {}
        return {(each.topic, each.partition): answer.offset for each, answer in found.items()}

    def _ask(self, question: Callable[[_Admin, float], Answer]) -> Answer:
        """Call `question` with an admin client and the seconds that it may take, again if the cluster does not answer.

        A kept connection may have been closed since its last use, so a question is always tried on a new one too.
        """
        deadline = time.monotonic() + self._timeout
        for attempt in itertools.count():
            with self._refusing_wrong_options():
                admin = _shared_admin(tuple(sorted(self._options.items())))
            admin.client.poll(0)
            admin.errors.clear()
            try:
                return question(admin, max(deadline - time.monotonic(), 1))
            except KafkaException as error:
                admin.client.poll(0)
                errors = [error.args[0], *admin.errors]
            _shared_admin.cache_clear()
            is_final = any(each.name() in _DENIED for each in errors) or (attempt > 0 and not self._patient)
            if is_final or time.monotonic() > deadline:
                break
            time.sleep(min(_PAUSE_SECONDS * attempt, 1))
        raise self._failure(errors)

    def _results(self, admin: _Admin, futures: Mapping[Any, concurrent.futures.Future[Any]]) -> dict[Any, Any]:
        """Wait for the answers to a request. Raise `KafkaException` early if no broker is there to give them."""
        while concurrent.futures.wait(futures.values(), _PAUSE_SECONDS).not_done:
            admin.client.poll(0)
            for error in admin.errors:
                if error.name() in ("_ALL_BROKERS_DOWN", *_DENIED):
                    raise KafkaException(error)
        for asked_about, future in futures.items():
            failure = future.exception()
            if isinstance(asked_about, str) and failure and failure.args[0].name() == "UNKNOWN_TOPIC_OR_PART":
                raise ResourceError(
                    f"Kafka at {self._options['bootstrap.servers']} has no topic {asked_about}. "
                    "Create the topic, or correct its name."
                )
        return {asked_about: future.result() for asked_about, future in futures.items()}

    def _failure(self, errors: Sequence[KafkaError]) -> ResourceError:
        """The error for a cluster that has not answered, with the most telling of the client's `errors`."""
        denied = [each for each in errors if each.name() in _DENIED]
        causes = denied or [each for each in errors if each.name() != "_ALL_BROKERS_DOWN"] or errors
        cause = self._settings.connection.without_credentials(causes[-1].str()) if causes else "no message came"
        cluster = f"Kafka at {self._options['bootstrap.servers']}"
        if denied:
            return ResourceError(
                f"{cluster} denies access to {self._settings.path}: {cause}.\n"
                "  Check the user name, the password, the SASL mechanism, and that the user may read the topic."
            )
        waited = f" within {self._timeout:g} s" if self._patient else ""
        return ResourceError(
            f"{cluster} did not answer{waited}: {cause}.\n"
            "  Nothing was loaded. Check that the broker is running, its address and the security protocol."
        )

    @contextlib.contextmanager
    def _refusing_wrong_options(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            cause = self._settings.connection.without_credentials(error.args[0].str())
            raise ResourceError(f"Kafka's client refuses the options of {self._settings.path}: {cause}.") from None


def _as_hex(topic_id: Any) -> str:
    halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    return "".join(f"{half % 2**64:016x}" for half in halves)


def _without_events(fetched: list[Message]) -> tuple[list[Message], list[Message]]:
    """Divide what the consumer has given into messages, and events such as an error or the end of a partition."""
    errors = list(map(Message.error, fetched))
    if KafkaError not in set(map(type, errors)):  # A `KafkaError` cannot be compared with None.
        return fetched, []
    messages = [each for each, error in zip(fetched, errors, strict=True) if error is None]
    return messages, [each for each, error in zip(fetched, errors, strict=True) if error is not None]


def _as_columns(fetched: Sequence[Message], settings: KafkaSettings) -> Messages:
    """This is all the work that is done for each message. `map` does it without running any Python code."""

    def numbers(values: Iterable[Any]) -> Any:
        return np.fromiter(values, np.int64)

    kinds_and_times = numbers(itertools.chain.from_iterable(map(Message.timestamp, fetched)))
    if len(settings.topics) == 1:
        topics = pa.repeat(settings.topics[0], len(fetched))
    else:
        topics = pa.array(list(map(Message.topic, fetched)), pa.string())
    return Messages(
        topics=topics,
        partitions=pa.array(numbers(map(Message.partition, fetched))),
        offsets=pa.array(numbers(map(Message.offset, fetched))),
        timestamps=pa.array(kinds_and_times[1::2]),
        timestamp_types=pa.array(kinds_and_times[::2] - 1),  # The client counts them from 1, and Kafka from 0.
        keys=pa.array(list(map(Message.key, fetched)), pa.binary()),
        values=pa.array(list(map(Message.value, fetched)), pa.binary()),
        headers=pa.array(list(map(Message.headers, fetched)), HEADERS_TYPE) if settings.headers else None,
    )


def _take_unread(messages: Messages, unread: dict[PartitionKey, range]) -> Messages:
    """Return those of the messages whose offsets are `unread`, and take the offsets up to theirs out of `unread`."""
    is_wanted = np.zeros(len(messages), bool)
    offsets = messages.offsets.to_numpy()
    for key, indices in messages.indices_by_partition().items():
        if key not in unread:
            continue
        wanted, own_offsets = unread[key], offsets[indices]
        is_wanted[indices] = (own_offsets >= wanted.start) & (own_offsets < wanted.stop)
        unread[key] = range(max(wanted.start, int(own_offsets[-1]) + 1), wanted.stop)
        if not unread[key]:
            del unread[key]
    return messages if is_wanted.all() else messages.filter(is_wanted)


def _handle(event: Message, unread: dict[PartitionKey, range], errors: list[KafkaError]) -> None:
    """Act on an event of the consumer. The client recovers from most errors, so those are only added to `errors`."""
    error, key = event.error(), (event.topic() or "", event.partition() or 0)
    assert error is not None
    if error.name() == "_PARTITION_EOF":
        # The last offsets of a partition may have no message, as when they mark the end of a transaction.
        if key in unread and (event.offset() or 0) >= unread[key].stop:
            del unread[key]
    elif error.name() == "_AUTO_OFFSET_RESET" and key in unread:
        raise ResourceError(f"Messages of the topic {key[0]} were deleted while they were being loaded. Run again.")
    elif error.name() in _UNREADABLE:
        raise ResourceError(f"The topic {key[0]} has messages that the client cannot unpack: {error.str()}.")
    elif error.name() != "GROUP_AUTHORIZATION_FAILED":
        errors.append(error)
