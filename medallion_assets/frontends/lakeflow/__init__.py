"""The Lakeflow front end: SQL, Python, notebooks and bundles. Its parts are imported only when it is used."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from medallion_assets.frontends.lakeflow.project.sources import ARCHIVE, SUFFIXES, Configuration, Sources, files_in
from medallion_assets.model.source_location import caller
from medallion_assets.model.tables import Table, View, catalog_name
from medallion_quality.errors import DefinitionError
from medallion_resources.storage.location import Location


def load_lakeflow(
    path: str | os.PathLike[str],
    *,
    schema: str | None = None,
    parameters: Mapping[str, object] | None = None,
    paths: Mapping[str, str | os.PathLike[str]] | None = None,
    target: str | None = None,
    pipeline: str | None = None,
    job: str | None = None,
    variables: Mapping[str, object] | None = None,
    lake: str | os.PathLike[str] | None = None,
    engine: str | None = None,
    catalogs: Mapping[str, str | os.PathLike[str]] | None = None,
) -> list[Table | View]:
    """The tables and views of a Lakeflow project, to give to `ma.definitions`.

        defs = ma.definitions(ma.load_lakeflow("databricks.yml", target="prod"))

    `lake`, `engine` and `catalogs` matter only if a file reads rows outside a table's function, for example to declare
    one table for each row of another. They have the defaults of `ma.definitions`.

    Args:
        path: A .py, .sql, .ipynb or .dbc file, a folder of them, or a bundle's databricks.yml or folder.
        schema: The schema of the tables whose names have none. By default the bundle's, or else `default`.
        parameters: The pipeline's configuration, such as `{"region": "north"}`.
        paths: Where each path that the project names is here, as in `{"/Volumes/main/raw": "landing"}`.
        target: Bundles: the target to read, if not the default target.
        pipeline: Bundles: load only this pipeline.
        job: Bundles: load only the pipelines that this job runs.
        variables: Bundles: the values of variables.
    """
    from medallion_assets.frontends.lakeflow.jobs.reading import pipelines_of_job
    from medallion_assets.frontends.lakeflow.loading import Surroundings, load
    from medallion_assets.frontends.lakeflow.loading_bundles import load_bundle
    from medallion_assets.frontends.lakeflow.project.bundles.pipelines import pipeline_keys, uploaded_files
    from medallion_assets.frontends.lakeflow.project.bundles.reading import bundle_file, read_bundle

    folder = caller().folder
    given, values = Path(os.path.abspath(folder / path)), _as_text(parameters)
    mapped = {prefix: Location.parse(os.fspath(place), str(folder)).address for prefix, place in (paths or {}).items()}
    if lake or not os.environ.get("MEDALLION_LAKE"):
        lake = Location.parse(os.fspath(lake or "lake"), str(folder)).address
    places = {catalog_name(name): Location.parse(os.fspath(at), str(folder)) for name, at in (catalogs or {}).items()}
    surroundings = Surroundings(mapped, os.fspath(lake or os.environ["MEDALLION_LAKE"]), engine, places)

    if file := bundle_file(given):
        bundle = read_bundle(file, target, variables or {}, values)
        surroundings = replace(surroundings, mapped=uploaded_files(bundle) | mapped)
        of_job = pipelines_of_job(bundle, job) if job and not pipeline else []
        chosen = of_job or pipeline_keys(bundle, pipeline)
        return load_bundle(replace(bundle, paths=surroundings.mapped), chosen, schema, values, surroundings)
    files = files_in(given, SUFFIXES) or files_in(given, [ARCHIVE])
    if target or pipeline or job or variables:
        raise DefinitionError(
            "A target, a pipeline, a job and variables are only for a bundle. Give its databricks.yml."
        )
    base = given if given.is_dir() else given.parent
    # A pipeline's own modules often lie beside its folder of transformations.
    return load(Sources(files, base, [base, base.parent], schema or "default", Configuration(values)), surroundings)


def load_sql(
    path: str | os.PathLike[str], *, schema: str = "default", parameters: Mapping[str, object] | None = None
) -> list[Table | View]:
    """The tables and views of Lakeflow SQL files, to give to `ma.definitions`.

        defs = ma.definitions(ma.load_sql("toads.sql", parameters={"landing": "landing/toads"}))

    Args:
        path: A `.sql` file, or a folder of them.
        schema: The schema of the tables whose names have none.
        parameters: The value of each `${name}` in the SQL.
    """
    from medallion_assets.frontends.lakeflow.loading import Surroundings, load

    given = caller().folder / path
    base = given if given.is_dir() else given.parent
    sources = Sources(files_in(given, [".sql"]), base, [], schema, Configuration(_as_text(parameters)))
    return load(sources, Surroundings())


def _as_text(parameters: Mapping[str, object] | None) -> dict[str, str]:
    """The parameters as text. A boolean Spark setting is spelled `true` or `false`, and any other as Python does."""
    return {
        name: str(value).lower() if isinstance(value, bool) and name.startswith("spark.") else str(value)
        for name, value in (parameters or {}).items()
    }
