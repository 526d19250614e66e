"""What Dagster's list of runs and a run's page say: that a run did no work, and who has decided what."""

import shutil

import dagster as dg
import pytest

import medallion_assets as ma
from harness import silver
from medallion_assets.orchestration.runtime.notices import NOTICE_TAG
from recovering import at_least, total


@pytest.fixture(scope="module")
def loaded(new_yard):
    yard = new_yard()
    clean = at_least(yard, 1)
    yard.land("raw/a.csv", "id,n\nKari Nordmann,1\nb,x\nc,0\nd,-1")
    yard.update(clean)
    return yard, yard.definitions(clean)


class Page:
    """Launches a job, and has what Dagster has stored of the run."""

    def __init__(self, defs, job, form=None, **settings):
        with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
            job = defs.resolve_job_def(f"medallion_{job}")
            self.result = job.execute_in_process(form, instance, raise_on_error=False, **settings)
            self.tags = instance.get_run_by_id(self.result.run_id).tags
            self.events = instance.all_logs(self.result.run_id)
        self.lines = [each.user_message for each in self.events if not each.is_dagster_event]
        self.warnings = [each.user_message for each in self.events if each.level == 30]


def test_a_table_behind_a_blocked_one_says_that_it_waits(yard):
    gold = total(silver(yard.bronze(), ma.expect_or_fail("small", "n < 10"), schema="n INT"))
    yard.land("raw/a.csv", "n\n99")
    yard.update(gold, may_fail=True)
    page = Page(yard.definitions(gold), "transform", asset_selection=[gold.key])
    assert page.tags[NOTICE_TAG] == "gold.total was not updated: waiting for silver.clean, which has failed"
    assert page.tags[NOTICE_TAG] in page.warnings


def test_a_missing_landing_folder_is_a_notice_before_and_after_the_first_load(yard):
    defs = yard.definitions(yard.bronze())
    before = Page(defs, "ingest")
    assert "The folder does not exist" in before.tags[NOTICE_TAG]
    yard.land("raw/a.csv", "n\n1")
    assert Page(defs, "ingest", tags=before.tags).tags[NOTICE_TAG] == "none", "a repeated run drops the old notice"
    assert NOTICE_TAG not in Page(defs, "ingest").tags, "a table that is up to date has no notice"
    shutil.rmtree(yard.folder / "landing/raw")
    assert "The folder does not exist" in Page(defs, "ingest").tags[NOTICE_TAG]


def test_an_erasure_that_matches_nobody_says_so(loaded):
    page = Page(loaded[1], "erase", {"table": "raw", "where": "id = 'nobody'", "reason": "r"})
    assert page.tags[NOTICE_TAG] == "bronze.raw is unchanged: no row matches"
    assert page.tags[NOTICE_TAG] in page.warnings


def test_a_dry_run_of_an_erasure_names_the_rows_and_stores_no_value(loaded):
    page = Page(loaded[1], "erase", {"table": "raw", "where": "n = '1'", "reason": "r", "dry_run": True})
    assert page.tags[NOTICE_TAG] == "dry run"
    assert [line for line in page.lines if not line.startswith("Dry run: ")] == []
    assert len([line for line in page.lines if "bronze.raw: row " in line and line.endswith("a.csv")]) == 1
    assert "Nordmann" not in str(page.events)


def test_a_fix_shows_who_why_and_which_rows(loaded):
    yard, defs = loaded
    form = {"table": "clean", "where": "id = 'b'", "set": ["n=2"], "reason": "A typo", "by": "Ola"}
    page = Page(defs, "fix", form)
    (row_id,) = [row_id for row_id, by in yard.rows("silver.clean_fixes", "row_id decided_by") if by == "Ola"]
    assert page.tags["medallion/decided_by"] == "Ola"
    assert "Decided by Ola. Reason: A typo" in page.lines
    assert any(line.startswith(f"silver.clean: row {row_id} from ") for line in page.lines)
    metadata = page.result.get_asset_materialization_events()[0].materialization.metadata
    assert metadata["reason"].value == "A typo"


@pytest.mark.parametrize(("row", "tags"), [("c", {"user": "kari@example.com"}), ("d", {})])
def test_a_form_without_a_name_credits_the_runs_user_or_the_run(loaded, row, tags):
    yard, defs = loaded
    page = Page(defs, "dismiss", {"table": "clean", "where": f"id = '{row}'", "reason": row}, tags=tags)
    person = tags.get("user", f"Dagster run {page.result.run_id}")
    assert (row, person) in yard.rows("silver.clean_fixes", "reason decided_by")


def test_an_error_in_the_run_names_the_forms_field(loaded):
    page = Page(loaded[1], "dismiss", {"table": "clean", "where": "nope = 1", "reason": "r"})
    (failure,) = page.result.get_step_failure_events()
    assert "`where`" in failure.step_failure_data.user_failure_data.description
