"""The jobs: ingestion, transformation, both, the three recoveries, and maintenance."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from medallion_assets.model.tables import asset_key
from medallion_assets.operations.maintain import maintain
from medallion_assets.orchestration.extracts import WithExtracts
from medallion_assets.orchestration.project import Project, read_request
from medallion_quality.errors import DefinitionError


@dataclass(frozen=True)
class Jobs:
    """A pipeline's Dagster jobs. One is None where the pipeline has no tables for it."""

    ingest: Any
    transform: Any
    refresh: Any
    maintenance: dg.JobDefinition
    recoveries: list[Any]

    @property
    def all(self) -> list[Any]:
        return [job for job in (self.ingest, self.transform, self.refresh, self.maintenance, *self.recoveries) if job]


def keys_of(project: Project, tables: Iterable[str]) -> list[dg.AssetKey]:
    nodes = [project.pipeline.nodes[name] for name in tables]
    return [asset_key(name) for node in nodes for name in (node.name, node.quarantine) if name]


def make_jobs(project: Project, executor: dg.ExecutorDefinition) -> Jobs:
    everything = list(project.pipeline.nodes)
    bronze, derived = project.pipeline.bronze, project.pipeline.derived

    def job(
        name: str,
        tables: list[str],
        description: str,
        config: dg.ConfigMapping | None = None,
        with_extracts: bool = False,
    ) -> Any:
        if not tables:
            return None
        keys = keys_of(project, tables)
        selection = WithExtracts(set(keys)) if with_extracts else dg.AssetSelection.assets(*keys)
        return dg.define_asset_job(f"{project.name}_{name}", selection, config, description, executor_def=executor)

    def form(fields: dict[str, dg.Field], request: Callable[[dict[str, Any]], dict[str, Any]]) -> dg.ConfigMapping:
        def configure(given: dict[str, Any]) -> dict[str, Any]:
            """A wrong form is refused here, before there is a run that would fail each asset."""
            for name, value in given.items():
                if value in ("", []):
                    raise DefinitionError(f"Fill in {name}. {fields[name].description}.")
            read_request(project.pipeline, request(given))
            return {"resources": {project.name: {"config": request(given)}}}

        return dg.ConfigMapping(configure, fields)

    def table(description: str, names: list[str]) -> dg.Field:
        return dg.Field(str, description=f"{description}: {', '.join(names)}")

    replayable = [name for name in derived if project.pipeline.nodes[name].table.kind.is_incremental]
    replay = form(
        {
            "table": table("The table whose quarantine is judged again", replayable),
            "dry_run": dg.Field(bool, default_value=False, description="Only count what would be released"),
        },
        lambda given: {"replay": given["table"], "dry_run": given["dry_run"]},
    )
    rebuild = form(
        {"tables": dg.Field([str], description=f"The tables to rebuild, of these: {', '.join(everything)}")},
        lambda given: {"full_refresh": given["tables"], "only_downstream": True},
    )
    withdraw = form(
        {
            "table": table("The table that loaded the file", bronze),
            "file": dg.Field(str, description="The file's name or path"),
        },
        lambda given: {"withdraw_from": given["table"], "file": given["file"]},
    )
    withdrawable = everything if bronze else []
    return Jobs(
        job("ingest", bronze, "Load landed files into bronze."),
        job("transform", derived, "Bring silver and gold up to date."),
        job("refresh", everything, "Run the assets upstream, then update every table.", with_extracts=True),
        _maintenance(project),
        [
            job("replay", derived, "Judge a table's quarantined rows again, and update what is downstream.", replay),
            job("full_refresh", everything, "Rebuild tables from their sources, and what is downstream.", rebuild),
            job("withdraw", withdrawable, "Take a file's rows back, and rebuild what is downstream.", withdraw),
        ],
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
