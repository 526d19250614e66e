"""The jobs: ingestion, transformation, both, the three recoveries, and maintenance."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from medallion_assets.model.tables import asset_key
from medallion_assets.orchestration.assets.extracts import with_extracts
from medallion_assets.orchestration.assets.partitions import across_partitions
from medallion_assets.orchestration.jobs.forms import recovery_jobs
from medallion_assets.orchestration.runtime.resources import Project
from medallion_assets.service.maintain import maintain


@dataclass(frozen=True)
class Jobs:
    """A pipeline's Dagster jobs. One is None where the pipeline has no tables for it."""

    ingest: Any
    transform: Any
    refresh: Any
    maintenance: dg.JobDefinition
    recoveries: list[dg.JobDefinition]

    @property
    def all(self) -> list[Any]:
        return [job for job in (self.ingest, self.transform, self.refresh, self.maintenance, *self.recoveries) if job]


def keys_of(project: Project, tables: Iterable[str]) -> list[dg.AssetKey]:
    nodes = [project.pipeline.nodes[name] for name in tables]
    return [asset_key(name) for node in nodes for name in (node.name, node.quarantine) if name]


def make_jobs(project: Project, executor: dg.ExecutorDefinition) -> Jobs:
    pipeline = project.pipeline

    def job(name: str, tables: list[str], description: str, runs_extracts: bool = False) -> Any:
        if not tables:
            return None
        keys = keys_of(project, tables)
        selection = with_extracts(set(keys)) if runs_extracts else dg.AssetSelection.assets(*keys)
        made = dg.define_asset_job(f"{project.name}_{name}", selection, description=description, executor_def=executor)
        return across_partitions(made) if any(pipeline.nodes[each].table.partitioning for each in tables) else made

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
        for name, result in maintain(project.pipeline, getattr(context.resources, project.name).run.lake):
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
