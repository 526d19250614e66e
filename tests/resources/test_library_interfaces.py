"""The storage libraries are used through their public interfaces, except in an adapter that has its own test."""

import ast

import deltalake
import pytest

from harness import ROOT

PACKAGES = ["medallion_assets", "quality/medallion_quality", "resources/medallion_resources"]


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    return [(file.name, name.split(".")) for file in files for name in imported_names(file)]


@pytest.mark.parametrize("library", ["deltalake", "pyarrow", "py4j", "obstore", "botocore"])
def test_nothing_private_is_imported(imports, library):
    of_library = [(file, parts) for file, parts in imports if parts[0] == library]
    assert of_library
    assert not [(file, parts) for file, parts in of_library if any(part.startswith("_") for part in parts)]


def test_only_the_adapter_imports_what_deltalake_does_not_export(imports):
    exported = {*deltalake.__all__, "exceptions"}
    users = {file for file, parts in imports if parts[0] == "deltalake" and not exported.issuperset(parts[1:2])}
    assert users == {"delta_rs.py"}


def test_one_module_imports_botocore_so_that_threads_wait_for_one_import(imports):
    assert {file for file, parts in imports if parts[0] == "botocore"} == {"s3_client.py"}
