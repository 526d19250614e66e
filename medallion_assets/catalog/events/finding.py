"""Finding out which tables an event log covers.

A query reads an event log by a name, as it reads a table. `event_log(TABLE(sales.orders))` has the name
`sales.orders__event_log`, whose ending is `OF_TABLE`. `model/events/names.py` has the other names.
"""

from medallion_assets.model.events.names import OF_TABLE, is_call_of_event_log, is_published_log, log_of_pipeline
from medallion_assets.model.graph import Pipeline
from medallion_quality.errors import DefinitionError, nearest
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.names import split_catalog
from medallion_resources.delta.layout.record import LakeRecord


def tables_in_log(lake: Lake, name: str) -> list[str]:
    """The full names of the tables that the event log of this local name covers. Empty if there is no such log."""
    record = lake.record
    if name in lake.view.elsewhere or lake.has_log(name):
        return []
    if name.endswith(OF_TABLE):
        return _tables_of_same_pipeline(record, _table_meant(lake, name))
    if is_call_of_event_log(name):
        owners = [each for each in record.pipelines if split_catalog(name)[1] in _log_names_of_recorded(record, each)]
        if len(owners) > 1:
            names = " or ".join(repr(record.pipelines[each].latest.name or each) for each in owners)
            raise DefinitionError(
                f"event_log could mean the pipeline {names}. Use event_log(TABLE(one of its tables))."
            )
        return [table for table, entry in record.tables.items() if entry.owner in owners]
    full_name = lake.names.full_name(name)
    return [table for table, entry in record.tables.items() if entry.event_log == full_name]


def is_event_log(lake: Lake, pipeline: Pipeline, name: str) -> bool:
    """Whether this input of the pipeline is an event log. The lake's record need not know of that log yet."""
    if name not in pipeline.external or lake.has_log(name):
        return False
    if tables_in_log(lake, name):
        return True
    if name.endswith(OF_TABLE):
        return name.removesuffix(OF_TABLE) in pipeline.nodes
    origins = {node.table.loaded_from for node in pipeline.nodes.values()}
    own_names = [each.name for each in (pipeline.identity, *origins) if each and each.name]
    is_by_own_name = any(split_catalog(name)[1] in _log_names(each) for each in own_names)
    return is_by_own_name or is_published_log(name, pipeline.bundles)


def why_no_log(lake: Lake, name: str) -> str:
    """Why a call of `event_log` finds no pipeline, and what may have been meant."""
    record = lake.record
    if name.endswith(OF_TABLE):
        table = name.removesuffix(OF_TABLE)
        kept = [lake.names.local_name(each) for each, entry in record.tables.items() if entry.owner]
        return f"No pipeline that has run in the lake at {lake.root} keeps {table}. {nearest(table, kept)}".strip()
    known = ", ".join(each.latest.name or pipeline_id for pipeline_id, each in record.pipelines.items())
    return f"No pipeline of that id or name has run in the lake at {lake.root}. There are: {known or 'none'}."


def _table_meant(lake: Lake, name: str) -> str:
    """The full name of the table `t`, given the name that stands for `event_log(TABLE(t))`."""
    table = name.removesuffix(OF_TABLE)
    catalog = lake.names.catalog_of(name)
    return lake.names.full_name(f"{catalog}.{split_catalog(table)[1]}" if catalog else table)


def _tables_of_same_pipeline(record: LakeRecord, table: str) -> list[str]:
    """All tables of this table's pipeline, apart from those that the pipeline has only for a bundle's other targets."""
    owner = record.tables[table].owner if table in record.tables else None
    if owner is None:
        return []
    deployments = record.pipelines[owner].deployments
    targets = {each.target for each in deployments if table in each.tables}
    in_these_targets = {name for each in deployments if each.target in targets for name in each.tables}
    in_any_target = {name for each in deployments for name in each.tables}
    only_elsewhere = in_any_target - in_these_targets if targets else set()
    return [name for name, entry in record.tables.items() if entry.owner == owner and name not in only_elsewhere]


def _log_names_of_recorded(record: LakeRecord, pipeline_id: str) -> set[str]:
    """The names of a pipeline's log, by its id and by its name."""
    return _log_names(pipeline_id) | _log_names(record.pipelines[pipeline_id].latest.name or pipeline_id)


def _log_names(pipeline: str) -> set[str]:
    """The names of the log of a pipeline such as `shop/sales`, which also goes by its key in the bundle."""
    return {log_of_pipeline(pipeline), log_of_pipeline(pipeline.rpartition("/")[2])}
