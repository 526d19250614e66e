"""Kafka sources against a real broker."""

import datetime as dt
import json
import re
import shutil
import subprocess
import sys
import threading
import time
from decimal import Decimal

import dagster as dg
import pytest

import kafka_broker
import medallion_assets as ma
from following import follow
from harness import DEEP, MEDALLION, ROOT, Yard, failed, silver
from kafka_broker import PASSWORDS, wait_until
from manual_pages import DOCS
from medallion_assets.catalog.lineage.unfinished_erasures import LakeErasures
from medallion_assets.model.run import RefreshRequest
from medallion_assets.service.backlog import backlog_of
from medallion_assets.service.checking.check import check_pipeline
from medallion_assets.service.continuous.loop import run_continuously
from planted import files_with
from processes import environment, started

SENT_AT = dt.datetime(2026, 3, 15, 10, 0, 0, 250_000, tzinfo=dt.UTC)
MILLISECONDS = round(SENT_AT.timestamp() * 1000)
NO_TLS = {"security.protocol": "SASL_PLAINTEXT"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with kafka_broker.running(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture
def topic(broker):
    return broker.create()


@pytest.fixture
def raw(broker, topic):
    return bronze(broker, topic)


def bronze(broker, topic, *arguments, **settings):
    return ma.bronze("raw", ma.Kafka(broker.servers, topic, *arguments, **settings))


def orders(*ids):
    return [json.dumps({"Order Id": each}) for each in ids]


def loaded(yard, table="bronze.raw"):
    return sorted(map(int, yard.rows(table, "order_id")))


def backlog(yard, table):
    run = yard.context(table)
    return backlog_of(run.lake, run.pipeline.nodes[table.name], RefreshRequest(run.engine))


def test_a_message_becomes_a_row_with_its_key_and_its_place(yard, broker, topic):
    value = '{"Order Id": 1.50, "lines": [{"n": 1}], "kafka_offset": "mine"}'
    broker.send(topic, value, key="k", timestamp=MILLISECONDS, headers=[("trace", b"abc")])
    yard.update(bronze(broker, topic, headers=True))
    (row,) = yard.rows("bronze.raw")
    expected = {
        "order_id": "1.50",
        "lines": '[{"n": 1}]',
        "kafka_offset__2": "mine",
        "kafka_key": "k",
        "kafka_topic": topic,
        "kafka_partition": "0",
        "kafka_offset": "0",
        "kafka_timestamp": "2026-03-15 10:00:00.250Z",
        "kafka_is_tombstone": "false",
        "kafka_headers": '[{"key": "trace", "value": "abc"}]',
        "source_file_modified_at": SENT_AT,
    }
    assert {name: row[name] for name in expected} == expected
    assert re.fullmatch(f"kafka://{topic}/0/0#[0-9a-f]{{8}}", row["source_file_path"])


def test_each_message_is_loaded_once_and_nothing_is_committed_to_the_broker(yard, broker, topic, raw):
    for ids in ([1, 2], [], [3]):
        broker.send(topic, *orders(*ids))
        assert yard.update(silver(raw))["bronze.raw"].rows_written == len(ids)
    assert loaded(yard, "silver.clean") == [1, 2, 3]
    assert broker.admin.list_consumer_groups().result().valid == []


def test_the_backlog_counts_the_unread_messages(yard, broker, topic, raw):
    yard.update(raw)
    assert not backlog(yard, raw)
    broker.send(topic, *orders(1, 2))
    assert backlog(yard, raw).rows == 2
    yard.update(raw)
    assert not backlog(yard, raw)


def test_check_knows_the_columns_of_waiting_messages(yard, broker, topic, raw):
    broker.send(topic, *orders(1))
    run = yard.context(silver(raw, transform=lambda rows: rows.select("order_id", "kafka_key", "customer")))
    findings = {each.table: each for each in check_pipeline(run.pipeline, run.lake, run.engine)}
    assert "customer" in findings["silver.clean"].error


def test_only_committed_transactions_are_loaded(yard, broker, topic, raw):
    producer = broker.producer(**{"transactional.id": topic})
    producer.init_transactions(60)
    for order_id, end in ((1, producer.commit_transaction), (2, producer.abort_transaction), (3, None)):
        producer.begin_transaction()
        producer.produce(topic, *orders(order_id))
        producer.flush(60)
        if end:
            end(60)
    wait_until(lambda: broker.end(topic) == 4)
    yard.update(raw)
    assert loaded(yard) == [1]
    assert not backlog(yard, raw), "the markers and the open transaction are no work"
    producer.commit_transaction(60)
    wait_until(lambda: broker.end(topic) == 6)
    yard.update(raw)
    assert loaded(yard) == [1, 3]


def test_compaction_leaves_gaps_that_only_a_full_refresh_minds(yard, tmp_path, broker):
    topic = broker.create(cleanup_policy="compact", segment_ms=1, min_cleanable_dirty_ratio=0)
    raw = bronze(broker, topic)
    broker.send(topic, *orders(1), key="kept")
    broker.send(topic, *orders(2, 3), key="replaced")
    yard.update(raw)

    def is_compacted():
        broker.send(topic, *orders(4), key="next segment")
        late = Yard(tmp_path / str(time.time_ns()))
        late.update(raw)
        return loaded(late)[:2] == [1, 3]

    wait_until(is_compacted)
    assert "no longer has all the messages" in yard.failure(raw, full_refresh=["bronze.raw"]).message
    assert loaded(yard) == [1, 2, 3]


def test_new_partitions_and_new_topics_of_a_pattern_are_read_from_their_start(yard, broker, topic):
    raw = bronze(broker, re.compile(f"{topic}.*"), start="latest")
    yard.update(raw)
    broker.add_partition(topic, 2)
    broker.send(topic, *orders(1), partition=1)
    broker.send(broker.create(f"{topic}-more"), *orders(2))
    yard.update(raw)
    assert loaded(yard) == [1, 2]


@pytest.mark.parametrize("start", ["latest", "time", "offsets"])
def test_a_table_starts_where_it_is_told_to_also_in_a_full_refresh(yard, broker, topic, start):
    broker.send(topic, *orders(1), timestamp=MILLISECONDS - 1)
    raw = bronze(broker, topic, start={"latest": "latest", "time": SENT_AT, "offsets": {topic: {0: 1}}}[start])
    yard.update(raw)
    broker.send(topic, *orders(2), timestamp=MILLISECONDS)
    yard.update(raw)
    assert loaded(yard) == [2]
    yard.update(raw, full_refresh=["bronze.raw"])
    assert loaded(yard) == [2]


def test_offsets_lost_to_retention_stop_the_table_until_the_loss_is_accepted(yard, broker, topic, raw):
    broker.send(topic, *orders(0))
    yard.update(raw)
    broker.send(topic, *orders(1, 2, 3))
    broker.delete_before(topic, 3)
    message = yard.failure(raw).message
    assert f"offsets 1 to 2 of partition 0 of the topic {topic} were deleted" in message
    assert "on_data_loss='continue'" in message
    outcome = yard.update(bronze(broker, topic, on_data_loss="continue"))["bronze.raw"]
    assert "offsets 1 to 2" in outcome.notes[0]
    assert yard.update(raw)["bronze.raw"].status == "unchanged"
    assert loaded(yard) == [0, 3]


def test_a_full_refresh_refuses_to_lose_rows_and_dropping_the_table_gives_them_up(yard, broker, topic):
    raw = bronze(broker, topic, on_data_loss="continue")
    yard.update(raw)
    broker.send(topic, *orders(0, 1))
    yard.update(raw)
    broker.delete_before(topic, 1)
    assert "a full refresh would lose those" in yard.failure(raw, full_refresh=["bronze.raw"]).message
    assert loaded(yard) == [0, 1]
    yard.sql("DROP TABLE bronze.raw PURGE")
    assert yard.update(raw)["bronze.raw"].notes == []
    assert loaded(yard) == [1]


def test_a_topic_that_is_deleted_or_made_again_stops_the_table(yard, broker, topic, raw):
    broker.send(topic, *orders(1))
    yard.update(raw)
    broker.delete(topic)
    assert f"has no topic {topic}" in yard.failure(raw).message
    broker.create(topic)
    broker.send(topic, *orders(2, 3))
    assert "deleted and made again" in yard.failure(raw).message
    yard.update(bronze(broker, topic, on_data_loss="continue"))
    assert loaded(yard) == [1, 2, 3]
    assert "would lose those" in yard.failure(raw, full_refresh=["bronze.raw"]).message


def test_a_fixed_message_keeps_its_key_also_after_a_full_refresh(yard, broker, topic, raw):
    broker.send(topic, *orders(1), b"{broken", key="k")
    assert failed(yard.update(silver(raw))["bronze.raw"]) == {"well_formed": 1}
    yard.recover([silver(raw)], "fix", "bronze.raw", where="TRUE", assignments=["""raw_text = '{"Order Id": 2}'"""])
    expected = [("1", "k", "0"), ("2", "k", "1")]
    assert yard.rows("silver.clean", "order_id kafka_key kafka_offset") == expected
    yard.update(silver(raw), full_refresh=["bronze.raw"])
    assert yard.rows("silver.clean", "order_id kafka_key kafka_offset") == expected


def test_decisions_downstream_outlast_a_full_refresh(yard, broker, topic, raw):
    clean = silver(raw, ma.expect_or_drop("is_first", "order_id = '1'"))
    for order_id in (2, 3, 4):
        broker.send(topic, *orders(order_id))
        yard.update(clean)
    yard.recover([clean], "fix", "silver.clean", where="order_id = '3'", assignments=["order_id='1'"])
    yard.recover([clean], "dismiss", "silver.clean", where="order_id = '4'")
    held, _, dismissed = yard.rows("silver.clean_quarantine", "order_id _row_id _dismissed_at")
    yard.update(clean, full_refresh=["bronze.raw"])
    assert yard.rows("silver.clean_quarantine", "order_id _row_id _dismissed_at") == [held, dismissed]
    yard.replay(silver(raw))
    assert loaded(yard, "silver.clean") == [1, 2]


def test_erased_messages_stay_out_however_they_are_read(yard, broker, topic, raw):
    broker.send(topic, *orders(1), key="other")
    broker.send(topic, *orders(2), b"{broken", key="planted-person")
    yard.update(silver(raw))
    where = "kafka_key = 'planted-person'"
    refusal = yard.recover([silver(raw)], "erase", "bronze.raw", where=where)["bronze.raw"]
    assert "also in malformed records" in refusal.message
    yard.recover([silver(raw)], "erase", "bronze.raw", where=f"{where} OR contains(raw_text, 'planted-person')")
    assert files_with("planted-person", yard.lake) == []
    yard.update(silver(bronze(broker, topic, "text")), full_refresh=["bronze.raw", "silver.clean"])
    assert yard.rows("silver.clean", "value") == orders(1)
    assert files_with("planted-person", yard.lake) == []


def test_an_erasure_names_another_table_that_has_the_same_message(yard, broker, topic, raw):
    copy = ma.bronze("copy", ma.Kafka(broker.servers, topic))
    broker.send(topic, *orders(1, 2))
    yard.update(raw, copy)
    yard.recover([raw, copy], "erase", "bronze.raw", where="order_id = '2'")
    assert [each.table for each in LakeErasures(yard.context(raw).lake).remainders()] == ["bronze.copy"]


LAKEFLOW_PYTHON = """
    from pyspark import pipelines as dp

    @dp.table(name="bronze.events")
    def events():
        user, password = spark.conf.get("user"), spark.conf.get("password")
        module = "kafkashaded.org.apache.kafka.common.security.plain.PlainLoginModule"
        return (
            spark.readStream.format("kafka")
            .option("kafka.bootstrap.servers", spark.conf.get("servers"))
            .option("kafka.security.protocol", "SASL_PLAINTEXT")
            .option("kafka.sasl.mechanism", "PLAIN")
            .option("kafka.sasl.jaas.config", f'{module} required username="{user}" password="{password}";')
            .options(subscribe=spark.conf.get("topic"), startingOffsets="earliest", includeHeaders=True)
            .option("maxOffsetsPerTrigger", 1)
            .load()
        )
"""
LAKEFLOW_SQL = """
    CREATE STREAMING TABLE bronze.events AS SELECT * FROM STREAM read_kafka(
        bootstrapServers => '${servers}', assign => '{"${topic}": [0]}', startingOffsets => 'earliest',
        includeHeaders => true, `kafka.security.protocol` => 'SASL_PLAINTEXT', `kafka.sasl.mechanism` => 'PLAIN',
        `kafka.sasl.jaas.config` =>
            'org.apache.kafka.common.security.plain.PlainLoginModule required '
            'username="${user}" password="${password}";'
    )
"""


def lakeflow(yard, broker, topic, language, user="loader-first"):
    parameters = {"servers": broker.sasl_servers, "topic": topic, "user": user, "password": PASSWORDS[user]}
    if language == "sql":
        return yard.sql_tables(LAKEFLOW_SQL, parameters=parameters)
    return yard.lakeflow_tables(LAKEFLOW_PYTHON, parameters=parameters)


@pytest.mark.on_spark
@pytest.mark.parametrize("language", ["python", "sql"])
def test_lakeflow_gets_databricks_columns(yard, broker, topic, language):
    tables = lakeflow(yard, broker, topic, language)
    yard.update(*tables)
    assert yard.rows("bronze.events") == []
    headers = [("a", b"it's, 'NaN'\n"), ("a", b"\xff"), ("b", None)]
    broker.send(topic, "å", key=b"\x00\xff", timestamp=MILLISECONDS, headers=headers)
    broker.send(topic, b"\xfe", b"", None, timestamp=MILLISECONDS)
    yard.update(*tables)
    schema = yard.context(*tables).lake.open("bronze.events").schema
    assert schema.simpleString() == (
        "struct<key:binary,value:binary,topic:string,partition:int,offset:bigint,timestamp:timestamp,"
        "timestampType:int,headers:array<struct<key:string,value:binary>>>"
    )
    rows = sorted(yard.rows("bronze.events"), key=lambda row: row["offset"])
    assert [row["value"] for row in rows] == ["å".encode(), b"\xfe", b"", None]
    assert [row["key"] for row in rows] == [b"\x00\xff", None, None, None]
    assert [row["headers"] for row in rows[:2]] == [[{"key": key, "value": value} for key, value in headers], None]
    assert {(row["topic"], row["partition"], row["timestamp"], row["timestampType"]) for row in rows} == {
        (topic, 0, SENT_AT, 0)
    }


@pytest.mark.parametrize("language", ["python", "sql"])
def test_lakeflow_stores_no_credential_and_a_new_one_is_no_edit(yard, broker, topic, language):
    broker.send(topic, *orders(1))
    yard.run(*lakeflow(yard, broker, topic, language))
    rotated = lakeflow(yard, broker, topic, language, "loader-second")
    assert {outcome.status for outcome in yard.update(*rotated).values()} == {"unchanged"}
    broker.send(topic, *orders(2))
    assert failed(yard.update(*rotated)["bronze.events"]) == {}
    for credential in (*PASSWORDS, *PASSWORDS.values()):
        assert files_with(credential, yard.lake) == []
        assert credential not in repr([rotated, yard.definitions(*rotated).resolve_all_asset_specs()])


def test_lakeflows_rows_are_dismissed_and_erased(yard, broker, topic):
    tables = yard.sql_tables(f"""
        CREATE STREAMING TABLE silver.words (CONSTRAINT short EXPECT (length(word) < 4) ON VIOLATION DROP ROW) AS
        SELECT CAST(value AS STRING) AS word
        FROM STREAM read_kafka(
            bootstrapServers => '{broker.servers}', subscribe => '{topic}', startingOffsets => 'earliest'
        )
    """)
    broker.send(topic, "one", "three", "planted-person")
    yard.update(*tables)
    yard.recover(tables, "dismiss", "silver.words", where="TRUE")
    yard.recover(tables, "erase", "silver.words_messages", where="value = 'planted-person'")
    yard.update(*tables, full_refresh=["silver.words_messages", "silver.words"])
    assert yard.rows("silver.words", "word") == ["one"]
    assert [bool(each) for each in yard.rows("silver.words_quarantine", "_dismissed_at")] == [True]
    assert files_with("planted-person", yard.lake) == []


def test_continuous_mode_loads_messages_as_they_come(yard, broker, topic, raw):
    run, stop = yard.context(raw), threading.Event()
    waiting, deadline = orders(1, 2), time.monotonic() + 60
    for _ in run_continuously(run, ["bronze.raw"], stop):
        if waiting:
            broker.send(topic, waiting.pop())
        elif (yard.exists("bronze.raw") and len(loaded(yard)) == 2) or time.monotonic() > deadline:
            stop.set()
    assert loaded(yard) == [1, 2]


def test_no_credential_reaches_the_output_the_lake_or_dagsters_files(yard, broker, topic, monkeypatch, capfd):
    broker.send(topic, *orders(1))
    (yard.folder / "dagster").mkdir()
    (yard.folder / "dagster/dagster.yaml").write_text("telemetry: {enabled: false}\n")
    monkeypatch.setenv("DAGSTER_HOME", str(yard.folder / "dagster"))
    right, wrong = PASSWORDS["loader-first"], "planted-Pw-wrong"
    source = ma.Kafka(broker.sasl_servers, topic, username="loader-first", password=dg.EnvVar("PW"), options=NO_TLS)
    outcomes = {}
    for password in (wrong, right):
        monkeypatch.setenv("PW", password)
        outcomes[password] = yard.run(ma.bronze("raw", source))["bronze.raw"]
    assert "denies access" in outcomes[wrong].message
    assert outcomes[right].rows_written == 1
    assert list((yard.folder / "dagster").rglob("*.db")), "Dagster has stored nothing to search"
    shown = repr([capfd.readouterr(), *outcomes.values(), source])
    for credential in (right, wrong, "loader-first"):
        assert credential not in shown
        assert files_with(credential, yard.folder) == []


def test_the_debezium_example(tmp_path, broker):
    yard = Yard(
        shutil.copytree(ROOT / "examples/debezium", tmp_path / "example", ignore=shutil.ignore_patterns("lake"))
    )
    broker.create("shop.public.customers", partitions=2)
    for command in ([sys.executable, "send.py"], [MEDALLION, "run", "pipeline.py", "--engine", "sail"]):
        subprocess.run(command, cwd=yard.folder, env=environment(KAFKA_SERVERS=broker.servers), check=True)
    assert yard.rows("silver.customers", "id email born_on credit") == [
        (1, "ada@example.org", dt.date(1989, 12, 28), Decimal("99.00")),
        (3, "cy@example.com", dt.date(1989, 12, 30), Decimal("5.00")),
    ]
    assert len(yard.rows("silver.customers_quarantine")) == 1
    assert yard.rows("gold.total_credit", "customers credit") == [(2, Decimal("104.00"))]


LOADER = """
    import sys

    import medallion_assets as ma
    from harness import Yard

    yard, raw = Yard(sys.argv[1]), ma.bronze("raw", ma.Kafka(*sys.argv[2:]))
    while True:
        if yard.update(raw)["bronze.raw"].rows_written:
            print("loaded", flush=True)
"""


@pytest.mark.deep
def test_killing_the_loader_and_restarting_the_broker_loses_and_repeats_nothing(yard, broker):
    topic = broker.create(partitions=3)
    command = [sys.executable, yard.write("loader.py", LOADER), yard.folder, broker.servers, topic]
    producer, sent, stop = broker.producer(**{"reconnect.backoff.max.ms": 200}), [], threading.Event()

    def keep_sending():
        while not stop.wait(0.005):
            number = len(sent)
            producer.produce(topic, f"broken {number}" if number % 10 == 0 else orders(number)[0], partition=number % 3)
            sent.append(number)

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        for kill in range(30 if DEEP else 3):
            python_path = ":".join([str(ROOT / "tests"), *sys.path])
            with started(command, {"PYTHONPATH": python_path}, stdout=subprocess.PIPE) as loader:
                assert loader.stdout.readline() == "loaded\n"
                if kill == 0:
                    broker.stop(is_clean=True)
                    broker.start()
                    rows_before = len(loaded(yard))
                    wait_until(lambda: len(loaded(yard)) > rows_before or loader.poll())  # noqa: B023
                time.sleep(0.037 * kill % 0.2)
                assert loader.poll() is None, "the loader did not wait for the broker"
    finally:
        stop.set()
        sender.join()
    assert producer.flush(120) == 0
    yard.update(bronze(broker, topic))
    malformed = [int(text.split()[1]) for text in yard.rows("bronze.raw_quarantine", "raw_text")]
    assert sorted([*loaded(yard), *malformed]) == sent


def test_the_guide_works_as_it_is_printed(broker, tmp_path):
    _, port = broker.servers.split(":")
    follow(DOCS / "guides/kafka.md", tmp_path, ports={9092: int(port)})
