"""Seeded transactions in eight text columns, with a chosen share of bad rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

FAULTS = [
    ("amount", "n/a"),
    ("amount", "-12.50"),
    ("quantity", "many"),
    ("quantity", "0"),
    ("ordered_at", "31.12.2026 10:00"),
    ("status", "lost"),
    ("email", "nobody"),
    ("customer", None),
    ("discount", "1.75"),
]
_CHUNK = 1_000_000


def transactions(first_id: int, count: int, bad_share: float = 0.03) -> pa.Table:
    random = np.random.default_rng(first_id)

    def text(values: np.ndarray, width: int = 0) -> pa.Array:
        return pc.utf8_lpad(pa.array(values).cast(pa.string()), width, "0")

    def joined(*parts: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*parts, "")

    customers = text(random.integers(1, 500_000, count), 6)
    seconds = pa.array(random.integers(1_767_225_600, 1_798_761_600, count), pa.timestamp("s"))
    columns = {
        "id": text(np.arange(first_id, first_id + count)),
        "customer": joined("C", customers),
        "amount": joined(text(random.integers(0, 5050, count)), ".", text(random.integers(1, 100, count), 2)),
        "quantity": text(random.integers(1, 20, count)),
        "ordered_at": pc.replace_substring(seconds.cast(pa.string()), " ", "T"),
        "status": pa.array(["new", "paid", "shipped", "returned"]).take(random.integers(0, 4, count)),
        "email": joined("user", customers, "@example.com"),
        "discount": joined("0.", text(random.integers(0, 52, count), 2)),
    }
    fault = np.where(random.random(count) < bad_share, random.integers(0, len(FAULTS), count), -1)
    for number, (column, value) in enumerate(FAULTS):
        columns[column] = pc.if_else(fault == number, pa.scalar(value, pa.string()), columns[column])
    return pa.table(columns)


def write_csv(path: Path, first_id: int, count: int, bad_share: float = 0.03) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for start in range(0, count, _CHUNK):
            chunk = transactions(first_id + start, min(_CHUNK, count - start), bad_share)
            if start == 0:
                file.write(",".join(chunk.column_names).encode() + b"\n")
            pyarrow.csv.write_csv(chunk, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
