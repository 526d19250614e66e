import json

import pytest

from pipeline_files import HEAD, pipeline


def strict_pipeline(yard):
    yard.land("raw/a.csv", "n\n-1")
    return pipeline(yard, "@ma.expect_or_fail('positive', 'n > 0')", body="print('noise'); return raw")


@pytest.fixture(scope="module")
def failed_run(new_yard):
    yard = new_yard()
    return yard.cli("run", strict_pipeline(yard), "--json")


def test_a_failed_run_exits_with_1(failed_run):
    assert failed_run.exit_code == 1


def test_a_failed_run_prints_only_json_on_stdout(failed_run):
    assert json.loads(failed_run.stdout)["tables"]["silver.clean"]["rules"] == {
        "positive": {"action": "fail", "failed": 1, "null": 0}
    }


def test_a_failed_run_names_the_rules_line_without_a_traceback(failed_run):
    assert "(pipeline.py:4): n > 0" in failed_run.stderr
    assert "Traceback" not in failed_run.output


def test_a_table_that_is_not_selected_cannot_fail_the_run(yard):
    assert yard.cli("run", strict_pipeline(yard), "--select", "raw").exit_code == 0


def test_a_file_that_is_held_back_exits_with_1(yard):
    path = strict_pipeline(yard)
    yard.land("raw/b.csv", b"n\n\xff")
    done = yard.cli("run", path, "--select", "bronze.raw")
    assert done.exit_code == 1
    assert "b.csv is held back" in done.stdout


@pytest.mark.parametrize("arguments", [["--select", "claen"], ["--engine", "flink"], ["--lake", "gs://bucket"]])
def test_a_wrong_option_exits_with_2(yard, arguments):
    assert yard.cli("run", strict_pipeline(yard), *arguments).exit_code == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def (", "pipeline.py:1: SyntaxError"),
        ("x = nothing", "pipeline.py:1: NameError"),
        ("x = 1", "has no defs"),
        (HEAD + "ma.silver(inputs=[raw], ownres=[])(lambda raw: raw)", "Did you mean 'owners'?"),
        (HEAD + "ma.column(decimal=';')", "pipeline.py:3: decimal=';'"),
        (HEAD + "ma.Files('a', format='xml')", "format='xml' is not one of"),
    ],
)
def test_a_wrong_file_is_a_message(yard, text, message):
    done = yard.cli("run", yard.write("pipeline.py", text), "--json")
    assert done.exit_code == 2
    assert json.loads(done.stdout)["tables"] == {}
    assert message in done.stderr
