"""The README, the tutorial and the guides work as they are printed. `pytest tests/manual -k recovery` runs one page."""

import pytest

from following import ExampleFailed, follow
from manual_pages import RUNNABLE_PAGES


@pytest.mark.parametrize("page", RUNNABLE_PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    try:
        follow(page, tmp_path)
    except ExampleFailed as failure:
        raise pytest.fail.Exception(str(failure), pytrace=False) from None
