"""The settings of a Kafka source: which topics it reads, from where, and how it connects."""

import datetime as dt
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from medallion_resources.errors import WrongSetting
from medallion_resources.sources.settings import SourceSettings
from medallion_resources.storage.schemes.configs import Variable

Format = Literal["json", "text", "bytes"]
OnDataLoss = Literal["fail", "continue"]
# Where a new table starts: at one end of each partition, at a time, or at offsets by topic and partition.
Start = Literal["earliest", "latest"] | dt.datetime | Mapping[str, Mapping[int, int]]
# Among the offsets of a `Start`, these stand for the ends of a partition, as they do in Kafka's protocol.
EARLIEST, LATEST = -2, -1

# The client's settings on which it depends that each message is read once, and that the broker stores no offsets.
FIXED_OPTIONS = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "auto.offset.reset": "error",
    "enable.partition.eof": "true",
    "allow.auto.create.topics": "false",
}
_TOPIC_NAME = re.compile(r"[a-zA-Z0-9._-]{1,249}")
_CREDENTIAL = re.compile(r"password|passphrase|secret|username|token|\.key\.pem|\.config$")


@dataclass(frozen=True)
class Connection:
    """How to reach a cluster: the settings of librdkafka, by their names there. They may include credentials."""

    options: Mapping[str, str | Variable] = field(repr=False)

    def __post_init__(self) -> None:
        if not self.options.get("bootstrap.servers"):
            raise ValueError("name the brokers, like 'broker:9092'")
        if fixed := sorted(self.options.keys() & FIXED_OPTIONS.keys()):
            raise ValueError(f"{fixed[0]} cannot be set, because the lake keeps the offsets. Remove it")

    def values(self) -> dict[str, str]:
        """Return the settings, with the present values of those that are environment variables."""
        values = {}
        for name, value in self.options.items():
            if isinstance(value, Variable) and not os.environ.get(value.name):
                raise WrongSetting(f"Kafka's {name} is the environment variable {value.name}, which is not set.")
            values[name] = os.environ[value.name] if isinstance(value, Variable) else value
        return values

    def without_credentials(self, text: str) -> str:
        """Return the text with stars in the place of each credential, also where Python has escaped one."""
        credentials = [value for name, value in self.values().items() if value and _CREDENTIAL.search(name)]
        spellings = {spelled for each in credentials for spelled in (each, repr(each)[1:-1], ascii(each)[1:-1])}
        for credential in sorted(spellings, key=lambda each: (-len(each), each)):
            text = re.sub(rf"(?<![a-zA-Z]){re.escape(credential)}(?![a-zA-Z])", "***", text)
        return text


@dataclass(frozen=True)
class KafkaSettings(SourceSettings):
    """The settings of `ma.Kafka`. It reads the `topics` that are named, or else those whose names match `pattern`."""

    connection: Connection = field(hash=False)
    topics: tuple[str, ...] = ()
    pattern: str | None = None
    # If only some partitions of the topics are read: those, by topic.
    partitions: Mapping[str, tuple[int, ...]] | None = field(default=None, hash=False)
    format: Format = "json"
    start: Start = field(default="earliest", hash=False)
    # Whether the messages' headers are stored.
    headers: bool = False
    on_data_loss: OnDataLoss = "fail"
    on_malformed: Literal["drop", "fail"] = "drop"
    # How many seconds a load waits for a cluster that does not answer.
    timeout: float = 30
    path: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", f"kafka://{self.pattern or ','.join(self.topics)}")
        for name, allowed in (("format", get_args(Format)), ("on_data_loss", get_args(OnDataLoss))):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name}={getattr(self, name)!r} is not one of {', '.join(allowed)}")
        if not (self.topics or self.pattern):
            raise ValueError("name a topic")
        for topic in self.topics:
            if not (isinstance(topic, str) and _TOPIC_NAME.fullmatch(topic)):
                raise ValueError(f"{topic!r} is not the name of a topic, which has letters, digits, '.', '_' and '-'")
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"the pattern {self.pattern!r} is not a regular expression: {error}") from None
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise ValueError(f"timeout={self.timeout!r} must be a number of seconds above 0")
        self._require_valid_start()

    def definition(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults. How the cluster is reached is no part of them."""
        given = {
            each.name: getattr(self, each.name)
            for each in fields(self)
            if each.name not in ("connection", "timeout", "path") and getattr(self, each.name) != each.default
        }
        return given | {"start": str(self.start)} if "start" in given else given

    def reads_topic(self, topic: str) -> bool:
        """Whether the source reads this topic. A pattern matches none of Kafka's own, whose names start with `__`."""
        if self.pattern is None:
            return topic in self.topics
        return not topic.startswith("__") and re.fullmatch(self.pattern, topic) is not None

    def reads_partition(self, topic: str, partition: int) -> bool:
        return self.reads_topic(topic) and (self.partitions is None or partition in self.partitions[topic])

    def _require_valid_start(self) -> None:
        if isinstance(self.start, dt.datetime):
            if self.start.tzinfo is None:
                raise ValueError(f"the time to start at, {self.start}, needs a time zone")
        elif isinstance(self.start, Mapping):
            for topic, offsets in self.start.items():
                if not (isinstance(topic, str) and self.reads_topic(topic) and _are_offsets(offsets)):
                    raise ValueError(
                        f"the offsets to start at must be by topic and partition, like {{'orders': {{0: 17}}}}, "
                        f"for topics that are read. They have {topic!r}: {offsets!r}"
                    )
        elif self.start not in ("earliest", "latest"):
            raise ValueError(f"start={self.start!r} is not 'earliest', 'latest', a datetime or a dict of offsets")


def _are_offsets(by_partition: object) -> bool:
    return isinstance(by_partition, Mapping) and all(
        type(partition) is int and type(offset) is int and offset >= EARLIEST
        for partition, offset in by_partition.items()
    )
