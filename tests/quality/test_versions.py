import itertools
import random

import pandera.pyspark as pa
import pytest

import medallion_assets as ma
from harness import ENGINE, Yard, failed, silver

SCHEMA = "id STRING, seq INT, v STRING, note STRING, op STRING"


def keyed(raw, scd_type, name="clean", **settings):
    versions = {"keys": "id", "sequence_by": "seq", "delete_when": "op = 'D'", "except_columns": ["op", "seq"]}
    return silver(raw, schema=SCHEMA, scd_type=scd_type, name=name, **versions, **settings)


def model(changes):
    """Types 1 and 2 in plain Python. Of rows with one key and sequence, a delete wins, then the greatest."""
    latest, history = [], []
    for key in {change[0] for change in changes}:
        ranked = sorted((seq, op == "D", note, v) for id_, seq, v, note, op in changes if id_ == key)
        winners = {seq: rest for seq, *rest in ranked}
        current = None
        for seq, (deleted, note, v) in winners.items():
            if current and not deleted and current[1] == v:
                current[2] = note
                continue
            if current:
                current[4] = seq
            current = None if deleted else [key, v, note, seq, None]
            history += [current] if current else []
        latest += [tuple(current[:3])] if current else []
    return sorted(latest, key=repr), sorted(map(tuple, history), key=repr)


@pytest.mark.parametrize("seed", range(20 if ENGINE == "sail" else 2))
def test_both_types_equal_a_plain_model_in_any_order_and_batching(tmp_path, seed):
    draw, yard = random.Random(seed), Yard(tmp_path)
    changes = [
        (draw.choice("abcdefgh"), draw.randrange(7, 13), draw.choice("xy"), draw.choice("mn"), draw.choice("UUUD"))
        for _ in range(45)
    ]
    changes += draw.sample(changes, 10)
    draw.shuffle(changes)
    raw = yard.bronze()
    tables = keyed(raw, 1, "one"), keyed(raw, 2, "two", track_history_except="note")
    cuts = [0, *sorted(draw.sample(range(1, len(changes)), 2)), len(changes)]
    for start, end in itertools.pairwise(cuts):
        yard.land(
            f"raw/{start}.csv", "id,seq,v,note,op\n" + "\n".join(",".join(map(str, c)) for c in changes[start:end])
        )
        for outcome in list(yard.update(*tables).values())[1:]:
            assert outcome.rows_read == end - start == outcome.rows_written + outcome.rows_superseded
    latest, history = model(changes)
    assert yard.rows("silver.one", "id v note") == latest
    assert yard.rows("silver.two", "id v note __START_AT __END_AT") == history


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_correction_wins_in_either_order_of_arrival(yard, order):
    deliveries = [
        ("2026-04-16.csv", "id,toads\nobs-001,12\nobs-002,3\nobs-003,27"),
        ("2026-04-17.csv", "id,toads\nobs-001,12\nobs-002,3\nobs-003,25\nobs-004,8"),
    ]
    table = silver(yard.bronze(), schema="id STRING, toads INT", keys="id", sequence_by="source_file_path")
    for name, content in (deliveries[n] for n in order):
        yard.land(f"raw/{name}", content)
        yard.update(table)
    assert yard.rows("silver.clean", "id toads") == [("obs-001", 12), ("obs-002", 3), ("obs-003", 25), ("obs-004", 8)]


def test_rules_run_first_and_nothing_is_applied_silently(yard):
    class Row(pa.DataFrameModel):
        id: str = pa.Field(nullable=True)
        seq: int = pa.Field(nullable=True)
        n: int = pa.Field(ge=0)

    table = silver(yard.bronze(), schema=Row, keys="id", sequence_by="seq", delete_when="op = 'D'")
    yard.land("raw/a.csv", "id,seq,n,op\na,1,1,\na,2,-1,\n,1,1,\nb,,1,\nc,1,1,\nc,1,2,\nd,1,1,\nd,2,,D")
    outcome = yard.update(table)["silver.clean"]
    assert yard.rows("silver.clean", "id n") == [("a", 1), ("c", 2)]
    assert failed(outcome) == {
        "n_greater_than_or_equal_to": 1,
        "key_and_sequence_not_null": 2,
        "one_row_per_sequence": 2,
    }
    assert (outcome.rows_read, outcome.rows_written, outcome.rows_superseded, outcome.rows_quarantined) == (8, 3, 2, 3)


def test_an_update_rewrites_only_files_that_can_hold_its_keys(yard):
    table = silver(yard.bronze(), schema="id INT, seq INT", keys="id", sequence_by="seq")
    files = []
    for n, content in enumerate(["1,1", "5,1", "9,1", "1,2\n5,1\n9,2"]):
        yard.land(f"raw/{n}.csv", "id,seq\n" + content)
        yard.update(table)
        files.append(set(yard.delta("silver.clean").file_uris()))
    assert files[2] & files[3] == files[1] - files[0]
    assert yard.rows("silver.clean", "id seq") == [(1, 2), (5, 1), (9, 2)]


def test_keys_need_a_sequence(yard):
    with pytest.raises(ma.DefinitionError, match="go together"):
        silver(yard.bronze(), keys="id")


MISLEADING = [
    ("9", "10"),
    ("-5", "-3"),
    ("9999999999999999", "10000000000000000"),
    ("in/part-9.csv", "in/part-10.csv"),
    ("2026-01-15 9:00", "2026-01-15 10:00"),
    ("31.01.2026, 10:00", "01.02.2026, 10:00"),
    ("31/01/26", "01/02/26"),
    ("Jan 31 2026", "Feb 1 2026"),
]
SOUND = [
    ("000A", "0010"),
    ("0010", "0A00"),
    ("1.0.1234", "1.0.1235"),
    ("2026-01-31", "2026-02-01 10:00"),
    ("2026-01-15T10:00:00.25", "2026-01-15T10:00:00.5"),
    ("2026-04-16_b12.csv", "2026-04-17_a.csv"),
]


def sequenced(yard, pairs, sequence_by="seq"):
    rows = [f'k{n},"{late}",2\nk{n},"{early}",1' for n, (early, late) in enumerate(pairs)]
    yard.land("raw/a.csv", "\n".join(["id,seq,v", *rows]))
    return silver(yard.bronze(), schema="id STRING, v INT", keys="id", sequence_by=sequence_by)


@pytest.mark.parametrize(("early", "late"), MISLEADING)
def test_text_that_sorts_against_its_meaning_is_refused(yard, early, late):
    message = yard.failure(sequenced(yard, [(early, late)], ["source_file_modified_at", "seq"])).message
    assert f"the key k0 is the latest: seq is text, which sorts {late!r} before {early!r}" in message
    assert not yard.exists("silver.clean")


@pytest.mark.parametrize(
    ("pairs", "sequence_by"),
    [
        (SOUND, "seq"),
        ([("9", "10")], "CAST(seq AS INT)"),
        ([("9", "10")], ["v", "seq"]),
        ([("10", "9")], "CAST(seq AS BINARY)"),
    ],
)
def test_other_text_orders_the_changes(yard, pairs, sequence_by):
    yard.update(sequenced(yard, pairs, sequence_by))
    assert yard.rows("silver.clean", "v") == [2] * len(pairs)
