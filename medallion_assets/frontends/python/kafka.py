"""Declaring the Kafka topics that a bronze table loads."""

import re
from collections.abc import Mapping, Sequence

import dagster as dg

from medallion_assets.model.source_location import caller
from medallion_quality.errors import DefinitionError
from medallion_resources.sources.kafka.settings import Connection, Format, KafkaSettings, OnDataLoss, Start
from medallion_resources.storage.schemes.configs import Variable


def Kafka(
    servers: str | Sequence[str],
    topic: str | Sequence[str] | re.Pattern[str],
    format: Format = "json",
    *,
    start: Start = "earliest",
    headers: bool = False,
    username: str | None = None,
    password: str | None = None,
    options: Mapping[str, str | int | bool] | None = None,
    on_data_loss: OnDataLoss = "fail",
    strict: bool = False,
    timeout: float = 30,
) -> KafkaSettings:
    """Kafka topics, as the source of a bronze table. This needs the package's extra `kafka`.

        ma.Kafka("broker:9093", "orders", username="loader", password=dg.EnvVar("KAFKA_PASSWORD"))

    The servers, the user name, the password and each option can be a `dg.EnvVar`.

    Args:
        servers: One address such as `"broker:9092"`, or a list of addresses.
        topic: A name, a list of names, or a compiled pattern such as `re.compile("shop-.*")`.
        format: How a message's value is stored. `"json"` gives a column for each key, and `"text"` the column `value`.
            `"bytes"` gives `value`, or `value_base64` if the value is not UTF-8.
        start: Where a new table begins: `"earliest"`, `"latest"`, a datetime with a time zone, or offsets such as
            `{"orders": {0: 17}}`. It has no effect after the first run.
        headers: Store the messages' headers too.
        username: The user who logs in, with SASL/PLAIN over TLS unless `options` say otherwise.
        password: That user's password.
        options: librdkafka's settings, such as `{"sasl.mechanism": "SCRAM-SHA-512"}`.
        on_data_loss: What to do if messages were deleted before they were loaded.
        strict: Fail the update on a malformed message, which otherwise goes to quarantine.
        timeout: The seconds without an answer from the broker after which a load gives up.
    """
    source_location = caller()
    try:
        if (username is None) != (password is None):
            raise ValueError("give both username and password, or neither")
        if isinstance(topic, dg.EnvVar):
            raise ValueError(f"the topic takes no EnvVar. Use os.environ[{topic.env_var_name!r}]")
        given: dict[str, object] = {"bootstrap.servers": servers if isinstance(servers, str) else _joined(servers)}
        if username is not None:
            given |= {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}
            given |= {"sasl.username": username, "sasl.password": password}
        for name, value in (options or {}).items():
            given["sasl.mechanism" if name == "sasl.mechanisms" else name] = value  # librdkafka has both spellings.
        return KafkaSettings(
            Connection({name: _option(value) for name, value in given.items()}),
            topics=() if isinstance(topic, re.Pattern) else (topic,) if isinstance(topic, str) else tuple(topic or ()),
            pattern=topic.pattern if isinstance(topic, re.Pattern) else None,
            format=format,
            start=start,
            headers=headers,
            on_data_loss=on_data_loss,
            on_malformed="fail" if strict else "drop",
            timeout=timeout,
        )
    except ValueError as error:
        raise DefinitionError(f"ma.Kafka ({source_location}): {error}.", has_location=True) from None


def _joined(servers: Sequence[str] | None) -> str:
    if any(isinstance(each, dg.EnvVar) for each in servers or ()):
        raise ValueError("a list of servers takes no EnvVar. Give one EnvVar, with commas between the servers")
    return ",".join(servers or ())


def _option(value: object) -> str | Variable:
    if isinstance(value, dg.EnvVar):
        return Variable(value.env_var_name)
    return str(value).lower() if isinstance(value, bool) else str(value)
