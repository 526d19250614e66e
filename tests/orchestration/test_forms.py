"""The jobs that correct rows, as their forms launch them."""

import dagster as dg
import pytest
from dagster._utils.error import serializable_error_info_from_exc_info

from recovering import at_least, total


@pytest.fixture(scope="module")
def loaded(new_yard):
    yard = new_yard()
    gold = total(at_least(yard, 1))
    yard.land("raw/a.csv", "id,n\na,1\nb,x\ntest,0\nc,20")
    yard.update(gold)
    return yard, yard.definitions(gold)


def launch(defs, job, **form):
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        return defs.resolve_job_def(f"medallion_{job}").execute_in_process(form, instance)


def test_each_job_does_what_its_command_does(loaded):
    yard, defs = loaded
    fix = {"table": "clean", "where": "id = 'b'", "set": ["n=2"], "reason": "r", "by": "Kari"}
    assert not launch(defs, "fix", dry_run=True, **fix).get_asset_materialization_events()
    launch(defs, "fix", **fix)
    dismissed = launch(defs, "dismiss", table="clean", where="id = 'test'", reason="r")
    assert all(check.passed for check in dismissed.get_asset_check_evaluations())
    launch(defs, "erase", table="raw", where="id = 'c'", reason="r")
    assert yard.rows("gold.total", "n") == [3]
    assert ("fix", "Kari") in yard.rows("silver.clean_fixes", "action decided_by")


@pytest.mark.parametrize(
    ("job", "form", "message"),
    [
        ("fix", {"table": "clean", "where": "TRUE", "reason": "r"}, "Give one of `set`, `export`, `from` and `undo`."),
        ("fix", {"table": "clean", "where": "TRUE", "set": ["n=1"]}, "Say why, with `reason`."),
        (
            "withdraw",
            {"table": "raw", "file": "a.csv", "replace": "b.csv", "undo": True},
            "Give either `replace` or `undo`.",
        ),
        ("dismiss", {"table": "clean", "where": "TRUE", "reason": ""}, "Fill in `reason`"),
        ("erase", {"table": "total", "where": "TRUE", "reason": "r"}, "loads no files"),
    ],
)
def test_a_wrong_form_is_refused_before_there_is_a_run(loaded, job, form, message):
    with pytest.raises(dg.DagsterError) as refusal:
        launch(loaded[1], job, **form)
    on_launchpad = serializable_error_info_from_exc_info((refusal.type, refusal.value, refusal.tb))
    assert message in on_launchpad.message
    assert on_launchpad.to_string() == str(refusal.value), "no stack and no other error is shown"
