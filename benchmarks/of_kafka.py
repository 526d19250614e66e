"""Kafka messages to silver, against Structured Streaming. There are a tenth as many messages as `--rows` says."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable

import by_hand
from measuring import HERE, WORK, Bench, medallion, process
from workload import write_json

sys.path.append(str(HERE.parent / "tests/slow"))
import kafka_broker

TOPIC, PARTITIONS = "transactions", 4


def kafka(bench: Bench) -> None:
    count = bench.rows // 10
    lines, lakes = (
        WORK / f"json-{count}/all.json",
        {side: WORK / f"kafka-{side}" for side in ("spark", "sail", "theirs")},
    )
    if not lines.exists():
        write_json(lines, count)
    with tempfile.TemporaryDirectory() as folder, kafka_broker.running(folder, java_options=()) as broker:
        send(broker, lines)
        ours = partial(medallion, HERE / "ours_from_kafka.py", BENCH_KAFKA=broker.servers)
        command = [sys.executable, HERE / "streaming_from_kafka.py", bench.settings, broker.servers]
        # A first run on one message fetches Spark's connectors.
        broker.send(broker.create("first"), "{}")
        process(*command, "first", lakes["theirs"], cleared=(lakes["theirs"],))
        bench.in_turns(
            kafka_spark=partial(ours, lakes["spark"], "spark"),
            kafka_sail=partial(ours, lakes["sail"], "sail"),
            kafka_streaming=partial(process, *command, TOPIC, lakes["theirs"], cleared=(lakes["theirs"],)),
        )
    expected = silver_rows(lakes["theirs"])
    assert count * 0.9 < len(expected) < count
    assert silver_rows(lakes["spark"]).equals(expected)
    assert silver_rows(lakes["sail"]).equals(expected)
    label = f"{count:,} Kafka messages to silver, whole process, against Structured Streaming"
    bench.faster(label, "kafka_spark", "kafka_streaming", 2)
    bench.faster("The same on Sail", "kafka_sail", "kafka_streaming", 2)


def send(broker: kafka_broker.Broker, lines: Path) -> None:
    broker.create(TOPIC, PARTITIONS)
    producer = broker.producer(**{"linger.ms": 50, "queue.buffering.max.messages": 0})
    with lines.open("rb") as file:
        for number, line in enumerate(file):
            value = line.replace(b"@", b" at ") if number % 33 == 0 else line  # These 3% break a drop rule.
            producer.produce(TOPIC, value.rstrip(), str(number))
    assert producer.flush(600) == 0


def silver_rows(lake: Path) -> pa.Table:
    """In one order, and with one Arrow type for each column."""
    rows = DeltaTable(lake / "silver/transactions").to_pyarrow_table(columns=by_hand.COLUMNS)
    return pa.table({name: rows[name].cast(pa.string()) for name in rows.column_names}).sort_by("id")


GROUPS = [kafka]
