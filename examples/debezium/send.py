"""Stands in for Debezium: sends the change events of a few customers to the topic that pipeline.py reads."""

import base64
import json
import os

from confluent_kafka import Producer

TOPIC = "shop.public.customers"
producer = Producer({"bootstrap.servers": os.environ.get("KAFKA_SERVERS", "127.0.0.1:9092")})


def customer(id: int, name: str, email: str, cents: int) -> dict[str, object]:
    """A row as Debezium writes it: a date as days since 1970, and a decimal as the Base64 of its digits."""
    credit = base64.b64encode(cents.to_bytes(4, "big", signed=True)).decode()
    return {"id": id, "name": name, "email": email, "born_on": 7300 + id, "credit": credit}


def send(op: str, lsn: int, row: dict[str, object]) -> None:
    key = json.dumps({"id": row["id"]})
    before, after = (row, None) if op == "d" else (None, row)
    source = {"connector": "postgresql", "schema": "public", "table": "customers", "lsn": lsn}
    producer.produce(TOPIC, json.dumps({"before": before, "after": after, "source": source, "op": op}), key)
    if op == "d":
        producer.produce(TOPIC, None, key)


send("r", 100, customer(1, "Ada", "ada@example.com", 1250))  # From the first snapshot.
send("r", 100, customer(2, "Bo", "bo@example.com", 0))
send("c", 110, customer(3, "Cy", "cy@example.com", 500))
send("u", 120, customer(1, "Ada", "ada@example.org", 9900))
send("d", 130, {"id": 2})
send("u", 140, customer(3, "Cy", "no address", 700))  # This breaks a rule, so Cy stays as before.
send("r", 100, customer(1, "Ada", "ada@example.com", 1250))  # Debezium repeats events after a restart.
if producer.flush(30):
    raise SystemExit("Kafka did not take the events. Set KAFKA_SERVERS to a broker's address.")
