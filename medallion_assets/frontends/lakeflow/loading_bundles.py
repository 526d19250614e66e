"""Loading the pipelines of a bundle, as one list of tables and views.

Each pipeline's files are read apart, with its own configuration, modules and views. Its tables are then built with
knowledge of the others' tables, since a stream from a table whose rows can change has to be recomputed.
"""

from collections.abc import Mapping, Sequence

from medallion_assets.frontends.lakeflow.loading import DeclaredPipeline, Surroundings, build_tables, read_files_of
from medallion_assets.frontends.lakeflow.project.bundles.pipelines import sources_of
from medallion_assets.frontends.lakeflow.project.declarations import Dataset, Declarations
from medallion_assets.frontends.lakeflow.project.local_names import rename_views, shorten_names
from medallion_assets.frontends.lakeflow.project.sources import scripts_of
from medallion_assets.model.bundles.bundle import Bundle
from medallion_assets.model.errors import Unloadable
from medallion_assets.model.tables import RESCUED_DATA, Table, View
from medallion_quality.errors import DefinitionError


def load_bundle(
    bundle: Bundle, chosen: Sequence[str], schema: str | None, parameters: Mapping[str, str], surroundings: Surroundings
) -> list[Table | View]:
    """Return the tables and views of the pipelines with the `chosen` keys. Raises `Unloadable` if any is wrong."""
    found: dict[str, DeclaredPipeline] = {}
    problems: dict[str, list[str]] = {}

    def read(keys: Sequence[str]) -> None:
        for key in keys:
            try:
                found[key] = read_files_of(sources_of(bundle, key, schema, parameters), surroundings)
                problems[key] = found[key].declared.problems
            except DefinitionError as error:
                problems[key] = [str(error)]

    read(chosen)
    if any(_depends_on_others(pipeline.declared) for pipeline in found.values()):
        read([key for key in bundle.pipelines if key not in chosen])
    declared = {key: found[key].declared for key in bundle.pipelines if key in found}
    # If another pipeline's code may read `_rescued_data`, each read of files gets that column, even if it is NULL.
    naming_rescued_data = {key for key in bundle.pipelines if _names_rescued_data(bundle, key)}
    for key in declared:
        declared[key].names_rescued_data |= bool(naming_rescued_data - {key})
    _separate_views_of_files(declared)
    shorten_names([*declared.values()])
    built: list[Table | View] = []
    owners: dict[str, tuple[str, Table]] = {}
    for key in (key for key in chosen if key in found):
        for each in build_tables(found[key], [declared[other] for other in declared if other != key]):
            if not isinstance(each, Table):  # Each pipeline has its own views, so their names cannot clash.
                built.append(each)
                continue
            owner, first = owners.setdefault(each.name, (key, each))
            if owner == key:
                built.append(each)
            else:
                problems[key].append(
                    f"{each} is also defined by the pipeline {owner}, as {first}. "
                    "Rename one, or run only one of the two with --pipeline or --job."
                )
    if failed := {key: problems[key] for key in chosen if problems[key]}:
        has_location = any(declared[key].has_problem_in_script for key in failed if key in declared)
        raise Unloadable(_described(failed, chosen), built, has_location)
    return built


def _depends_on_others(declared: Declarations) -> bool:
    """Whether the bundle's other pipelines may define this one's inputs, or change how its tables are built.

    Only then are the others' files read for a pipeline that runs alone, so that its tables are the same either way.
    """
    own = {dataset.name for dataset in declared.datasets}
    read = {reference.name for body in declared.bodies for reference in body.references if reference.name}
    return bool(read - own) or any(map(_is_view_of_files, declared.datasets))


def _names_rescued_data(bundle: Bundle, key: str) -> bool:
    """Whether this pipeline's code mentions `_rescued_data`, which it may expect in another pipeline's table."""
    try:
        files = sources_of(bundle, key, None, {}).files
        return any(RESCUED_DATA in script.text.lower() for file in files for script in scripts_of(file))
    except DefinitionError:
        return False  # The problem is reported if that pipeline is to run.


def _separate_views_of_files(pipelines: Mapping[str, Declarations]) -> None:
    """Add its pipeline's key to the name of a view that reads files, if that name is taken in another pipeline.

    The files are loaded into the table `<view>_files`, and two pipelines cannot share that table.
    """
    taken = {each.name for declared in pipelines.values() for each in declared.datasets if each.kind != "view"}
    for key, declared in pipelines.items():
        views = {dataset.name for dataset in declared.datasets if _is_view_of_files(dataset)}
        own_tables = {dataset.name for dataset in declared.datasets if dataset.kind != "view"}
        rename_views(declared, {name: f"{name}_{key.lower()}" for name in views & (taken - own_tables)})
        taken |= views


def _is_view_of_files(dataset: Dataset) -> bool:
    references = dataset.body.references if dataset.body else ()
    return dataset.kind == "view" and any(reference.has_bronze_table for reference in references)


def _described(failed: Mapping[str, Sequence[str]], chosen: Sequence[str]) -> list[str]:
    """The lines of the error: each pipeline's problems under its key, and how to run the pipelines that have none."""
    if len(chosen) == 1:
        return list(failed[chosen[0]])
    lines = []
    for key, problems in failed.items():
        lines += [f"The pipeline {key} cannot be loaded:", *(f"  {problem}" for problem in problems)]
    if sound := [key for key in chosen if key not in failed]:
        lines.append(f"To run another pipeline alone, choose it with --pipeline: {', '.join(sound)}.")
    return lines
