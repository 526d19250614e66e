"""The parts of Dagster that are not its public API. A failure here means that an upgrade has changed one of them."""

import time

import dagster as dg
import pytest

from medallion_assets.orchestration.runtime import dagster_internals as internals

DOWNLOAD, ORDERS, LINES, DAILY, OUTSIDE = map(dg.AssetKey, ["download", "orders", "lines", "daily", "outside"])
COMPLETE = dg.AssetCheckKey(DOWNLOAD, "complete")


@dg.asset(deps=[OUTSIDE])
def download():
    return dg.MaterializeResult(data_version=dg.DataVersion("v1"))


@dg.asset_check(asset=download, blocking=True)
def complete():
    return dg.AssetCheckResult(passed=False)


@dg.asset_check(asset=download)
def small():
    return dg.AssetCheckResult(passed=True)


@dg.multi_asset(specs=[dg.AssetSpec(ORDERS, deps=[download]), dg.AssetSpec(LINES)])
def unpack():
    yield dg.MaterializeResult(asset_key=ORDERS)
    yield dg.MaterializeResult(asset_key=LINES)


@dg.asset(deps=[ORDERS], partitions_def=dg.StaticPartitionsDefinition(["a"]))
def daily():
    return dg.MaterializeResult()


def definitions(*jobs):
    return dg.Definitions([download, unpack, daily], asset_checks=[complete, small], jobs=jobs)


@pytest.fixture(scope="module")
def graph():
    return internals.graph_of_definitions(definitions())


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        yield instance


def only_failure(result):
    (event,) = [each for each in result.all_events if each.is_step_failure]
    return internals.step_failure(event)


def failure_of(error):
    @dg.asset
    def broken():
        raise error

    return only_failure(dg.materialize([broken], raise_on_error=False))


def test_the_graph_knows_what_is_upstream(graph):
    assert graph.parents(ORDERS) == {DOWNLOAD}
    assert graph.ancestors(ORDERS) == {DOWNLOAD, OUTSIDE}
    assert graph.select(dg.AssetSelection.assets(DOWNLOAD).downstream()) == {DOWNLOAD, ORDERS, DAILY}


def test_the_graph_knows_how_each_asset_is_materialized(graph):
    assert graph.materializable() == {DOWNLOAD, ORDERS, LINES, DAILY}
    assert graph.step_of(ORDERS).keys == {ORDERS, LINES}
    assert graph.step_of(OUTSIDE) is None
    assert graph.materialized_together(ORDERS) == {ORDERS, LINES}
    assert graph.is_partitioned(DAILY)
    assert not graph.is_partitioned(ORDERS)


def test_the_graph_lists_blocking_checks_with_their_steps(graph):
    assert list(graph.blocking_checks()) == [("download_complete", COMPLETE)]


def test_a_job_of_some_assets_leads_to_the_whole_graph():
    job = definitions(dg.define_asset_job("some", [daily])).resolve_job_def("some")
    assert DAILY in internals.assets_of_job(job)
    assert ORDERS not in internals.assets_of_job(job)
    assert [key for _, key in internals.graph_behind_job(job).blocking_checks()] == [COMPLETE]


def test_the_job_of_all_assets_has_every_asset():
    assets = internals.assets_of_job(internals.job_of_all_assets(definitions()))
    assert all(key in assets for key in (DOWNLOAD, ORDERS, LINES, DAILY))


def test_a_selection_can_be_worked_out_from_the_graph():
    selection = internals.SelectionFromGraph(lambda graph: graph.parents(ORDERS))
    job = definitions(dg.define_asset_job("parents", selection)).resolve_job_def("parents")
    assert DOWNLOAD in internals.assets_of_job(job)
    assert ORDERS not in internals.assets_of_job(job)


def test_one_job_can_see_a_partitioned_asset_without_its_partitions():
    whole = internals.with_changed_steps(dg.define_asset_job("whole", [daily]), internals.without_partitions)
    defs = definitions(whole, dg.define_asset_job("by_partition", [daily]))
    assert defs.resolve_job_def("whole").execute_in_process().success
    assert defs.resolve_job_def("by_partition").partitions_def == daily.partitions_def


