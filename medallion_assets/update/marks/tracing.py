"""Working out what the columns of a table are made from, step by step: through its views, queries and contracts.

Each query is built on inputs without rows, and its plan is read. No query is run.
"""

from collections.abc import Iterable, Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from medallion_assets.analysis.actions import refusing_actions
from medallion_assets.analysis.column_sources.plans import as_input, sources_of_columns
from medallion_assets.analysis.trace import TRACE
from medallion_assets.model.kinds import Keyed
from medallion_assets.model.marks.columns import column_key
from medallion_assets.model.node import Node, Read
from medallion_assets.model.tables import FileTypes, Flow
from medallion_assets.update.flows.evaluation import transform_no_rows
from medallion_assets.update.inputs.tables import Inputs
from medallion_quality.changes.versions import END, START
from medallion_quality.contracts.column_patterns import with_matching_columns
from medallion_quality.contracts.contract import Contract
from medallion_quality.resolver import Resolver
from medallion_resources.delta.layout.marks import ANY_COLUMN, OWN_STEP, Source
from medallion_resources.delta.layout.names import TableNames

# The sources of each of a step's columns.
Columns = dict[str, list[Source]]
GivenInputs = Mapping[Flow, Sequence[DataFrame]]


def trace_columns(node: Node, inputs: Inputs, given: GivenInputs, names: TableNames) -> dict[str, Columns]:
    """The sources of the columns of each of the table's steps. All columns are given by their keys.

    `given` is what an update has given each query. If it lacks one, the flows are first built to learn that.
    """
    if node.has_snapshot_function:  # Only an update may call that.
        given = {}
    elif not given.keys() >= set(node.flows):
        given = transform_no_rows(node, inputs).given_inputs
    steps: dict[str, Columns] = {}
    for read in node.all_reads():
        if read.view and read.view.name not in steps:
            query = f"the query of {read.view.name}"
            steps[query] = _of_query(read.view.flow, read.inputs, given, inputs, names)
            steps[read.view.name] = _converted(read.view.contract, query, steps[query], inputs.resolver)
    of_flows = []
    for flow, reads in node.reads.items():
        query = f"the flow {flow.name}"
        steps[query] = _of_query(flow, reads, given, inputs, names)
        of_flows.append(_of_table(node, flow, query, steps[query], inputs.resolver))
    steps[OWN_STEP] = merged(of_flows)
    return {step: _by_keys(columns) for step, columns in steps.items()}


def merged(all_columns: Iterable[Columns]) -> Columns:
    """Each column with the sources that it has in any of these, also as one of the columns that are not listed."""
    all_columns = list(all_columns)
    result = {}
    for name in dict.fromkeys(name for columns in all_columns for name in columns):
        sources = [source for columns in all_columns for source in columns.get(name, columns.get(ANY_COLUMN, []))]
        result[name] = list(dict.fromkeys(sources))
    return result


def _of_query(flow: Flow, reads: Sequence[Read], given: GivenInputs, inputs: Inputs, names: TableNames) -> Columns:
    """The columns of a query. If it needs rows to be built, as with `collect`, they may be made from anything."""

    def source(read: Read, column: str) -> Source:
        return Source(column, step=read.view.name) if read.view else Source(column, names.full_name(read.name))

    engine = inputs.engine
    try:
        schemas = [StructType([field for field in frame.schema if field.name != TRACE]) for frame in given[flow]]
        frames = [as_input(engine.read([], schema), position) for position, schema in enumerate(schemas)]
        with refusing_actions(type(engine.spark.range(0))):
            result = flow.query.run(engine.spark, frames, inputs.resolver).frame
        found = sources_of_columns(result, [len(schema) for schema in schemas])
    except Exception:  # If the query is wrong, the update says so.
        return {ANY_COLUMN: [source(read, ANY_COLUMN) for read in reads]}
    return {
        name: [source(reads[each.input], schemas[each.input].names[each.column]) for each in sorted(sources)]
        for name, sources in zip(result.columns, found, strict=True)
    }


def _converted(contract: Contract | FileTypes | None, query: str, of_query: Columns, resolver: Resolver) -> Columns:
    """The columns that a contract makes of those of the step `query`."""
    unchanged = {name: [Source(name, step=query)] for name in of_query}
    if contract is None or ANY_COLUMN in of_query:
        return unchanged
    if isinstance(contract, FileTypes):
        with_whole_records = filter(None, [contract.rescued_in, contract.corrupt_in])
        return unchanged | {name: [Source(ANY_COLUMN, step=query)] for name in with_whole_records}
    columns: Columns = {}
    given = list(of_query)
    for column in with_matching_columns(contract, given).columns:
        found = [resolver.find_source(name, given) for name in column.source_names(given, resolver)]
        # The stored column has an earlier name until the update has renamed it.
        for name in (column.name, *column.options.renamed_from):
            columns[name] = [*columns.get(name, []), *(Source(each, step=query) for each in found if each)]
    return columns


def _of_table(node: Node, flow: Flow, query: str, of_query: Columns, resolver: Resolver) -> Columns:
    """The columns that one flow gives its table. A keyed table has more than its contract declares."""
    columns = _converted(node.table.contract, query, of_query, resolver)
    if not isinstance(node.table.kind, Keyed):
        return columns
    columns = _converted(None, query, of_query, resolver) | columns
    versions = flow.versions or node.table.kind.versions
    if versions.scd_type == 2 and ANY_COLUMN not in columns:
        sequence = f"_{column_key(' '.join(versions.sequence_by))}_"
        used = [name for name in columns if f"_{column_key(name)}_" in sequence]
        columns |= {bound: [source for name in used for source in columns[name]] for bound in (START, END)}
    return columns


def _by_keys(columns: Columns) -> Columns:
    keyed: Columns = {}
    for name, sources in columns.items():
        with_keys = [Source(column_key(each.column), each.table, each.step) for each in sources]
        keyed[column_key(name)] = list(dict.fromkeys([*keyed.get(column_key(name), []), *with_keys]))
    return keyed
