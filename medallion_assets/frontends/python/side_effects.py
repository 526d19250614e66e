"""Finds out whether a user's source file may change what a library does, as `DataFrame.clean = clean` would.

Such a change can alter a query's rows, although the query's function holds no value that shows it. A digest of that
function alone would then miss an edit.
"""

import ast
from collections.abc import Iterator

# Calls into these modules declare tables or find other modules, and change no result.
_DECLARING_MODULES = ("medallion_assets", "dlt", "pyspark.pipelines", "dagster", "sys")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def may_change_a_library(file: ast.Module) -> bool:
    """Whether the file may modify something that it has imported. It may do so in three ways:

    - It assigns to an attribute or an item of an imported name: `decimal.getcontext().prec = 4`.
    - It calls `setattr`.
    - While it is imported, it calls an imported name and discards the result: `locale.setlocale(…)`.
    """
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
    """Yield the names that the file's imports bind, except those from modules that only declare tables."""
    for node in ast.walk(file):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                path = f"{package}{alias.name}."
                if not any(path.startswith(f"{module}.") for module in _DECLARING_MODULES):
                    yield alias.asname or alias.name.partition(".")[0]


def _calls_for_effect(block: ast.AST) -> Iterator[ast.Call]:
    """Yield the calls in a block whose results are discarded. Functions that the block defines are not searched."""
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
