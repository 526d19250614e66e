"""Whether an edit of the user's Python files has changed what a table computes.

Any edit of a source file that the table reaches may have, and so may a new value that such a file has read from the
environment. The table's queries are then built on empty inputs, and if their plans and UDFs are as they were, the edit
was to something else. So one *code version* can have many states of the source files. The version's name is a part of
the table's definition, like its rules or its contract.

Three digests describe the code, from the coarsest to the finest:

- `source` covers every statement of every file that the table reaches.
- `objects` covers the query's function, and the functions and values that it holds.
- `transform` covers the text of that function, and of the helpers and constants that it names. An edit there always
  makes a new version.

A refresh calls `compare_edited_code` first, then `with_code_versions` to plan its work, and last `record_plans`.

What is known of each version is in a sidecar file. It says which code is equivalent, which holds whether or not an
update commits. If the file is lost, the table at worst looks edited.
"""

import functools
import importlib.metadata
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from medallion_assets.analysis.actions import refusing_actions
from medallion_assets.analysis.plan_digest import PlanDigest, plan_digest
from medallion_assets.analysis.plan_tree import mark
from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.analysis.trace import TRACE
from medallion_assets.catalog.layout.sidecar_fields import CodeVersion, CodeVersions, KnownQuery, QueryInputs
from medallion_assets.catalog.layout.state_fields import CODE, Definition, State
from medallion_assets.catalog.migrations.code_versions_format_2 import with_baseline
from medallion_assets.catalog.sidecars import CODE_VERSIONS
from medallion_assets.catalog.state import own_state
from medallion_assets.model.fingerprint import Code, Fingerprint
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_assets.model.tables import FileTypes, Flow, Query
from medallion_quality.resolver import Resolver
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine

# A project that is started in several ways, as by a script and by Dagster, has a code digest for each.
_DIGESTS_KEPT = 8


def code_digest(node: Node) -> str:
    """A digest of the table's source files, and of the values that its functions held when those were imported."""
    objects = [str(code.objects) for code in node.code.values()]
    return Fingerprint.of(node.definition["transform"], _source_digest(node), *objects).digest


def _source_digest(node: Node) -> str:
    return Fingerprint.of(*(code.source for code in node.code.values())).digest


def with_code_versions(lake: Lake, node: Node, state: State) -> tuple[State, Definition]:
    """The state with a code version in each of its definitions, and today's, as a part of a definition.

    This starts no engine. Edited source files count as a new version until `compare_edited_code` has seen them.
    """
    if not node.code:
        return state, {}
    sidecar = _read(lake, node)
    known = sidecar.having(code_digest(node))
    today = known.name if known else code_digest(node)
    return with_baseline(state, sidecar.baseline or today), {CODE: today}


def compare_edited_code(run: Run, node: Node) -> None:
    """Find out which version today's source files give, and write that down. Only an edit can start the engine."""
    stored = run.lake.open(node.name) if node.code else None
    if stored is None:
        return
    before = _read(run.lake, node)
    progress = own_state(node, stored).progress
    definitions = [each for each in (progress.definition, *progress.validated_by) if each]
    in_use = {each.get(CODE, before.baseline) for each in definitions}
    earlier = [version for version in before.versions if version.name in in_use]

    version = before.having(code_digest(node))
    if version is None:
        same = next((each for each in earlier if _computes_the_same(run.engine, node, each)), None)
        version = _with_todays_code(same, node) if same else _new_version(node)

    baseline = version.name if None in in_use else before.baseline
    after = CodeVersions(earlier, baseline).with_version(version)
    if version not in before.versions or baseline != before.baseline:
        CODE_VERSIONS.write(run.lake, node.name, after)


def record_plans(run: Run, node: Node, given: Mapping[Flow, Sequence[DataFrame]], resolver: Resolver) -> None:
    """Write down today's plans for inputs like those that each flow was `given`, unless they are known already."""
    if not node.code:
        return
    sidecar = _read(run.lake, node)
    version = sidecar.having(code_digest(node)) or _new_version(node)
    queries = []
    for flow, query in zip(node.code, version.queries, strict=True):
        if flow in given:
            inputs = _inputs(run.engine, node, given[flow], resolver)
            if inputs != query.inputs:
                query = replace(query, inputs=inputs, plan=_plan(run.engine, flow, inputs))
        queries.append(query)
    version = replace(version, queries=queries)
    if version not in sidecar.versions:
        CODE_VERSIONS.write(run.lake, node.name, sidecar.with_version(version))


