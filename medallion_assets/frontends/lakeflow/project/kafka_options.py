"""The options of a Lakeflow read of Kafka, as the settings of a source.

An option is implemented, known to have no effect on rows, or refused by name. No message here quotes the value of an
option that may be a credential.
"""

import datetime as dt
import json
import re
from collections.abc import Iterable
from typing import Any

from medallion_quality.errors import DefinitionError
from medallion_resources.sources.kafka.settings import Connection, KafkaSettings, Start

# A load takes all new messages, in one process, and retries by itself. These only tune how Spark does that.
_WITHOUT_EFFECT = """
    maxOffsetsPerTrigger minOffsetsPerTrigger maxTriggerDelay minPartitions maxRecordsPerPartition groupIdPrefix
    checkpointLocation fetchOffset.numRetries fetchOffset.retryIntervalMs kafkaConsumer.pollTimeoutMs
    kafka.session.timeout.ms kafka.request.timeout.ms kafka.default.api.timeout.ms kafka.heartbeat.interval.ms
    kafka.max.poll.records kafka.max.poll.interval.ms kafka.max.partition.fetch.bytes kafka.fetch.max.bytes
    kafka.fetch.min.bytes kafka.fetch.max.wait.ms kafka.metadata.max.age.ms kafka.connections.max.idle.ms
    kafka.receive.buffer.bytes kafka.client.dns.lookup
""".lower().split()
# The options that librdkafka has too, each with its name there.
_CLIENT_OPTIONS = {
    "bootstrapservers": "bootstrap.servers",
    "kafka.bootstrap.servers": "bootstrap.servers",
    "kafka.security.protocol": "security.protocol",
    "kafka.sasl.mechanism": "sasl.mechanism",
    "kafka.isolation.level": "isolation.level",
    "kafka.client.id": "client.id",
    "kafka.client.rack": "client.rack",
    "kafka.group.id": "group.id",
    "kafka.ssl.endpoint.identification.algorithm": "ssl.endpoint.identification.algorithm",
    "kafka.ssl.truststore.location": "ssl.ca.location",
    "kafka.ssl.truststore.certificates": "ssl.ca.pem",
    "kafka.ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "kafka.ssl.keystore.key": "ssl.key.pem",
    "kafka.ssl.key.password": "ssl.key.password",
}
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# Such as `….PlainLoginModule required username="a" password="b";`.
_LOGIN = re.compile(r"\s*[\w.]*\.(?:Plain|Scram)LoginModule\s+\w+\s+(?P<settings>.*);\s*", re.DOTALL)
_LOGIN_SETTING = re.compile(r"""(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s"';]+))""")


def kafka_settings(written: Iterable[tuple[str, str]], stream: bool) -> KafkaSettings:
    """Return the source that these options describe. `stream` says whether the read is a stream."""
    if not stream:
        raise DefinitionError(
            "Kafka can be read only as a stream. Load it into a streaming table, with STREAM read_kafka(…) or "
            "spark.readStream, and query that table."
        )
    written = list(written)
    spellings = {key.lower(): key for key, _ in written}
    options = {key.lower(): value for key, value in written if key.lower() not in _WITHOUT_EFFECT}
    client_options = _client_options(options)
    settings: dict[str, Any] = _subscription(options) | {
        "start": _start(options),
        "headers": _choice(options, "includeHeaders", "false", "true") == "true",
        "on_data_loss": "fail" if _choice(options, "failOnDataLoss", "true", "false") == "true" else "continue",
    }
    if options:
        raise DefinitionError(f"The option {', '.join(spellings[key] for key in options)} is not supported for Kafka.")
    try:
        return KafkaSettings(Connection(client_options), format="bytes", **settings)
    except ValueError as error:
        raise DefinitionError(f"{error}.") from None


