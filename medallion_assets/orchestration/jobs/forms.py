"""A Dagster job for each kind of recovery, with a form that a person fills in on the job's Launchpad tab."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import dagster as dg

from medallion_assets.model.graph import Pipeline
from medallion_assets.orchestration.jobs.form_words import with_field_names
from medallion_assets.orchestration.jobs.recovery_op import recovery_op, recovery_run_config
from medallion_assets.orchestration.runtime.dagster_internals import error_without_stack
from medallion_assets.service.project import Project
from medallion_assets.service.recovery import Recovery
from medallion_quality.errors import DefinitionError


def _optional(default: str | bool, description: str) -> dg.Field:
    return dg.Field(type(default), default_value=default, description=description)


_DRY_RUN = {"dry_run": _optional(False, "Only show what would happen")}
_REBUILD = {"rebuild": _optional(False, "Allow a rebuild of tables whose rows cannot be traced")}
_BY = {"by": _optional("", "Your name, for the record. By default it is the run's tag user, or else the run's id")}
_REASON = "Why, for the record"


def _require_filled_in(form: Mapping[str, Any], fields: Mapping[str, dg.Field]) -> None:
    for name, value in form.items():
        if value in ("", []) and fields[name].is_required:
            raise DefinitionError(f"Fill in `{name}`. {fields[name].description}.")


def recovery_jobs(project: Project, executor: dg.ExecutorDefinition) -> Iterator[dg.JobDefinition]:
    """The jobs that this pipeline has tables for."""
    pipeline, op = project.pipeline, recovery_op(project)
    with_quarantine = [name for name, node in pipeline.nodes.items() if node.quarantine]
    checked_for_anomalies = [name for name, node in pipeline.nodes.items() if node.stable]

    def job(name: str, description: str, fields: Mapping[str, dg.Field], read: Callable[..., Recovery]) -> Any:
        """A job with these fields. `read` takes the pipeline and the form's values, and returns the recovery."""

        all_fields = {**fields, **_DRY_RUN}

        def configure(form: dict[str, Any]) -> dict[str, Any]:
            """Turn the form into the op's configuration. A wrong form is refused here, before there is a run."""
            try:
                _require_filled_in(form, all_fields)
                recovery = read(pipeline, **form)
                recovery.require_possible(project)
                return recovery_run_config(project, recovery)
            except DefinitionError as error:
                raise error_without_stack(with_field_names(str(error))) from None

        graph = dg.GraphDefinition(f"{project.name}_{name}", description=description, node_defs=[op])
        return graph.to_job(config=dg.ConfigMapping(configure, all_fields), executor_def=executor)

    def read_fix(pipeline: Pipeline, **form: Any) -> Recovery:
        assignments, sheet = form.pop("set"), form.pop("from")
        return Recovery.fixing(pipeline, assignments=assignments, sheet=sheet, **form)

    def read_accept(pipeline: Pipeline, **form: Any) -> Recovery:
        deliveries, all_deliveries = form.pop("files"), form.pop("all")
        return Recovery.acceptance(pipeline, deliveries=deliveries, all_deliveries=all_deliveries, **form)

    def one_of(description: str, names: list[str], kind: Any = str) -> dg.Field:
        return dg.Field(kind, description=f"{description}: {', '.join(names)}")

    if pipeline.derived:
        replayable = [name for name, node in pipeline.nodes.items() if not node.table.kind.why_no_replay]
        fields = {"table": one_of("The table whose quarantined rows are validated again", replayable)}
        yield job("replay", "Validate quarantined rows again, and update what is downstream.", fields, Recovery.replay)
    if pipeline.nodes:
        fields = {"tables": one_of("The tables to rebuild, of these", list(pipeline.nodes), [str])}
        yield job("full_refresh", "Rebuild tables, and what is downstream.", fields, Recovery.full_refresh)
    if with_quarantine:
        fields = {
            "table": one_of("The table whose held rows are fixed", with_quarantine),
            "where": _optional("", "Which rows, as SQL on the quarantine's columns, such as: toads = 'ukjent'"),
            "set": dg.Field([str], default_value=[], description="COLUMN=EXPRESSION for each, such as: town='Moss'"),
            "export": _optional("", "In place of set: write the held rows to this .xlsx or .csv file"),
            "from": _optional("", "In place of set: take the values from this exported file"),
            "undo": _optional(False, "In place of set: take back the fixes of these rows"),
            "reason": _optional("", f"{_REASON}. Only an export needs none"),
            **_BY,
            **_REBUILD,
        }
        yield job("fix", "Change values of held rows, and validate them again.", fields, read_fix)
        fields = {
            "table": one_of("The table whose held rows are dismissed", with_quarantine),
            "where": dg.Field(str, description="Which rows, as SQL on the quarantine's columns"),
            "reason": dg.Field(str, description=_REASON),
            "undo": _optional(False, "Hold dismissed rows again"),
            **_BY,
        }
        yield job(
            "dismiss",
            "Dismiss held rows: they stay in quarantine, but are no longer replayed or counted as held.",
            fields,
            Recovery.dismissal,
        )
    if checked_for_anomalies:
        fields = {
            "table": one_of("The table that has found the anomalies", checked_for_anomalies),
            "files": dg.Field([str], default_value=[], description="The name or path of each file to accept"),
            "all": _optional(False, "In place of files: accept every delivery that has anomalies now"),
            "reason": dg.Field(str, description=_REASON),
            "undo": _optional(False, "Take an acceptance back"),
            **_BY,
        }
        yield job("accept", "Accept deliveries that have anomalies, so that they count as normal.", fields, read_accept)
    if pipeline.bronze:
        fields = {
            "table": one_of("The table that loaded the file", pipeline.bronze),
            "file": dg.Field(str, description="The file's name or path"),
            "replace": _optional("", "The path of a corrected file to load in its place"),
            "undo": _optional(False, "Bring a withdrawn file back"),
            "reason": _optional("", _REASON),
            **_BY,
            **_REBUILD,
        }
        yield job("withdraw", "Take a file's rows out of every table.", fields, Recovery.withdrawal)
        fields = {
            "table": one_of("The table that loaded the rows", pipeline.bronze),
            "where": dg.Field(str, description="Which rows, as SQL. The run keeps this, so delete it afterwards"),
            "reason": dg.Field(str, description=f"{_REASON}. Leave the erased values out of it"),
            **_BY,
            **_REBUILD,
        }
        description = (
            "Remove rows, and all rows derived from them, from every table and its history. It cannot be undone."
        )
        yield job("erase", description, fields, Recovery.erasure)
