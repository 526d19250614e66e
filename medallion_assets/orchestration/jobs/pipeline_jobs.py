"""A pipeline's Dagster jobs: ingestion, transformation, both together, maintenance and the recoveries."""

from dataclasses import dataclass
from typing import Any

import dagster as dg

from medallion_assets.orchestration.assets.extracts import with_extracts
from medallion_assets.orchestration.assets.partitions import across_partitions
from medallion_assets.orchestration.jobs.forms import recovery_jobs
from medallion_assets.orchestration.runtime.names import asset_keys_of
from medallion_assets.orchestration.runtime.resources import session_of
from medallion_assets.service.maintain import maintain
from medallion_assets.service.project import Project


@dataclass(frozen=True)
class Jobs:
    """A pipeline's Dagster jobs. `ingest`, `transform` or `refresh` is None if the pipeline has no tables for it."""

    ingest: Any
    transform: Any
    refresh: Any
    maintenance: dg.JobDefinition
    recoveries: list[dg.JobDefinition]

    @property
    def all(self) -> list[Any]:
        return [job for job in (self.ingest, self.transform, self.refresh, self.maintenance, *self.recoveries) if job]


def make_jobs(project: Project, executor: dg.ExecutorDefinition) -> Jobs:
    pipeline = project.pipeline

    def job(name: str, tables: list[str], description: str, runs_extracts: bool = False) -> Any:
        if not tables:
            return None
        keys = asset_keys_of(project, tables)
        selection = with_extracts(set(keys)) if runs_extracts else dg.AssetSelection.assets(*keys)
        made = dg.define_asset_job(f"{project.name}_{name}", selection, description=description, executor_def=executor)
        has_partitions = any(pipeline.nodes[table].table.partitioning for table in tables)
        return across_partitions(made) if has_partitions else made

    return Jobs(
        job("ingest", pipeline.bronze, "Load landed files into bronze."),
        job("transform", pipeline.derived, "Bring silver and gold up to date."),
        job("refresh", list(pipeline.nodes), "Run the assets upstream, then update every table.", runs_extracts=True),
        _maintenance(project),
        list(recovery_jobs(project, executor)),
    )


def _maintenance(project: Project) -> dg.JobDefinition:
    @dg.op(name=f"{project.name}_maintain_tables", required_resource_keys={project.name})
    def maintain_tables(context: dg.OpExecutionContext) -> None:
        failed = []
        for name, result in maintain(project.pipeline, session_of(project, context).run.lake):
            if isinstance(result, str):
                failed.append(f"{name}: {result}")
            else:
                context.log.info(
                    f"{name}: {result.files_compacted} files compacted, {result.files_removed} removed. {result.note}"
                )
        if failed:
            raise dg.Failure("\n".join(failed))

    @dg.job(name=f"{project.name}_maintain", executor_def=dg.in_process_executor)
    def maintenance() -> None:
        """Compact small files, checkpoint, and remove expired and never-committed files."""
        maintain_tables()

    return maintenance
