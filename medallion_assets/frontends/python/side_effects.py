"""Whether a user's source file may change what a library does, as `DataFrame.clean = clean` would.

Such a change reaches a query without the query's function holding any value that shows it.
"""

import ast
from collections.abc import Iterator

# Calls into these modules declare tables or find other modules, and change no result.
_DECLARING_MODULES = ("medallion_assets", "dlt", "pyspark.pipelines", "dagster", "sys")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def may_change_a_library(file: ast.Module) -> bool:
    """True if the file assigns to a part of something imported, or on import calls such a thing for its effect."""
    imported = set(_imported_names(file))
    for node in ast.walk(file):
        is_assigned = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        if is_assigned and _first_name(node) in imported:
            return True
        if isinstance(node, ast.Call) and _first_name(node) == "setattr":
            return True
    # A function that is called for its effect on import may be the user's own, so its body is searched too.
    called = {_first_name(call) for call in _calls_for_effect(file)}
    for function in file.body:
        if isinstance(function, ast.FunctionDef) and function.name in called:
            called |= {_first_name(call) for call in _calls_for_effect(function)}
    return bool(called & imported)


def _imported_names(file: ast.Module) -> Iterator[str]:
    for node in ast.walk(file):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                path = f"{package}{alias.name}."
                if not any(path.startswith(f"{module}.") for module in _DECLARING_MODULES):
                    yield alias.asname or alias.name.partition(".")[0]


def _calls_for_effect(block: ast.AST) -> Iterator[ast.Call]:
    """The calls whose result is not used, without those in functions that the block only defines."""
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            yield node.value
        elif isinstance(node, ast.stmt | ast.excepthandler | ast.match_case) and not isinstance(node, _FUNCTIONS):
            yield from _calls_for_effect(node)


def _first_name(node: ast.AST) -> str | None:
    """The name that an expression starts with: `decimal` for `decimal.getcontext().prec`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None
