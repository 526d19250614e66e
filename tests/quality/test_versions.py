import itertools
import random

import pandera.pyspark as pa
import pytest

import medallion_assets as ma
from harness import DEEP, ENGINE, Yard, failed, silver

pytestmark = pytest.mark.on_spark

SCHEMA = "id STRING, seq INT, v STRING, note STRING, op STRING"


def keyed(raw, scd_type, name="clean", **settings):
    versions = {"keys": "id", "sequence_by": "seq", "delete_when": "op = 'D'", "except_columns": ["op", "seq"]}
    return silver(raw, schema=SCHEMA, scd_type=scd_type, name=name, **versions, **settings)


def model(changes):
    """Types 1 and 2 in plain Python. Changes are in order of sequence, then of arrival, and each counts once."""
    latest, history = [], []
    for key in {change[0] for change in changes}:
        own = [(seq, op == "D", note, v) for id_, seq, v, note, op in changes if id_ == key]
        distinct = dict.fromkeys(
            (seq, True, None, None) if deleted else (seq, False, *rest) for seq, deleted, *rest in own
        )
        current = None
        for seq, deleted, note, v in sorted(distinct, key=lambda change: change[0]):
            if current and not deleted and current[1] == v:
                current[2] = note
                continue
            if current:
                current[4] = seq
            current = None if deleted else [key, v, note, seq, None]
            history += [current] if current else []
        latest += [tuple(current[:3])] if current else []
    return sorted(latest, key=repr), sorted(map(tuple, history), key=repr)


@pytest.mark.deep
@pytest.mark.parametrize("seed", range(20 if DEEP and ENGINE == "sail" else 1))
def test_both_types_equal_a_plain_model_in_any_batching(tmp_path, seed):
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
@pytest.mark.on_spark_deep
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
    assert outcome.rows_read == 8
    assert outcome.rows_written == 3
    assert outcome.rows_superseded == 2
    assert outcome.rows_quarantined == 3


@pytest.mark.on_spark_deep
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
    ("1.9", "1.10"),
    ("11:00 AM", "01:00 PM"),
    ("2026-01-15T12:00:00+05:00", "2026-01-15T10:00:00+00:00"),
    ("sales_31-01-2026.csv", "sales_01-02-2026.csv"),
    ("31012026", "01022026"),
    ("jan.csv", "feb.csv"),
]
SOUND = [
    ("000A", "0010"),
    ("0010", "0A00"),
    ("1.0.1234", "1.0.1235"),
    ("2026-01-31", "2026-02-01 10:00"),
    ("2026-01-15T10:00:00.25", "2026-01-15T10:00:00.5"),
    ("2026-04-16_b12.csv", "2026-04-17_a.csv"),
    ("in/year=2026/month=01/day=31/b.csv", "in/year=2026/month=02/day=01/a.csv"),
    ("2026-01-15T10:59:00+01:00", "2026-01-15T11:00:00+01:00"),
    ("part-0009-f3.csv", "part-0010-a1.csv"),
    ("20260131", "20260201"),
    ("09:59", "10:00"),
]


def sequenced(yard, pairs, sequence_by="seq"):
    rows = [f'k{n},"{late}",2\nk{n},"{early}",1' for n, (early, late) in enumerate(pairs)]
    yard.land("raw/a.csv", "\n".join(["id,seq,v", *rows]))
    return silver(yard.bronze(), schema="id STRING, v INT", keys="id", sequence_by=sequence_by)


@pytest.mark.parametrize(("early", "late"), MISLEADING)
@pytest.mark.on_spark_deep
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
@pytest.mark.on_spark_deep
def test_other_text_orders_the_changes(yard, pairs, sequence_by):
    yard.update(sequenced(yard, pairs, sequence_by))
    assert yard.rows("silver.clean", "v") == [2] * len(pairs)


def deliver(yard, table, files, runs):
    for number, content in enumerate(files):
        yard.land(f"raw/{number}.csv", "id,seq,v\n" + content)
        if runs == "several":
            yard.update(table)
    yard.update(table)


