"""The Dagster op that performs a recovery, such as a replay, a fix or a withdrawal.

A recovery is one op, which reports on the tables that it touches and on no others. It cannot be a job of assets,
because such a job has to name its assets before anyone has filled in its form.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import dagster as dg

from medallion_assets.corrections.erasing.remedies import UnfinishedErasure
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.assets.events import failure_of
from medallion_assets.orchestration.assets.user_assets import UserAssetsInDagster
from medallion_assets.orchestration.jobs.form_words import with_field_names
from medallion_assets.orchestration.jobs.run_log import marked_as_dry, report_outcome, report_start
from medallion_assets.orchestration.runtime import dagster_internals
from medallion_assets.orchestration.runtime.dagster_internals import AssetGraph
from medallion_assets.orchestration.runtime.names import recovery_step_name
from medallion_assets.orchestration.runtime.resources import session_of
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.project import Project
from medallion_assets.service.recovery import Recovery
from medallion_resources.delta.lake import Lake

# The tag in which a Dagster that has logins names the person who has launched the run.
_USER_TAG = "user"


def recovery_run_config(project: Project, recovery: Recovery) -> dict[str, Any]:
    return {"ops": {recovery_step_name(project): {"config": recovery.options}}}


def recovery_op(project: Project, graph: AssetGraph | None = None, given: Recovery | None = None) -> dg.OpDefinition:
    """The op, which by default reads the recovery from its configuration, and the asset graph from its code location.

    The command line passes both. It has no code location, and it may have to keep values from rows out of the
    configuration, which Dagster stores.
    """
    example = Recovery("replay", []).options
    schema = {name: [str] if isinstance(value, list) else type(value) for name, value in example.items()}

    @dg.op(name=recovery_step_name(project), out={}, config_schema=schema, required_resource_keys={project.name})
    def recover(context: dg.OpExecutionContext) -> Iterator[Any]:
        known_graph = graph or dagster_internals.graph_of_code_location(context)
        user_assets = UserAssetsInDagster(project, context.instance, known_graph)
        recovery = given or _from_form(context)
        yield from _recover(context, project, recovery, user_assets, is_from_form=given is None)

    return recover


def _from_form(context: dg.OpExecutionContext) -> Recovery:
    """The recovery in the op's configuration, with who has asked for it. That is never the server's own account."""
    recovery = Recovery(**context.op_config)
    person = recovery.by.strip() or context.run.tags.get(_USER_TAG) or f"Dagster run {context.run.run_id}"
    return replace(recovery, by=person)


def _recover(
    context: dg.OpExecutionContext,
    project: Project,
    recovery: Recovery,
    user_assets: UserAssetsInDagster,
    is_from_form: bool,
) -> Iterator[Any]:
    """Have the service perform the recovery, and report each table to Dagster as soon as it ends."""
    session, failed = session_of(project, context), []
    unfinished = ""
    report_start(context, recovery)
    try:
        with contextlib.closing(session.runner(user_assets).run_in_order(recovery)) as outcomes:
            for node, outcome in outcomes:
                if outcome.status == "failed":
                    failed.append(_without_typed_values(session.run.lake, recovery, node, outcome))
                yield from report_outcome(context, project, node, outcome, recovery)
    except UnfinishedErasure as error:
        unfinished = str(error)
    if failed or unfinished:
        failure = failure_of(session.run.lake, failed, session.run.id, project.samples, recovery.dry_run, unfinished)
        message = failure.description or ""
        if is_from_form:
            message = with_field_names(message)
        if recovery.dry_run:
            message = marked_as_dry(message)
        raise dg.Failure(message, failure.metadata, failure.allow_retries)


def _without_typed_values(lake: Lake, recovery: Recovery, node: Node, failed: Outcome) -> Outcome:
    """The failure as Dagster may store it. An error in --where or --set quotes the values that the user has typed."""
    has_typed_values = recovery.where or recovery.assignments or recovery.picked.new_values
    if failed.wrong_definition and has_typed_values and mask_of(lake, node):
        message = f"{node.name} is left as it was: the {recovery.operation} is not valid. The command line says why."
        return replace(failed, message=message)
    return failed
