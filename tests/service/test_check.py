import pytest

from pipeline_files import pipeline

pytestmark = pytest.mark.on_spark


@pytest.mark.parametrize(
    ("landed", "settings", "rule", "status", "message"),
    [
        (True, {}, "amonut > 0", 2, "Did you mean 'amount'?"),
        (True, {"body": "return raw.select('nope')"}, "true", 2, "nope"),
        (True, {"body": "return raw.distinct()"}, "true", 2, "incremental=False"),
        (True, {"schema": "price INT"}, "true", 2, "needs the column 'price'"),
        (False, {"schema": "amount INT"}, "amonut > 0", 2, "unknown column 'amonut'"),
        (False, {}, "amount >", 2, "not valid Spark SQL"),
        (False, {}, "anything > 0", 0, "columns of bronze.raw are not known yet"),
    ],
)
def test_check_validates_a_definition_without_making_a_lake(yard, landed, settings, rule, status, message):
    if landed:
        yard.land("raw/a.csv", "Amount\n1")
    done = yard.cli("check", pipeline(yard, f"@ma.expect('rule', {rule!r})", **settings))
    assert done.exit_code == status, done.output
    assert message in done.output
    assert not yard.lake.exists()