@pytest.mark.parametrize("runs", ["one", "several"])
@pytest.mark.parametrize("sequence_by", ["current_timestamp()", "id"])
@pytest.mark.on_spark_deep
def test_with_no_sequence_of_its_own_the_last_to_arrive_wins(yard, sequence_by, runs):
    table = silver(yard.bronze(on_repeat="load"), schema="id INT, v INT", keys="id", sequence_by=sequence_by)
    deliver(yard, table, ["1,,10", "1,,8", "1,,10"], runs)
    assert yard.rows("silver.clean", "v") == [10]


def test_a_change_that_is_delivered_again_does_not_undo_its_correction(yard):
    table = silver(yard.bronze(on_repeat="load"), schema="id INT, seq INT, v INT", keys="id", sequence_by="seq")
    deliver(yard, table, ["1,5,9", "1,5,8", "1,5,9"], "one")
    assert yard.rows("silver.clean", "v") == [8]


def test_the_order_of_arrival_is_carried_through_a_table_between(yard):
    between = silver(yard.bronze(), name="between", schema="id INT, seq INT, v INT")
    deliver(yard, silver(between, keys="id", sequence_by="seq"), ["1,5,9\n1,5,7", "1,5,3\n1,5,1"], "one")
    assert yard.rows("silver.clean", "v") == [1]


@pytest.mark.on_spark_deep
def test_a_replayed_change_keeps_its_place_in_a_tie(yard):
    def table(least):
        rule = ma.expect_or_drop("large", f"v >= {least}")
        return silver(yard.bronze(), rule, schema="id INT, seq INT, v INT", keys="id", sequence_by="seq")

    deliver(yard, table(5), ["1,1,2\n2,1,9", "1,1,9\n2,1,2"], "one")
    yard.replay(table(0))
    assert yard.rows("silver.clean", "id v") == [(1, 9), (2, 2)]


@pytest.mark.parametrize(
    ("kind", "values", "versions"),
    [
        ("DECIMAL(38, 18)", ["1.000000000000000001", "1.000000000000000002"], 2),
        ("STRUCT<d: DECIMAL(38, 18)>", ['"{""d"": 1.000000000000000001}"', '"{""d"": 1.000000000000000002}"'], 2),
        ("MAP<STRING, INT>", ['"{""a"": 1, ""b"": 2}"', '"{""b"": 2, ""a"": 1}"'], 1),
        ("DOUBLE", ["0.0", "-0.0"], 1),
    ],
)
@pytest.mark.on_spark_deep
def test_a_version_is_opened_by_another_value(yard, kind, values, versions):
    table = silver(
        yard.bronze(),
        schema=f"id INT, seq INT, v {kind}",
        keys="id",
        sequence_by="seq",
        scd_type=2,
        except_columns="seq",
    )
    deliver(yard, table, [f"1,1,{values[0]}\n1,2,{values[1]}"], "one")
    assert len(yard.rows("silver.clean")) == versions


@pytest.mark.parametrize("rule", [ma.expect_or_drop, ma.expect_or_fail, ma.expect])
def test_a_rule_that_is_null_for_a_delete_does_not_stop_it(yard, rule):
    settings = {"schema": "id INT, seq INT, qty INT", "keys": "id", "sequence_by": "seq", "delete_when": "op = 'D'"}
    yard.land("raw/a.csv", "id,seq,qty,op\n1,1,5,U\n2,1,5,U\n1,2,,D")
    outcome = yard.update(silver(yard.bronze(), rule("some", "qty > 0"), **settings))["silver.clean"]
    assert yard.rows("silver.clean", "id") == [2]
    assert failed(outcome) == {}


def test_a_rule_still_stops_a_delete_that_breaks_it_and_an_update_for_which_it_is_null(yard):
    settings = {"schema": "id INT, seq INT, qty INT", "keys": "id", "sequence_by": "seq", "delete_when": "op = 'D'"}
    yard.land("raw/a.csv", "id,seq,qty,op\n1,1,5,U\n2,1,5,U\n1,2,-1,D\n2,2,,U")
    yard.update(silver(yard.bronze(), ma.expect_or_drop("some", "qty > 0"), **settings))
    assert yard.rows("silver.clean", "id qty") == [(1, 5), (2, 5)]
    assert yard.rows("silver.clean_quarantine", "id") == ["1", "2"]