def versions_with_same_plans(run: Run, node: Node, queries: Mapping[Flow, Query]) -> set[str]:
    """The versions whose flows build the same plans as these `queries`, whatever their functions were called.

    There are none if the table also has SQL or Spark settings of its own, since no version tells whether those changed.
    """
    typing_flows = [view.flow for view in node.views if isinstance(view.contract, FileTypes)]
    is_all_python = all(flow in typing_flows or (flow.function and flow in node.code) for flow in node.flows)
    if not (node.code and is_all_python) or node.table.spark_settings:
        return set()
    code = {replace(flow, query=queries[flow]): each for flow, each in node.code.items()}
    return {each.name for each in _read(run.lake, node).versions if _has_same_queries(run.engine, node, code, each)}


def _new_version(node: Node) -> CodeVersion:
    digest = code_digest(node)
    queries = [KnownQuery(code.objects) for code in node.code.values()]
    return CodeVersion(digest, [digest], node.definition["transform"], _source_digest(node), _releases(), queries)


def _with_todays_code(version: CodeVersion, node: Node) -> CodeVersion:
    digests = [*version.digests, code_digest(node)][-_DIGESTS_KEPT:]
    pairs = zip(version.queries, node.code.values(), strict=True)
    queries = [replace(query, objects=code.objects) for query, code in pairs]
    return replace(version, digests=digests, source=_source_digest(node), releases=_releases(), queries=queries)


def _computes_the_same(engine: Engine, node: Node, version: CodeVersion) -> bool:
    if version.transform != node.definition["transform"]:
        return False
    if version.source == _source_digest(node) and version.releases != _releases():
        return True  # Another release of Python or of PySpark makes other objects of the same source.
    return _has_same_queries(engine, node, node.code, version)


def _has_same_queries(engine: Engine, node: Node, of_flows: Mapping[Flow, Code], version: CodeVersion) -> bool:
    if len(version.queries) != len(of_flows):
        return False
    pairs = zip(of_flows.items(), version.queries, strict=True)
    return all(_is_same_query(engine, node, flow, code, known) for (flow, code), known in pairs)


def _is_same_query(engine: Engine, node: Node, flow: Flow, code: Code, known: KnownQuery) -> bool:
    """The plan decides as far as it can. For all that it does not show, the Python objects have to be the same."""
    has_same_objects = code.objects is not None and code.objects == known.objects
    if known.inputs is None or known.plan is None or known.inputs.software != _software(engine, node):
        return has_same_objects
    plan = _plan(engine, flow, known.inputs)
    if plan is None:
        return False
    if plan.digest == known.plan.digest:
        return has_same_objects or (plan.is_complete and not code.calls_registered_udfs)
    if not has_same_objects:
        return False
    # The objects are the same and the plan is not. A plan may differ without any edit: by the order of a set, by
    # today's date, or by a random seed. A seed shows when two plans that are built in a row differ as well.
    if code.uses_sets or flow.query.fingerprint().volatile:
        return True
    again = _plan(engine, flow, known.inputs)
    return again is not None and again.digest != plan.digest


def _plan(engine: Engine, flow: Flow, inputs: QueryInputs) -> PlanDigest | None:
    """The flow's plan on empty inputs. A function that reads or writes their rows is stopped there, and has none."""
    spark, resolver = engine.spark, resolver_for(inputs.headers)

    def build() -> DataFrame:
        frames = [mark(engine.read([], StructType.fromJson(schema)), followed=True) for schema in inputs.schemas]
        with refusing_actions(type(spark.range(0))):
            return flow.query.run(spark, frames, resolver).frame

    try:
        return plan_digest(spark, build)
    except Exception:  # If the function is wrong, the update says so.
        return None


def _inputs(engine: Engine, node: Node, frames: Sequence[DataFrame], resolver: Resolver) -> QueryInputs:
    schemas = [StructType([column for column in frame.schema if column.name != TRACE]) for frame in frames]
    return QueryInputs([schema.jsonValue() for schema in schemas], dict(resolver.headers), _software(engine, node))


def _software(engine: Engine, node: Node) -> str:
    """Plans can be compared only if the same kind of engine, with the same settings and releases, has made them."""
    kind = "connect" if str(engine).startswith("sc://") else "sail" if engine.is_sail else "spark"
    settings = [sorted(engine.result_settings.items()), node.timezone]
    return Fingerprint.of(kind, repr(settings), _releases()).digest


@functools.cache
def _releases() -> str:
    packages = [f"{package} {_release(package)}" for package in ("medallion-assets", "pyspark", "pysail")]
    return ", ".join([sys.implementation.cache_tag, *packages])


def _release(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return ""


def _read(lake: Lake, node: Node) -> CodeVersions:
    return CODE_VERSIONS.read(lake, node.name) or CodeVersions()
