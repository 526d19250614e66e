"""Measures of nested JSON to bronze, against `spark.read.json`. Each input has a tenth of the rows."""

import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measuring import OUT, WORK, Bench

LAKE = WORK / "scratch"
WORDS = [
    "Bodø",
    "Ålesund",
    "São Paulo",
    "привет",
    "доставка",
    "東京",
    "ありがとう",
    "👍",
    'a "quote"',
    "two\nlines",
    "ok",
]
Shape = Callable[[int, random.Random], dict[str, Any]]


def event(number: int, pick: random.Random) -> dict[str, Any]:
    place = {"lat": round(pick.uniform(35, 70), 4), "lon": round(pick.uniform(5, 30), 4)}
    items = [
        {"sku": f"A-{pick.randrange(9999)}", "quantity": pick.randint(1, 9), "price": pick.randrange(10**5) / 100}
        for _ in range(pick.randrange(5))
    ]
    return {
        "id": number,
        "at": f"2026-03-{pick.randint(1, 28):02}T{pick.randrange(24):02}:{pick.randrange(60):02}:00Z",
        "kind": pick.choice(["view", "cart", "order"]),
        "customer": {"id": pick.randrange(10**6), "email": f"c{pick.randrange(10**6)}@example.com", "place": place},
        "items": items,
    }


def reading(number: int, pick: random.Random) -> dict[str, Any]:
    values = [pick.randrange(1000), pick.randrange(10**4) / 100, "n/a", True, None, [1, 2], {"low": 1, "high": number}]
    optional = {key: pick.randrange(100) for key in ("battery", "signal", "retries") if pick.random() < 0.3}
    return {"id": number, "sensor": f"T-{pick.randrange(500)}", "value": pick.choice(values), **optional}


def review(number: int, pick: random.Random) -> dict[str, Any]:
    author = {"name": f"{pick.choice(WORDS)} {pick.randrange(10**4)}", "town": pick.choice(WORDS)}
    return {"id": number, "text": " ".join(pick.choices(WORDS, k=8)), "author": author, "tags": pick.sample(WORDS, 2)}


def landed(shape: Shape, rows: int, is_array: bool = False, is_escaped: bool = False) -> Path:
    """Return a folder with one seeded file of such records. It is kept for later runs."""
    folder = WORK / f"json-{shape.__name__}-{rows}{'-array' * is_array}{'-escaped' * is_escaped}"
    if not (folder / "all.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        pick, encoder = random.Random(1), json.JSONEncoder(ensure_ascii=is_escaped, separators=(",", ":"))
        records = [encoder.encode(shape(number, pick)) for number in range(rows)]
        text = f"[{','.join(records)}]" if is_array else "\n".join(records)
        (folder / ".all.json").write_text(text + "\n", encoding="utf-8")
        (folder / ".all.json").rename(folder / "all.json")
    return folder


def nested_json(bench: Bench) -> None:
    spark, rows = bench.spark, bench.rows // 10
    events = ["id", "at", "kind", "customer", "items"]
    readings = ["id", "sensor", "value", "battery", "signal", "retries"]
    reviews = ["id", "text", "author", "tags"]
    inputs = {
        "Events with a struct and an array of structs": (landed(event, rows), events, False),
        "The same as one array": (landed(event, rows, is_array=True), events, True),
        "Mixed types under a key, and optional keys": (landed(reading, rows), readings, False),
        "Nested text that is not ASCII": (landed(review, rows), reviews, False),
        "The same with `\\u` escapes": (landed(review, rows, is_escaped=True), reviews, False),
    }
    for label, (landing, keys, is_array) in inputs.items():
        ours = partial(spark, "ingest", landing, LAKE, "json")
        theirs = partial(spark, "spark_nested_json", landing, keys, is_array, OUT)
        assert ours()["result"] == rows
        theirs()
        bronze = spark("files", LAKE, "bronze.transactions")["result"]
        assert spark("json_contents", bronze, keys) == spark("json_contents", [OUT], keys), label
        bench.in_turns(nested_json=ours, spark_nested_json=theirs)
        bench.faster(f"{label}, to bronze, against `spark.read.json`", "nested_json", "spark_nested_json", 1)


GROUPS = [nested_json]
