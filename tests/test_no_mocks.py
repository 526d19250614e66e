"""The product does not use `unittest.mock`, or anything else that is meant for tests."""

import ast
from pathlib import Path

import pytest

import medallion_assets
import medallion_quality
import medallion_resources


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    "package", [medallion_assets, medallion_quality, medallion_resources], ids=lambda p: p.__name__
)
def test_no_source_module_imports_unittest(package):
    files = list(Path(package.__file__).parent.rglob("*.py"))
    assert files
    assert [file for file in files if {"unittest", "mock"} & set(imported_packages(file))] == []
