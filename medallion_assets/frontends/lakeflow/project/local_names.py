"""Giving each table of a Lakeflow project its local name, which is also its asset key.

A table is called `schema.table` if the project uses that name in only one catalog. So a bundle has the same names for
each of its targets, whatever their catalogs are. The catalog stays in a name only where it is needed:

    prod.gold.total                               ->  gold.total
    bronze.sales.orders and silver.sales.orders   ->  both stay as they are
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from medallion_assets.frontends.lakeflow.project.declarations import Body, Dataset, Declarations, Reference
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.model.source_location import SourceLocation
from medallion_resources.delta.layout.names import main_table_of, split_catalog


def resolve_view_names(declared: Declarations, naming: Naming) -> None:
    """Put the pipeline's default schema and catalog into each name that means a view.

    A view is in no schema, so a name of one part finds it whichever schema and catalog USE has chosen.
    """
    views = {dataset.name for dataset in declared.datasets if dataset.kind == "view"}

    def resolved(reference: Reference) -> Reference:
        if not (reference.name and reference.bare):
            return reference
        name = naming.with_defaults().resolve([reference.table], reference.source_location)
        return replace(reference, name=name) if name in views else reference

    _change_references(declared, resolved)
    for view in [dataset for dataset in declared.datasets if dataset.kind == "view"]:
        _tell_from_its_table(declared, view)


def _tell_from_its_table(declared: Declarations, view: Dataset) -> None:
    """Rename a view that has the name of the table that it reads, as the view `orders` over `main.sales.orders` has.

    Only a name of one part then means the view. Nothing is renamed if another query has more parts for that name, since
    that may be `LIVE.orders`.
    """
    bodies = [*(each.body for each in declared.datasets if each.body), *(flow.body for flow in declared.flows)]
    readers = [body for body in bodies if any(each.name == view.name and not each.bare for each in body.references)]
    if readers != [view.body]:
        return
    name = f"{view.name}_view"
    while any(dataset.name == name for dataset in declared.datasets):
        name += "_view"
    declared.datasets = [replace(each, name=name) if each.name == view.name else each for each in declared.datasets]
    _change_references(
        declared, lambda each: replace(each, name=name) if each.bare and each.name == view.name else each
    )


def shorten_names(pipelines: Sequence[Declarations]) -> None:
    """Replace all names in these pipelines by local names, and note in each pipeline which catalogs they are in."""
    names = _LocalNames(pipelines)
    for declared in pipelines:
        for name, source_location in _mentions(declared):
            catalogs = names.catalogs_of(name)
            if len(catalogs) > 1 and not split_catalog(name)[0]:
                problem = (
                    f"{name} could be in the catalog {' or '.join(sorted(catalogs))}. Add the catalog to its name."
                )
                declared.refuse(source_location, problem)
            elif catalogs:
                declared.catalogs[names.local(name)] = split_catalog(name)[0] or min(catalogs)
        _rename(declared, names.local)


def rename_views(declared: Declarations, new_names: Mapping[str, str]) -> None:
    """Give these views other names, also in the queries that read them."""
    declared.datasets = [replace(each, name=new_names.get(each.name, each.name)) for each in declared.datasets]
    _change_references(declared, lambda each: replace(each, name=each.name and new_names.get(each.name, each.name)))


def tables_of_others(pipelines: Sequence[Declarations]) -> Declarations:
    """What these pipelines declare, as another pipeline sees it. Their views get names that no query can read."""
    together = Declarations()
    for number, declared in enumerate(map(replace, pipelines)):
        views = [dataset.name for dataset in declared.datasets if dataset.kind == "view"]
        rename_views(declared, {name: f"{name} of pipeline {number}" for name in views})
        together.datasets += declared.datasets
        together.flows += declared.flows
    return together


class _LocalNames:
    """Knows in which catalogs the pipelines use each `schema.table`."""

    def __init__(self, pipelines: Sequence[Declarations]) -> None:
        self._defined = {split_catalog(each.name)[1] for declared in pipelines for each in declared.datasets}
        self._catalogs: dict[str, set[str]] = defaultdict(set)
        for declared in pipelines:
            for name, _ in _mentions(declared):
                catalog, short_name = split_catalog(name)
                if catalog:
                    self._catalogs[short_name].add(catalog)

    def catalogs_of(self, name: str) -> set[str]:
        """The catalogs in which this `schema.table` is used. A quarantine or a loading table goes with its table."""
        _, short_name = split_catalog(name)
        if short_name in self._defined:
            return self._catalogs[short_name]
        main_table = main_table_of(short_name).removesuffix("_files").removesuffix("_messages")
        return self._catalogs[short_name] | (self._catalogs[main_table] if main_table in self._defined else set())

    def local(self, name: str) -> str:
        return name if len(self.catalogs_of(name)) > 1 else split_catalog(name)[1]


def _mentions(declared: Declarations) -> Iterator[tuple[str, SourceLocation]]:
    """Yield each name of a table or a view that the pipeline defines, fills or reads, and where it does so."""
    yield from ((dataset.name, dataset.source_location) for dataset in declared.datasets)
    yield from ((flow.target, flow.source_location) for flow in declared.flows)
    for body in declared.bodies:
        yield from ((each.name, each.source_location) for each in body.references if each.name)


def _rename(declared: Declarations, local: Callable[[str], str]) -> None:
    for dataset in declared.datasets:
        listed = dataset.clauses.listed
        # A key into a table of another catalog than the pipeline's own of that name must not come to mean the latter.
        keys = []
        for key in listed.foreign_keys:
            name = ".".join(key.table)
            catalog, _ = split_catalog(name)
            is_elsewhere = catalog and declared.catalogs.get(local(name), catalog) != catalog
            keys.append(key if is_elsewhere else replace(key, table=tuple(local(name).split("."))))
        listed.foreign_keys = keys
    declared.datasets = [replace(dataset, name=local(dataset.name)) for dataset in declared.datasets]
    declared.flows = [replace(flow, target=local(flow.target)) for flow in declared.flows]
    _change_references(declared, lambda each: replace(each, name=each.name and local(each.name)))


def _change_references(declared: Declarations, change: Callable[[Reference], Reference]) -> None:
    def changed(body: Body) -> Body:
        return replace(body, references=[*map(change, body.references)])

    declared.datasets = [replace(each, body=each.body and changed(each.body)) for each in declared.datasets]
    declared.flows = [replace(each, body=changed(each.body)) for each in declared.flows]