@pytest.mark.parametrize("build_context", [dg.build_sensor_context, dg.build_schedule_context])
def test_sensors_and_schedules_have_a_graph_only_in_a_code_location(build_context):
    inside = build_context(repository_def=definitions().get_repository_def())
    assert internals.graph_of_code_location(inside).parents(ORDERS) == {DOWNLOAD}
    assert internals.graph_of_code_location(build_context()) is None


def test_an_op_has_no_graph_outside_a_code_location():
    @dg.op
    def look(context):
        assert internals.graph_of_code_location(context) is None

    assert dg.GraphDefinition("alone", node_defs=[look]).execute_in_process().success


@pytest.mark.parametrize(("mapping", "expected"), [(None, dg.AssetKey("reader")), (dg.AllPartitionMapping(), None)])
def test_an_input_knows_whether_it_is_read_by_partition(mapping, expected):
    readers = []

    class Recorder(dg.IOManager):
        def handle_output(self, context, obj):
            pass

        def load_input(self, context):
            readers.append(internals.reads_by_partition(context))

    @dg.asset(partitions_def=daily.partitions_def, ins={"rows": dg.AssetIn(DAILY, partition_mapping=mapping)})
    def reader(rows):
        pass

    dg.materialize([daily, reader], selection=[reader], partition_key="a", resources={"io_manager": Recorder()})
    assert readers == [expected]


def test_a_stated_data_version_is_told_from_a_derived_one(instance):
    dg.materialize([download, unpack], instance=instance)
    stated, derived = (instance.get_latest_materialization_event(key) for key in (DOWNLOAD, ORDERS))
    assert internals.stated_data_version(stated.asset_materialization) == "v1"
    assert internals.data_version_tags("v1").items() <= stated.asset_materialization.tags.items()
    assert internals.stated_data_version(derived.asset_materialization) is None


def test_a_failed_blocking_check_is_stored_and_fails_its_step(instance):
    assert internals.last_evaluation(instance, COMPLETE) is None
    result = dg.materialize([download, complete], instance=instance, raise_on_error=False)
    assert not internals.last_evaluation(instance, COMPLETE).passed
    assert only_failure(result).is_blocked_by_check


def test_a_step_failure_has_the_error_that_was_raised():
    failure = failure_of(ValueError("no toads"))
    assert failure.step == "broken"
    assert failure.message == "ValueError: no toads"
    assert "raise error" in failure.with_stack
    assert not failure.was_interrupted


def test_a_step_failure_has_its_metadata():
    failure = failure_of(dg.Failure("no toads", {"tables": dg.MetadataValue.json({"a": 1})}))
    assert failure.metadata == {"tables": {"a": 1}}


def test_an_interrupted_step_is_recognised():
    assert failure_of(dg.DagsterExecutionInterruptedError()).was_interrupted


def test_runs_are_found_newest_first(instance):
    ids = [dg.materialize([download], instance=instance).run_id for _ in range(2)]
    assert [run.run_id for run in internals.find_runs(instance, dg.RunsFilter())] == ids[::-1]
    assert [run.run_id for run in internals.find_runs(instance, dg.RunsFilter(), limit=1)] == ids[1:]


def test_the_events_of_a_run_can_be_read(instance):
    run = dg.materialize([download], instance=instance).dagster_run
    events = internals.run_events(instance, run, {dg.DagsterEventType.STEP_START})
    assert [event.step_key for event in events] == ["download"]
    assert internals.last_event_time(instance, run) == pytest.approx(time.time(), abs=60)


def test_a_run_can_be_tagged_and_failed_from_outside(instance):
    run = instance.create_run_for_job(internals.job_of_all_assets(dg.Definitions([download])))
    internals.set_run_tag(instance, run, "beat", "1")
    internals.mark_run_failed(instance, run, "It died.")
    assert instance.get_run_by_id(run.run_id).tags["beat"] == "1"
    assert instance.get_run_by_id(run.run_id).is_failure


def test_an_instance_in_memory_is_told_from_a_stored_one(instance, daemon):
    assert internals.is_ephemeral(instance)
    assert not internals.is_ephemeral(daemon.instance)


def test_nested_spark_settings_are_flattened():
    assert internals.flat_spark_config({"spark": {"sql": {"ansi": False}}}) == {"spark.sql.ansi": False}
