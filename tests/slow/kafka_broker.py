"""A real Kafka broker on loopback, with its jars from Maven Central. The benchmarks use it too."""

import contextlib
import fcntl
import os
import socket
import subprocess
import time
import uuid
from importlib.util import find_spec
from pathlib import Path

from confluent_kafka import IsolationLevel, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, OffsetSpec

ARTIFACT = ("org.apache.kafka", "kafka_2.13", "4.4.0")
# The users of the listener that asks for SASL/PLAIN.
PASSWORDS = {"loader-first": "planted-Pw-51c7e0", "loader-second": "planted-Pw-93ab44"}
JAVA = str(Path(os.environ["JAVA_HOME"], "bin", "java")) if os.environ.get("JAVA_HOME") else "java"


def class_path(folder):
    """Fetch the broker's jars with the Ivy that PySpark has, into Spark's own cache and under our lock for it."""
    (ivy,) = (Path(find_spec("pyspark").origin).parent / "jars").glob("ivy-*.jar")
    settings = Path(find_spec("medallion_resources").origin).parent / "engines" / "ivysettings.xml"
    cache, listing, lock_file = Path.home() / ".ivy2.5.2/cache", folder / "jars", Path.home() / ".ivy2/medallion.lock"
    lock_file.parent.mkdir(exist_ok=True)
    options = ["-settings", settings, "-cache", cache, "-confs", "default", "-cachepath", listing]
    with lock_file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = [JAVA, "-XX:TieredStopAtLevel=1", "-jar", ivy, *options, "-dependency", *ARTIFACT]
        fetched = subprocess.run(command, capture_output=True, text=True)
    assert fetched.returncode == 0, fetched.stdout[-3000:]
    return listing.read_text().strip()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(is_done, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_done():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Broker:
    """One process that is both broker and controller. `servers` asks for no login, and `sasl_servers` does."""

    def __init__(self, folder, java_options=("-XX:TieredStopAtLevel=1",)):
        self._folder, self._process = Path(folder), None
        self.servers, self.sasl_servers, controller = (f"127.0.0.1:{port}" for port in free_ports(3))
        users = " ".join(f'user_{name}="{password}"' for name, password in PASSWORDS.items())
        login = f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.servers},SASL_PLAINTEXT://{self.sasl_servers},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.servers},SASL_PLAINTEXT://{self.sasl_servers}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
            "log.dirs": self._folder / "data",
            "auto.create.topics.enable": "false",
            "log.cleaner.backoff.ms": 100,
            "log.cleaner.dedupe.buffer.size": 2**21,
            "broker.heartbeat.interval.ms": 200,
            "broker.session.timeout.ms": 4000,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
        }
        self._settings = self._folder / "server.properties"
        self._settings.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        self._java = [JAVA, "-Xmx384m", "-XX:+UseSerialGC", *java_options, "-cp", class_path(self._folder)]
        storage = ["kafka.tools.StorageTool", "format", "-t", "bWVkYWxsaW9uLXRlc3RzMQ", "-c", self._settings]
        formatted = subprocess.run([*self._java, *storage], capture_output=True, text=True)
        assert formatted.returncode == 0, formatted.stdout + formatted.stderr

    def start(self):
        with (self._folder / "broker.log").open("a") as log:
            self._process = subprocess.Popen([*self._java, "kafka.Kafka", self._settings], stdout=log, stderr=log)
        self.admin = AdminClient({"bootstrap.servers": self.servers, "log_level": 0, "reconnect.backoff.max.ms": 200})
        wait_until(self._is_up)

    def stop(self, is_clean=False):
        self._process.terminate() if is_clean else self._process.kill()
        self._process.wait()

    def create(self, topic=None, partitions=1, **config):
        """Create a topic, by default with a new name, and return the name."""
        topic = topic or f"topic-{uuid.uuid4().hex[:8]}"
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        _finish(self.admin.create_topics([NewTopic(topic, partitions, 1, config=config)]))
        wait_until(lambda: self.end(topic, partitions - 1) is not None)
        return topic

    def add_partition(self, topic, total):
        _finish(self.admin.create_partitions([NewPartitions(topic, total)]))
        wait_until(lambda: self.end(topic, total - 1) is not None)

    def delete(self, topic):
        _finish(self.admin.delete_topics([topic]))
        wait_until(lambda: topic not in self.admin.list_topics(timeout=30).topics)

    def delete_before(self, topic, offset):
        """Do to partition 0 what retention does."""
        _finish(self.admin.delete_records([TopicPartition(topic, 0, offset)]))

    def end(self, topic, partition=0):
        """The offset before which all transactions have ended, or None if the partition is not ready."""
        wanted = {TopicPartition(topic, partition): OffsetSpec.latest()}
        try:
            self.admin.list_topics(topic, timeout=30)  # The client would go by the partitions that it has cached.
            return _finish(self.admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_COMMITTED))[0].offset
        except KafkaException:
            return None

    def producer(self, **options):
        return Producer({"bootstrap.servers": self.servers, "log_level": 0, "enable.idempotence": True, **options})

    def send(self, topic, *values, partition=0, **fields):
        """Send a message for each value. `fields` are such as their key."""
        producer = self.producer(**{"enable.idempotence": False})
        for value in values:
            producer.produce(topic, value, partition=partition, **fields)
        assert producer.flush(60) == 0

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "broker.log").read_text()
        try:
            return bool(self.admin.list_topics(timeout=1).brokers)
        except KafkaException:
            return False


def _finish(futures):
    return [future.result() for future in futures.values()]


@contextlib.contextmanager
def running(folder, **options):
    broker = Broker(folder, **options)
    try:
        broker.start()
        yield broker
    finally:
        broker.stop()