def _subscription(options: dict[str, str]) -> dict[str, Any]:
    """Take the option that says which topics and partitions are read."""
    if len(options.keys() & {"subscribe", "subscribepattern", "assign"}) != 1:
        raise DefinitionError(
            "A read of Kafka needs exactly one of the options subscribe, subscribePattern and assign."
        )
    if "subscribe" in options:
        return {"topics": tuple(filter(None, map(str.strip, options.pop("subscribe").split(","))))}
    if "subscribepattern" in options:
        return {"pattern": options.pop("subscribepattern").strip()}
    text = options.pop("assign")
    try:
        partitions = {topic: tuple(map(int, numbers)) for topic, numbers in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError):
        raise DefinitionError(f"""assign => {text!r} must be JSON like {{"orders": [0, 1]}}.""") from None
    return {"topics": tuple(partitions), "partitions": partitions}


def _start(options: dict[str, str]) -> Start:
    """Take the options that say where a new stream starts. A time wins over offsets, as it does in Spark."""
    text = options.pop("startingoffsets", "latest").strip()
    _choice(options, "startingOffsetsByTimestampStrategy", "latest")
    if (milliseconds := options.pop("startingtimestamp", None)) is not None:
        if not re.fullmatch("[0-9]{1,14}", milliseconds):
            raise DefinitionError(f"startingTimestamp => {milliseconds!r} must be milliseconds since 1970.")
        return dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(milliseconds=int(milliseconds))
    if text.lower() in ("earliest", "latest"):
        return "earliest" if text.lower() == "earliest" else "latest"
    try:
        return {topic: {int(n): offset for n, offset in each.items()} for topic, each in json.loads(text).items()}
    except (ValueError, AttributeError):
        raise DefinitionError(
            f"""startingOffsets => {text!r} must be earliest, latest, or JSON like {{"orders": {{"0": 17}}}}."""
        ) from None


def _client_options(options: dict[str, str]) -> dict[str, str]:
    """Take the options that say how the cluster is reached, and return them as librdkafka's."""
    client = {name: options.pop(key) for key, name in _CLIENT_OPTIONS.items() if key in options}
    if "bootstrap.servers" not in client:
        raise DefinitionError("A read of Kafka needs the option kafka.bootstrap.servers, or bootstrapServers in SQL.")
    if client.get("ssl.endpoint.identification.algorithm") == "":
        client["ssl.endpoint.identification.algorithm"] = "none"
    store_type = options.pop("kafka.ssl.truststore.type", "JKS" if "ssl.ca.location" in client else "PEM")
    if store_type.upper() != "PEM" or options.pop("kafka.ssl.keystore.type", "PEM").upper() != "PEM":
        raise DefinitionError(
            "Java's key stores cannot be read. Give the certificates as PEM, and set kafka.ssl.truststore.type or "
            "kafka.ssl.keystore.type to PEM."
        )
    if (login := options.pop("kafka.sasl.jaas.config", None)) is not None:
        client |= _credentials(login)
    uses_sasl = client.get("security.protocol", "").upper().startswith("SASL")
    if uses_sasl and (client.get("sasl.mechanism") not in _MECHANISMS or login is None):
        raise DefinitionError(
            f"SASL needs kafka.sasl.jaas.config, and a kafka.sasl.mechanism of {', '.join(_MECHANISMS)}."
        )
    return client


def _credentials(jaas_config: str) -> dict[str, str]:
    login = _LOGIN.fullmatch(jaas_config)
    settings = {
        name: re.sub(r"\\(.)", r"\1", "".join(spellings))
        for name, *spellings in _LOGIN_SETTING.findall(login["settings"] if login else "")
    }
    if settings.keys() != {"username", "password"}:
        raise DefinitionError(
            "kafka.sasl.jaas.config must name the PlainLoginModule or the ScramLoginModule, followed by: "
            'required username="…" password="…";'
        )
    return {"sasl.username": settings["username"], "sasl.password": settings["password"]}


def _choice(options: dict[str, str], name: str, *allowed: str) -> str:
    """Take an option that must be one of `allowed`. The first is the default."""
    value = options.pop(name.lower(), allowed[0])
    if value.lower() not in allowed:
        raise DefinitionError(f"{name} => {value!r} is not supported. It can be {', '.join(allowed)}.")
    return value.lower()
