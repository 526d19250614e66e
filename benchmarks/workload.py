"""Seeded transactions in eight text columns, with a chosen share of bad rows."""

from collections.abc import Iterable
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


def write_csv(path: Path, first_id: int, count: int, bad_share: float = 0.03, spelling: str = "iso") -> None:
    starts = range(0, count, _CHUNK)
    chunks = (transactions(first_id + start, min(_CHUNK, count - start), bad_share) for start in starts)
    _write(path, (_spelled(chunk, spelling) for chunk in chunks), ";" if spelling == "local" else ",")


def write_json(path: Path, count: int) -> None:
    """Rows with none bad, and with numbers as JSON's own."""
    rows, parts = transactions(1, count, 0), []
    for name in rows.column_names:
        quote = "" if name in ("id", "amount", "quantity", "discount") else '"'
        parts += [f'{", " if parts else "{"}"{name}": {quote}', rows[name], quote]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(pc.binary_join_element_wise(*parts, "}\n", "").to_pylist()))


def write_day(path: Path, day: int, first_id: int, count: int) -> None:
    """Rows of the day with this number, counted from the start of 2025."""
    rows = transactions(first_id, count)
    times = pc.replace_substring_regex(rows["ordered_at"], "^2026-..-..", str(np.datetime64("2025-01-01") + day))
    _write(path, [_with(rows, ordered_at=times)])


def write_changes(path: Path, ids: range, version: int) -> None:
    """A good row for each id. It is later than those of lower versions."""
    chunks = []
    for start in range(0, len(ids), _CHUNK):
        own = np.array(ids[start : start + _CHUNK])
        rows = transactions(version * 10**9 + start, len(own), 0)
        times = pc.replace_substring_regex(rows["ordered_at"], "^2026", str(2026 + version))
        chunks.append(_with(rows, id=pa.array(own).cast(pa.string()), ordered_at=times))
    _write(path, chunks)


def write_snapshot(path: Path, day: int, keys: int) -> None:
    """A catalogue. Each day, another hundredth of the prices changes."""
    ids = np.arange(keys)
    names = pc.binary_join_element_wise("Product ", pa.array(ids * 7919 % 10**7).cast(pa.string()), "")
    _write(
        path, [pa.table({"id": ids, "name": names, "price": ids % 997 + (ids % 100 < day), "day": np.full(keys, day)})]
    )


def _spelled(rows: pa.Table, spelling: str) -> pa.Table:
    def times(replacement: str) -> pa.Array:
        misfits = pc.replace_substring(rows["ordered_at"], "31.12.2026", "12/31/2026")
        return pc.replace_substring_regex(misfits, r"^(....)-(..)-(..)T(.....)(...)$", replacement)

    if spelling == "local":
        numbers = {name: pc.replace_substring(rows[name], ".", ",") for name in ("amount", "discount")}
        return _with(rows, ordered_at=times(r"\3.\2.\1 \4"), **numbers)
    return _with(rows, ordered_at=times(r"\0.250+01:00")) if spelling == "offsets" else rows


def _with(rows: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table({name: columns.get(name, rows[name]) for name in rows.column_names})


def _write(path: Path, chunks: Iterable[pa.Table], delimiter: str = ",") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none", delimiter=delimiter)
    with path.open("wb") as file:
        for number, chunk in enumerate(chunks):
            if number == 0:
                file.write(delimiter.join(chunk.column_names).encode() + b"\n")
            pyarrow.csv.write_csv(chunk, file, options)
