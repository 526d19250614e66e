"""The docs name files that exist."""

import re

import pytest

from harness import ROOT

FOLDERS = ["", "tests", "medallion_assets", "quality", "resources"]


@pytest.mark.parametrize("page", ["concepts/architecture.md", "concepts/guarantees.md", "reference/engines.md"])
def test_each_source_path_in_the_page_exists(page):
    paths = re.findall(r"`([a-z]\w*/[\w/]*(?:\.py|/))`", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    assert paths
    assert [path for path in paths if not any((ROOT / folder / path).exists() for folder in FOLDERS)] == []
