"""Which parts of the source may import which."""

import ast
import graphlib
import re
from collections import Counter, defaultdict

import pytest

from harness import ROOT

SOURCE_ROOTS = {
    "medallion_assets": ROOT,
    "medallion_quality": ROOT / "quality",
    "medallion_resources": ROOT / "resources",
}
# The folders of medallion_assets, from the bottom up. A module may import from its own and from those before it.
LAYERS = "model analysis frontends catalog update ingest corrections service orchestration web cli".split()


def sources():
    for package, root in SOURCE_ROOTS.items():
        for file in (root / package).rglob("*.py"):
            name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            yield name, ast.parse(file.read_text(encoding="utf-8"))


TREES = dict(sources())


def imports(module):
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield full if (full := f"{node.module}.{alias.name}") in TREES else node.module


def layer(module):
    return LAYERS.index(module.split(".")[1])


def folder(module):
    is_package = any(other.startswith(f"{module}.") for other in TREES)
    return module if is_package else module.rpartition(".")[0]


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("medallion_quality", {"medallion_assets", "medallion_resources", "dagster", "deltalake"}),
        ("medallion_resources", {"medallion_assets", "medallion_quality"}),
    ],
)
def test_the_inner_packages_stand_alone(package, forbidden):
    used = {name.partition(".")[0] for module in TREES if module.startswith(package) for name in imports(module)}
    assert used
    assert not used & forbidden


def test_no_folder_imports_one_above_it():
    modules = [module for module in TREES if module.startswith("medallion_assets.")]
    assert not [
        (each, name) for each in modules for name in imports(each) if name in modules and layer(name) > layer(each)
    ]


def test_no_folders_import_each_other_in_a_circle():
    graph = defaultdict(set)
    for module in TREES:
        graph[folder(module)] |= {folder(name) for name in imports(module) if name in TREES} - {folder(module)}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imports(module)) & TREES.keys() for module in TREES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_no_code_outside_the_rules_asks_which_type_a_rule_is():
    rule_types = {"Expectation", "Unique", "Reference", "TableRule", "Notice"}
    for module in (module for module in TREES if not module.startswith("medallion_quality.rules")):
        if not any(name.startswith("medallion_quality.rules") for name in imports(module)):
            continue
        for node in ast.walk(TREES[module]):
            if isinstance(node, ast.MatchClass):
                assert ast.unparse(node.cls) not in rule_types, module
            elif isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
                assert rule_types.isdisjoint(ast.unparse(node.args[1]).split(" | ")), module


def test_only_the_delta_package_uses_delta_rs():
    for module in (module for module in TREES if not module.startswith("medallion_resources.delta")):
        assert "deltalake" not in imports(module), module
        assert not any(getattr(node, "attr", None) == "delta_rs" for node in ast.walk(TREES[module])), module


@pytest.mark.parametrize("name", ["catalog", "update", "ingest", "corrections", "service"])
def test_the_service_and_the_folders_that_do_its_work_do_not_import_dagster(name):
    modules = [module for module in TREES if module.split(".")[:2] == ["medallion_assets", name]]
    assert modules
    assert not [(module, used) for module in modules for used in imports(module) if used.startswith("dagster")]


def test_no_folder_has_more_than_15_files():
    files = Counter(map(folder, TREES))
    assert not {name: count for name, count in files.items() if count > 15}


def test_only_the_adapter_uses_dagsters_internals():
    private_modules = ("dagster._", "dagster_shared", "dagster_spark")
    private_attributes = """
        add_run_tags all_logs asset_graph asset_layer dagster_internal_init event_log_storage get_attributes_dict
        get_records_for_run get_runs get_step_failure_events report_run_failed repository_def resolve_asset_graph
        resolve_implicit_global_asset_job_def step_context step_failure_data
    """.split()
    for module in (module for module in TREES if not module.endswith((".dagster_internals", ".executor_internals"))):
        assert not [name for name in imports(module) if name.startswith(private_modules)], module
        attributes = {node.attr for node in ast.walk(TREES[module]) if isinstance(node, ast.Attribute)}
        assert not attributes.intersection(private_attributes), module


PYSPARK_ADAPTERS = {
    "medallion_quality.pyspark_internals",
    "medallion_quality.connect_internals",
    "medallion_quality.connect_columns",
    "medallion_resources.pyspark_internals",
}
SQLGLOT_ADAPTER = "medallion_quality.sqlglot_internals"
PANDERA_ADAPTER = "medallion_quality.contracts.pandera_internals"


def imported_names(module):
    """Each imported name in full, such as `pyspark.cloudpickle` for `from pyspark import cloudpickle`."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def private_names_used(module):
    """The names with a leading underscore that a module looks up on objects other than `self` and `cls`.

    That is `x._name`, `getattr(x, "_name")`, `vars(x)["_name"]`, `vars(x).get("_name")` and `"_name" in vars(x)`.
    """
    for node in ast.walk(TREES[module]):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                continue
            case (
                ast.Attribute(attr=name)
                | ast.Call(func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(value=name), *_])
                | ast.Subscript(value=ast.Call(func=ast.Name(id="vars")), slice=ast.Constant(value=name))
                | ast.Call(
                    func=ast.Attribute(value=ast.Call(func=ast.Name(id="vars"))), args=[ast.Constant(value=name)]
                )
                | ast.Compare(left=ast.Constant(value=name), comparators=[ast.Call(func=ast.Name(id="vars"))])
            ):
                if name.startswith("_") and not name.startswith(("__", "_medallion_")):
                    yield name


def names_defined(module):
    """The names of a module's functions, methods and variables, and of the attributes that it sets on `self`."""
    for node in ast.walk(TREES[module]):
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.Name(id=name, ctx=ast.Store())
                | ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store())
            ):
                yield name


def test_outside_the_adapters_a_module_uses_only_the_private_attributes_that_it_defines():
    for module in TREES.keys() - PYSPARK_ADAPTERS - {SQLGLOT_ADAPTER}:
        assert not set(private_names_used(module)) - set(names_defined(module)), module


@pytest.mark.parametrize(
    ("library", "public", "adapters"),
    [
        (
            "pyspark",
            r"pyspark(\.errors\.\w+|\.sql\.([A-Z]\w+|functions|is_remote|types(\.[A-Z]\w+)?))?",
            PYSPARK_ADAPTERS,
        ),
        ("sqlglot", r"sqlglot(\.exp|(\.errors)?\.[A-Z]\w+|\.optimizer\.scope\.[^_]\w+)?", {SQLGLOT_ADAPTER}),
        ("pandera", r"pandera\.(dtypes|engines\.pyspark_engine)", {PANDERA_ADAPTER}),
        ("pysail", r"pysail\.spark\.SparkConnectServer", set()),
    ],
    ids=["pyspark", "sqlglot", "pandera", "pysail"],
)
def test_only_its_adapters_import_more_than_a_librarys_public_api(library, public, adapters):
    assert adapters <= TREES.keys()
    imported = [(module, name) for module in TREES.keys() - adapters for name in imported_names(module)]
    of_library = [(module, name) for module, name in imported if name.partition(".")[0] == library]
    assert of_library
    assert not [(module, name) for module, name in of_library if not re.fullmatch(public, name)]


def test_only_the_adapter_reads_the_fields_of_a_pandera_model():
    for module in TREES.keys() - {PANDERA_ADAPTER}:
        assert not any(getattr(node, "attr", None) == "__fields__" for node in ast.walk(TREES[module])), module
