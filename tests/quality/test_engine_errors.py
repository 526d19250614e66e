"""Real errors of the engine are recognised."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from medallion_quality.engine_errors import Fault, fault_of, uncastable_literal, unknown_name
from medallion_quality.sail.calls import fail_if

pytestmark = pytest.mark.on_spark


def error_of(spark, expression):
    with pytest.raises((PySparkException, Py4JError)) as raised:
        spark.sql(f"SELECT {expression} FROM range(1)").collect()
    return raised.value


def error_of_reading(spark, path):
    with pytest.raises((PySparkException, Py4JError)) as raised:
        spark.read.schema("n BIGINT").parquet(str(path)).collect()
    return raised.value


@pytest.fixture
def only_on_spark(spark):
    if "connect" in type(spark).__module__:
        pytest.skip("Sail has no error of this kind.")


def test_wrong_syntax(spark):
    assert fault_of(error_of(spark, "1 +* ) 2")) == Fault.SYNTAX


@pytest.mark.parametrize(("expression", "kind"), [("nope", Fault.UNKNOWN_COLUMN), ("nope(id)", Fault.UNKNOWN_FUNCTION)])
def test_an_unknown_name(spark, expression, kind):
    error = error_of(spark, expression)
    assert fault_of(error) == kind
    assert unknown_name(error) == "nope"


def test_a_text_that_is_not_a_number(spark):
    fault = fault_of(error_of(spark, "CAST(concat('x', CAST(id AS STRING)) AS INT)"))
    assert fault in (Fault.FAILED_CAST | Fault.ANSI_VIOLATION, Fault.FAILED_CAST | Fault.UNCASTABLE_TEXT)


def test_a_correction_that_fails_the_query(spark):
    assert fault_of(error_of(spark, fail_if("id = 0", "zero", "id"))) == Fault.DIFFERS_ON_SAIL


def test_a_file_with_damaged_pages(spark, tmp_path):
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"n": range(1000)}), file)
    with file.open("r+b") as stream:
        stream.seek(4)
        stream.write(b"\xff" * 200)
    assert Fault.UNDECODABLE_FILE in fault_of(error_of_reading(spark, file))


def test_any_other_error_is_of_no_kind(spark):
    error = error_of(spark, "raise_error('stop')")
    assert not fault_of(error)
    assert unknown_name(error) is None


@pytest.mark.usefixtures("only_on_spark")
class TestOnSparkAlone:
    def test_a_division_by_zero(self, spark):
        assert fault_of(error_of(spark, "1 / id")) == Fault.ANSI_VIOLATION

    def test_a_function_of_another_catalog(self, spark):
        assert fault_of(error_of(spark, "main.tools.nope(id)")) == Fault.UNKNOWN_CATALOG

    def test_a_missing_path(self, spark, tmp_path):
        assert Fault.MISSING_PATH in fault_of(error_of_reading(spark, tmp_path / "none"))

    def test_a_literal_that_cannot_be_cast(self, spark):
        assert uncastable_literal(error_of(spark, "(SELECT * FROM VALUES (CAST('x' AS INT)))")) == ("x", "INT")
