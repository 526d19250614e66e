import re

import pytest

from harness import ROOT


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("quality", "medallion_assets|medallion_resources|dagster|deltalake"),
        ("resources", "medallion_assets|medallion_quality"),
    ],
)
def test_the_inner_packages_stand_alone(folder, forbidden):
    sources = [file.read_text(encoding="utf-8") for file in (ROOT / folder).rglob("*.py")]
    assert sources
    assert not re.findall(rf"^\s*(?:from|import) (?:{forbidden}).*", "\n".join(sources), re.MULTILINE)
