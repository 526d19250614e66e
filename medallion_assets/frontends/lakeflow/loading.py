"""Loading a Lakeflow pipeline: reading its Python and SQL files, and building the tables that they declare."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from medallion_assets.frontends.lakeflow.building import build
from medallion_assets.frontends.lakeflow.project.declarations import Declarations
from medallion_assets.frontends.lakeflow.project.local_names import resolve_view_names, shorten_names, tables_of_others
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.frontends.lakeflow.project.sources import Script, Sources, scripts_of
from medallion_assets.frontends.lakeflow.sql.sql_file import read_sql
from medallion_assets.frontends.lakeflow.sql.statements import Scope
from medallion_assets.model.errors import Unloadable
from medallion_assets.model.source_location import PipelineIdentity
from medallion_assets.model.tables import Flow, Input, Table, View
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake, LakeView
from medallion_resources.engines.engine import Engine
from medallion_resources.storage.location import Location

if TYPE_CHECKING:
    from medallion_assets.frontends.lakeflow.python.lookups import Lookups


@dataclass(frozen=True)
class Surroundings:
    """Where a pipeline's data is. `mapped` says where each path that it names, such as /Volumes/main/raw, is here.

    The other fields are used only if a Python file reads rows while it is loaded, for example to declare one table for
    each row of another.
    """

    mapped: Mapping[str, str] = field(default_factory=dict)
    lake: str = "lake"
    engine: str | None = None
    catalog_places: Mapping[str, Location] = field(default_factory=dict)


@dataclass(frozen=True)
class DeclaredPipeline:
    """A pipeline whose files have been read, and whose tables have yet to be built."""

    sources: Sources
    declared: Declarations
    naming: Naming
    paths: Paths
    lookups: "Lookups | None"


def load(sources: Sources, surroundings: Surroundings) -> list[Table | View]:
    """Return the pipeline's tables and views. If anything is wrong, raise `Unloadable` with all problems at once."""
    pipeline = read_files_of(sources, surroundings)
    declared = pipeline.declared
    shorten_names([declared])
    built = build_tables(pipeline, [])
    if declared.problems:
        raise Unloadable(declared.problems, built, has_location=declared.has_problem_in_script)
    return built


def read_files_of(sources: Sources, surroundings: Surroundings) -> DeclaredPipeline:
    """Read what the pipeline's files declare. Whatever is wrong with them is noted in the declarations' `problems`."""
    declared, naming = Declarations(), Naming(sources.schema, sources.catalog)
    paths = Paths(sources.base, surroundings.mapped)
    if sources.bundle and sources.bundle.bundle:
        declared.bundles.append(sources.bundle.bundle)
    scripts: list[Script] = []
    for file in sources.files:
        try:
            scripts += scripts_of(file)
        except DefinitionError as error:
            declared.problems.append(str(error))
    functions, lookups = None, None
    if in_python := [script for script in scripts if script.language == "python"]:
        # These import Spark Connect, which is slow, and which a project in SQL alone does not need.
        from medallion_assets.frontends.lakeflow.python.describing import read_python
        from medallion_assets.frontends.lakeflow.python.lookups import Lookups

        view = LakeView(catalog_places=surroundings.catalog_places, default_catalog=sources.catalog)
        tables = Lake(Location.parse(surroundings.lake), view)
        lookups = Lookups(tables, Engine.chosen(surroundings.engine, schemes=tables.schemes), paths)
        functions = read_python(in_python, sources, naming, paths, lookups, declared)
    for script in (script for script in scripts if script.language == "sql"):
        read_sql(script, Scope(naming, functions), sources.configuration, declared)
    resolve_view_names(declared, naming)
    return DeclaredPipeline(sources, declared, naming, paths, lookups)


def build_tables(pipeline: DeclaredPipeline, others: Sequence[Declarations]) -> list[Table | View]:
    """Build the pipeline's tables and views, once its names are shortened. `others` are the rest of its bundle."""
    sources, declared = pipeline.sources, pipeline.declared
    if pipeline.lookups:
        pipeline.lookups.refuse_other_catalogs(declared)
    built = build(declared, pipeline.naming, pipeline.paths, tables_of_others(others), sources.configuration.known)
    if not built and not declared.problems:
        declared.problems.append(f"{sources.files[0] if len(sources.files) == 1 else sources.base} defines no tables.")
    identity = _identity(sources, [each for each in built if isinstance(each, Table)])
    of_others = frozenset(each.name for other in others for each in other.datasets if each.kind != "view")
    return [_loaded_from(each, replace(identity, tables_of_others=of_others)) for each in built]


def _loaded_from(definition: Table | View, identity: PipelineIdentity) -> Table | View:
    """Return the table or view as one of this pipeline's, and likewise the bronze tables that load its files."""

    def of_input(given: Input) -> Input:
        if isinstance(given.source, Table | View):
            return replace(given, source=marked(given.source))
        return given

    def of_flow(flow: Flow) -> Flow:
        return replace(flow, inputs=tuple(map(of_input, flow.inputs)))

    @functools.cache  # A folder that a query reads twice has to stay one table.
    def marked(each: Table | View) -> Table | View:
        if isinstance(each, View):
            return replace(each, flow=of_flow(each.flow), loaded_from=identity)
        return replace(each, flows=tuple(map(of_flow, each.flows)), loaded_from=identity)

    return marked(definition)


def _identity(sources: Sources, tables: Sequence[Table]) -> PipelineIdentity:
    """The project's identity. Its target has the settings that decide in which catalogs and schemas its tables are."""
    identity = sources.bundle or PipelineIdentity(sources.base)
    places = {f"{table.catalog or ''}.{table.name.rpartition('.')[0]}" for table in tables}
    values = {value.lower() for value in sources.configuration.known.values()}
    in_names = sorted(value for value in values if any(value in place for place in places))
    schema = None if sources.schema == "default" else sources.schema
    return replace(identity, target=" ".join(filter(None, [identity.target, sources.catalog, schema, *in_names])))
