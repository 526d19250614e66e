"""Contract columns that a regular expression declares."""

import pandera.pyspark as pa
import pytest
from pyspark.sql import types as T

import medallion_assets as ma
from harness import failed, result, silver
from medallion_quality.errors import DefinitionError


class Scores(pa.DataFrameModel):
    score: T.IntegerType = pa.Field(alias="score_.*", regex=True, ge=0, nullable=True)
    id: T.StringType
    score_note: T.StringType = pa.Field(nullable=True)


@pytest.mark.on_spark
def test_a_pattern_converts_and_checks_each_matching_column(yard):
    yard.land("raw/a.csv", "id,score_a,other,score_note,score_b\nok,1,x,fine,2\nlow,1,x,,-2\nword,many,x,,2\n")
    outcome = yard.update(silver(yard.bronze(), schema=Scores))["silver.clean"]

    assert yard.rows("silver.clean") == [{"id": "ok", "score_note": "fine", "score_a": 1, "score_b": 2}]
    assert failed(outcome) == {"score_.*_type": 1, "score_.*_greater_than_or_equal_to": 1}
    assert result(outcome, "score_.*_type").hint.startswith("score_a: 1 value did not convert")


def test_a_later_file_may_bring_another_matching_column(yard):
    table = silver(yard.bronze(), schema=Scores)
    yard.land("raw/a.csv", "id,score_note,score_a\nfirst,,1\n")
    yard.run(table)
    yard.land("raw/b.csv", "id,score_note,score_a,score_b\nsecond,,1,2\nlow,,1,-2\n")
    yard.run(table)

    assert yard.rows("silver.clean", "id score_a score_b") == [("first", 1, None), ("second", 1, 2)]
    assert yard.rows("silver.clean_quarantine", "id") == ["low"]


def test_a_pattern_that_matches_nothing_is_an_error_unless_it_is_optional(yard):
    def table(required):
        columns = {"id": pa.Column(str), "score_.*": pa.Column(int, regex=True, required=required)}
        return silver(yard.bronze(), schema=pa.DataFrameSchema(columns))

    yard.land("raw/a.csv", "id,points\nx,1\n")
    assert "needs a column that matches 'score_.*'" in yard.failure(table(required=True)).message
    yard.update(table(required=False))
    assert yard.rows("silver.clean") == [{"id": "x"}]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [("score_(", {}, "not a regular expression"), ("s.*", {"metadata": ma.column(source="a")}, "named in full")],
)
def test_a_pattern_that_cannot_work_is_refused(yard, name, settings, message):
    with pytest.raises(DefinitionError, match=message):
        silver(yard.bronze(), schema=pa.DataFrameSchema({name: pa.Column(int, regex=True, **settings)}))
