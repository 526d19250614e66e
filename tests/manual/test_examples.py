"""The README, the tutorial and the guides work as they are printed. `pytest tests/manual -k recovery` runs one page."""

import pytest

from following import ExampleFailed, follow
from manual_pages import RUNNABLE_PAGES

# tests/slow/test_kafka.py follows the Kafka guide, with the broker that it has started.
PAGES = [page for page in RUNNABLE_PAGES if page.name != "kafka.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    try:
        follow(page, tmp_path)
    except ExampleFailed as failure:
        raise pytest.fail.Exception(str(failure), pytrace=False) from None
