"""What a target's `mode` and `presets` do to the names of resources, and to whether jobs are paused.

With `mode: development`, the user ada gets the job `[dev ada] nightly`, whose schedule is paused. A schema `sales` that
the bundle declares under `resources.schemas` becomes `dev_ada_sales`.
"""

from collections.abc import Iterator
from typing import Any

from medallion_assets.frontends.lakeflow.project.bundles.deployment import plain_name
from medallion_assets.frontends.lakeflow.project.bundles.substitution import as_text
from medallion_assets.frontends.lakeflow.project.bundles.targets import is_true
from medallion_assets.frontends.yaml_files import section
from medallion_assets.model.bundles.triggers import TRIGGER_SETTINGS


def apply_presets(written: dict[str, Any], resolved: dict[str, Any]) -> None:
    """Change the `written` settings by the presets. `resolved` are the same settings with substitutions filled in."""
    presets = section(resolved, "presets")
    prefix, pause_status = as_text(presets.get("name_prefix")), presets.get("trigger_pause_status")
    concurrent_runs = presets.get("jobs_max_concurrent_runs")
    if as_text(resolved.get("mode")) == "development":
        prefix = prefix or f"[dev {resolved['workspace']['current_user']['short_name']}] "
        pause_status, concurrent_runs = pause_status or "PAUSED", concurrent_runs or 4

    for _, job, as_resolved in _resources(written, resolved, "jobs"):
        _add_prefix(job, prefix)
        if concurrent_runs:
            job.setdefault("max_concurrent_runs", concurrent_runs)
        for key in TRIGGER_SETTINGS:
            trigger = as_resolved.get(key)
            if pause_status and isinstance(trigger, dict) and not trigger.get("pause_status"):
                if not isinstance(job[key], dict):  # It was written as a variable, such as ${var.schedule}.
                    job[key] = dict(trigger)
                job[key]["pause_status"] = pause_status
    for _, pipeline, _ in _resources(written, resolved, "pipelines"):
        _add_prefix(pipeline, prefix)
        if pause_status == "PAUSED" and "continuous" in pipeline:
            pipeline["continuous"] = False
    if prefix and not is_true(section(resolved, "experimental").get("skip_name_prefix_for_schema")):
        separator = "_" if prefix.rstrip().endswith("]") else ""  # `[dev ada] ` becomes `dev_ada_`.
        _rename_schemas(written, resolved, plain_name(prefix) + separator)


def _rename_schemas(written: dict[str, Any], resolved: dict[str, Any], prefix: str) -> None:
    """Put the prefix before each schema that the bundle declares. The pipelines and volumes in that schema follow."""
    uses = [
        ("pipelines", "catalog", "schema"),
        ("pipelines", "catalog", "target"),
        ("volumes", "catalog_name", "schema_name"),
    ]
    for key, schema, declared in _resources(written, resolved, "schemas"):
        _add_prefix(schema, prefix)
        full_name = declared.get("catalog_name"), declared.get("name")
        for kind, catalog_key, schema_key in uses:
            for _, resource, as_resolved in _resources(written, resolved, kind):
                if all(full_name) and (as_resolved.get(catalog_key), as_resolved.get(schema_key)) == full_name:
                    resource[schema_key] = f"${{resources.schemas.{key}.name}}"


def _add_prefix(resource: dict[str, Any], prefix: str) -> None:
    if prefix and "name" in resource:
        resource["name"] = prefix + as_text(resource["name"])


def _resources(
    written: dict[str, Any], resolved: dict[str, Any], kind: str
) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Yield the key of each resource of a kind, with its settings as they were written and as they are resolved."""
    for key, resource in section(section(written, "resources"), kind).items():
        yield key, resource, resolved["resources"][kind][key]
