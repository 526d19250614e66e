"""What a Kafka source does before and after it talks to a broker. tests/slow/test_kafka.py has a real one."""

import datetime as dt
import socket
import subprocess
import sys
import time
from dataclasses import replace

import dagster as dg
import pyarrow as pa
import pytest

import medallion_assets as ma
from harness import silver
from looping import Loop
from medallion_assets.model.errors import Refused
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service.backlog import backlog_of
from medallion_assets.update.validation.counts import require_passed
from medallion_quality.rules.check_result import CheckResult
from medallion_resources.sources.kafka.columns import read_values
from medallion_resources.sources.kafka.offsets import Partition, Position, plan_read

GOOD = b'{"id": 1}'


@pytest.fixture
def closed_port():
    """An address on loopback that is ours, and at which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def read(values, format="json"):
    """For each value: its row as a dict without NULLs, or its malformed record."""
    found = []
    for records in read_values(pa.array(values, pa.binary()), format):
        found += [(each.number, each) for each in records.malformed]
        for n, number in enumerate(records.numbers.to_pylist()):
            cells = zip(records.headers, records.columns, strict=True)
            found.append((number, {name: column[n].as_py() for name, column in cells if column[n].is_valid}))
    assert sorted(number for number, _ in found) == list(range(len(values)))
    return [each for _, each in sorted(found, key=lambda pair: pair[0])]


@pytest.mark.parametrize("neighbours", [0, 5000], ids=["alone", "among many"])
@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"", "the value is empty"),
        (b"[1]", "not a JSON object"),
        (b'{"id":', "invalid JSON"),
        (b'{"id": 1}{"id": 2}', "more than one JSON value"),
        (b'{"id": 1}\n{"id": 2}', "more than one JSON value"),
        (b'{"id": "two\nlines"}', "invalid JSON"),
        (b"\0\0\0\0\1abc", "schema registry"),
    ],
)
def test_a_value_that_is_not_one_json_object_is_malformed(value, reason, neighbours):
    record, *others = read([value, *[GOOD] * neighbours])
    assert reason in record.reason
    assert record.text == value.decode()
    assert others == [{"id": "1"}] * neighbours


def test_the_halves_of_an_object_in_two_messages_are_not_joined():
    first, second = read([b'{"a":', b'{"b": 1}} {"c": 2}'])
    assert "invalid JSON" in first.reason
    assert "invalid JSON" in second.reason


def test_json_may_be_indented_and_a_tombstone_is_a_row_without_values():
    values = [b'\xef\xbb\xbf {\r\n  "id": 1.50\n}\n', None, b'{"ID": "", "n": [1]}']
    assert read(values) == [{"id": "1.50"}, {}, {"n": "[1]"}]


@pytest.mark.parametrize("format", ["json", "text"])
def test_the_bytes_of_a_value_that_is_not_text_can_be_told_from_its_record(format):
    (record,) = read([b'{"\\xff": "\xff"}'], format)
    assert record.text == r'{"\\xff": "\xff"}'
    assert "not UTF-8" in record.reason


def test_as_bytes_no_value_is_malformed():
    assert read([b"a", b"\xff", b"", None], "bytes") == [{"value": "a"}, {"value_base64": "/w=="}, {"value": ""}, {}]


@pytest.mark.parametrize(
    ("now", "loss"),
    [
        ({("t", 0): Partition("id", 0, 3)}, "ends at offset 3, before offset 5"),
        ({("t", 0): Partition("id", 5, 9), ("t", 1): Partition("id", 2, 9)}, "offsets 0 to 1 of partition 1"),
        ({}, "has been deleted"),
    ],
    ids=["truncated", "new partition", "deleted"],
)
def test_a_loss_is_reported_once(now, loss):
    settings = ma.Kafka("127.0.0.1:1", "t")
    plan = plan_read(settings, [Position("t", 0, "id", 0, 5, 5)], now)
    assert [loss in each for each in plan.losses] == [True]
    assert plan_read(settings, plan.positions_after({}), now).losses == []


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"topic": "a b"}, "not the name of a topic"),
        ({"servers": None}, "name the brokers"),
        ({"format": "avro"}, "is not one of json, text, bytes"),
        ({"start": dt.datetime(2026, 1, 1)}, "needs a time zone"),
        ({"start": {0: 17}}, "by topic and partition"),
        ({"password": "x"}, "both username and password"),
        ({"options": {"enable.auto.commit": True}}, "the lake keeps the offsets"),
    ],
)
def test_wrong_settings_are_refused(settings, problem):
    with pytest.raises(ma.DefinitionError, match=problem):
        ma.Kafka(**{"servers": "127.0.0.1:1", "topic": "t"} | settings)


def test_how_the_cluster_is_reached_is_no_part_of_the_definition():
    secured = ma.Kafka("127.0.0.1:2", "t", username="planted", password="planted", timeout=1)
    assert secured.definition() == ma.Kafka("127.0.0.1:1", "t").definition()
    assert "planted" not in repr(ma.bronze("raw", secured))


def test_a_broker_that_cannot_be_reached_fails_the_load_after_the_timeout(yard, closed_port):
    message = yard.failure(ma.bronze("raw", ma.Kafka(closed_port, "t", timeout=0.3))).message
    assert f"Kafka at {closed_port} did not answer" in message
    assert "Connection refused" in message


def test_a_broker_that_is_down_does_not_hold_up_the_other_tables_of_continuous_mode(yard, closed_port):
    yard.land("other/a.csv", "id\n1\n")
    with Loop(yard, ma.bronze("raw", ma.Kafka(closed_port, "t", timeout=60)), yard.bronze("other")) as loop:
        started = time.monotonic()
        tried = loop.until("bronze.other")
        seconds = time.monotonic() - started

    assert f"Kafka at {closed_port} did not answer" in tried["bronze.raw"].message
    assert seconds < 30


def test_the_backlog_says_that_a_broker_cannot_be_reached(yard, closed_port):
    run = yard.context(ma.bronze("raw", ma.Kafka(closed_port, "t", timeout=600)))
    backlog = backlog_of(run.lake, run.pipeline.nodes["bronze.raw"], RefreshRequest(run.engine))
    assert backlog.other.startswith(f"it cannot be updated: Kafka at {closed_port} did not answer: ")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"sasl.password": dg.EnvVar("NOT_SET_FOR_KAFKA")}, "variable NOT_SET_FOR_KAFKA, which is not set"),
        ({"sasl.password": "planted", "security.protocol": "planted"}, r'Invalid value "***"'),
    ],
)
def test_wrong_options_fail_the_load_without_showing_a_credential(yard, closed_port, options, problem):
    assert problem in yard.failure(ma.bronze("raw", ma.Kafka(closed_port, "t", options=options))).message


def test_a_missing_client_is_named(yard, closed_port, monkeypatch):
    monkeypatch.delitem(sys.modules, "medallion_resources.sources.kafka.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert "with the extra [kafka]" in yard.failure(ma.bronze("raw", ma.Kafka(closed_port, "t"))).message


def test_the_client_is_not_imported_until_a_topic_is_read():
    code = "import sys, medallion_assets.ingest.readers; sys.exit('confluent_kafka' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_message_cannot_be_withdrawn(yard, closed_port):
    yard.load("id\n1\n")
    outcome = yard.withdraw(ma.bronze("raw", ma.Kafka(closed_port, "t")), "kafka://t/0/0")
    assert "Only a file can be withdrawn" in outcome.message


def lakeflow_source(yard, options):
    arguments = f"bootstrapServers => '127.0.0.1:1', {options}"
    tables = yard.sql_tables(f"CREATE STREAMING TABLE bronze.t AS SELECT * FROM STREAM read_kafka({arguments})")
    return yard.context(*tables).pipeline.nodes["bronze.t_messages"].table.kind.source


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("subscribe => 'a, b', maxOffsetsPerTrigger => 5", {"topics": ("a", "b"), "start": "latest"}),
        ("subscribePattern => 'a.*', failOnDataLoss => false", {"pattern": "a.*", "on_data_loss": "continue"}),
        ("""subscribe => 'a', startingOffsets => '{"a": {"0": -2}}'""", {"start": {"a": {0: -2}}}),
        ("subscribe => 'a', startingTimestamp => 1000", {"start": dt.datetime.fromtimestamp(1, dt.UTC)}),
    ],
)
def test_lakeflows_options_become_settings(yard, options, expected):
    source = lakeflow_source(yard, options)
    assert {name: getattr(source, name) for name in expected} == expected


def test_lakeflow_takes_a_scram_login_from_the_jaas_config(yard):
    login = r'a.b.ScramLoginModule required username=\'me\' password="x;\\"y";'
    source = lakeflow_source(yard, f"subscribe => 'a', `kafka.sasl.jaas.config` => '{login}'")
    assert source.connection.options["sasl.username"] == "me"
    assert source.connection.options["sasl.password"] == 'x;"y'


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("subscribe => 'a', assign => '{}'", "exactly one of"),
        ("subscribe => 'a', endingOffsets => 'latest'", "endingOffsets is not supported"),
        ("subscribe => 'a', startingOffsets => 'first'", "must be earliest, latest, or JSON"),
        ("subscribe => 'a', `kafka.ssl.truststore.location` => '/a.jks'", "as PEM"),
        ("subscribe => 'a', `kafka.sasl.jaas.config` => 'a.Krb5LoginModule required x=planted;'", "PlainLoginModule"),
        ("subscribe => 'a', `kafka.sasl.jaas.config` => 'a' || 'planted'", "name => 'a constant'"),
    ],
)
def test_lakeflow_refuses_what_it_does_not_implement(yard, options, problem):
    with pytest.raises(ma.DefinitionError, match=problem) as refusal:
        lakeflow_source(yard, options)
    assert "planted" not in str(refusal.value)


def test_a_new_password_changes_the_digests_of_no_lakeflow_table(yard):
    project = """
        import dlt

        LOGIN = f'a.PlainLoginModule required username="me" password="{spark.conf.get("password")}";'
        OPTIONS = {"kafka.bootstrap.servers": "127.0.0.1:1", "kafka.sasl.jaas.config": LOGIN, "subscribe": "t"}

        @dlt.table
        def asks_for_columns():  # Without an engine it has to guess, so its digest covers all parameters.
            events = dlt.read("events")
            return events.select(events.columns[0])

        @dlt.table
        def events():
            return spark.readStream.format("kafka").options(**OPTIONS).load()
    """

    def digests(password):
        nodes = yard.context(*yard.lakeflow_tables(project, parameters={"password": password})).pipeline.nodes
        return {name: (node.definition, list(node.code.values())) for name, node in nodes.items()}

    assert digests("first-secret") == digests("second-secret")


def test_a_message_that_breaks_a_fail_rule_is_to_be_erased_and_not_withdrawn(yard):
    address = "kafka://orders/0/17#5f3a9c01"
    node = yard.context(silver(yard.bronze(), ma.expect_or_fail("known", "id <> 'bad'"))).pipeline.nodes["silver.clean"]
    broken = replace(CheckResult.of(node.checks["known"], 1, 1), samples=[{"file": address}])
    with pytest.raises(Refused) as refusal:
        require_passed(node, [broken], rows_read=1)

    assert f"medallion erase PIPELINE bronze.raw --where \"source_file_path = '{address}'\"" in str(refusal.value)
    assert "withdraw" not in str(refusal.value)
