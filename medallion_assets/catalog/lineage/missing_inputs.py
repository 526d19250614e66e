"""Missing inputs: tables that a pipeline reads, that do not exist, and that nothing is known to make.

An input that some pipeline defines is only late, and its readers wait for it. A missing input would be waited for in
vain: its name is mistyped, its catalog has the wrong place, or another tool has yet to write it.
"""

from collections.abc import Collection

from medallion_assets.catalog.events.finding import is_event_log, why_no_log
from medallion_assets.catalog.renames.old_names import renamed_to
from medallion_assets.catalog.rule_history import RULE_RESULTS
from medallion_assets.model.events.names import is_call_of_event_log
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_quality.errors import nearest
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import main_table_of, split_catalog


def missing_inputs(lake: Lake, pipeline: Pipeline, node: Node, made_elsewhere: Collection[str]) -> list[str]:
    """The table's inputs that are missing. `made_elsewhere` names the tables that other Dagster assets make."""
    external = [name for name in node.inputs if name in pipeline.external and name not in made_elsewhere]
    return [name for name in external if is_missing(lake, pipeline, name)]


def is_missing(lake: Lake, pipeline: Pipeline, name: str) -> bool:
    """Whether an input does not exist, and no other pipeline of the same bundle or of the input's lake defines it."""
    if lake.open(name) or renamed_to(lake, name) or is_event_log(lake, pipeline, name):
        return False
    origins = [node.table.loaded_from for node in pipeline.nodes.values()]
    if any(each and not each.tables_of_others.isdisjoint([name, main_table_of(name)]) for each in origins):
        return False
    if name in lake.view.elsewhere:
        return True
    full_name = lake.names.full_name(name)
    defined = {RULE_RESULTS, *lake.record.defined_tables()}
    catalog = lake.names.catalog_holding(full_name)
    if catalog and (place := lake.catalogs.read_only_places.get(catalog)):
        defined |= place.defined_tables(catalog)
    return defined.isdisjoint([full_name, main_table_of(full_name)])


def describe_missing(lake: Lake, pipeline: Pipeline, name: str) -> str:
    """Where a missing input was looked for, and what may have been meant, in a few sentences."""
    if is_call_of_event_log(name):
        return why_no_log(lake, name)
    looked_at = f"There is no Delta table at {lake.location(name)}."
    if name in lake.view.elsewhere:
        return f"{looked_at} Check the path, and how --path maps it."
    catalog = lake.names.catalog_of(name)
    place = lake.catalog_places.get(catalog or "")
    if place and not place.children():
        return f"{looked_at} The place of the catalog {catalog}, {place}, is empty or does not exist. Check --catalog."
    candidates = [each for each in (*pipeline.nodes, *lake.tables()) if each not in (name, RULE_RESULTS)]
    sentences = [looked_at, nearest(name, candidates)]
    if catalog and not place and split_catalog(lake.names.full_name(name))[0]:
        sentences.append(f"If the catalog {catalog} is somewhere else, give --catalog {catalog}=PLACE.")
    return " ".join(filter(None, sentences))


def waiting_in_vain(lake: Lake, pipeline: Pipeline, missing: Collection[str]) -> str:
    """What to say about a table that waits for these missing inputs, such as "waiting for raw.orders, which…"."""
    lines = [
        f"waiting for {pipeline.with_catalog(name)}, which does not exist and which no pipeline defines. "
        + describe_missing(lake, pipeline, name)
        for name in missing
    ]
    return "\n  ".join(lines)
