"""Errors are told apart by their type or their attributes, and not by their text."""

import ast
import re

import pytest

from test_layout import TREES

MAY_SEARCH = {
    "medallion_quality.engine_errors",
    # This package cannot import the module above. It recognises a JVM that did not start.
    "medallion_resources.engines.jvm",
}
SEARCHING_METHODS = {"startswith", "endswith", "find", "index", "count", "search", "match", "fullmatch", "findall"}


def texts_of_errors(function):
    """The expressions in a function that are an error's text, such as `str(error)` and a name that is given that."""
    errors = {node.name for node in ast.walk(function) if isinstance(node, ast.ExceptHandler) and node.name}
    for argument in function.args.args:
        if argument.annotation and re.search("Error|Exception", ast.unparse(argument.annotation)):
            errors.add(argument.arg)
    texts = {f"{call}({error})" for error in errors for call in ("str", "repr", "engine_message")}
    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and has_any(node.value, texts):
            texts |= {target.id for target in node.targets if isinstance(target, ast.Name)}
    return texts


def has_any(expression, texts):
    return any(isinstance(node, ast.Call | ast.Name) and ast.unparse(node) in texts for node in ast.walk(expression))


def searches(tree):
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        if not (texts := texts_of_errors(function)):
            continue
        for node in ast.walk(function):
            is_search = isinstance(node, ast.Call) and getattr(node.func, "attr", None) in SEARCHING_METHODS
            if (is_search or isinstance(node, ast.Compare)) and has_any(node, texts):
                yield ast.unparse(node)


def test_no_other_module_searches_the_text_of_an_error():
    found = [(module, search) for module in TREES.keys() - MAY_SEARCH for search in searches(TREES[module])]
    assert not found


@pytest.mark.parametrize(
    "body",
    [
        "return 'cast' in str(error)",
        "return str(error).lower().startswith('cast')",
        "message = engine_message(error); return re.search('cast', message)",
    ],
)
def test_a_search_is_found(body):
    assert list(searches(ast.parse(f"def check(error: Exception): {body}")))
