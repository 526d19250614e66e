"""The front ends parse SQL through `analysis/sql` alone, so that an upgrade of sqlglot touches only that folder."""

import re

from harness import ROOT


def test_no_front_end_imports_sqlglot():
    files = list((ROOT / "medallion_assets" / "frontends").rglob("*.py"))
    importers = [file.name for file in files if re.search(r"(from|import) sqlglot", file.read_text(encoding="utf-8"))]
    assert files
    assert not importers
