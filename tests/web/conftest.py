import contextlib

import pytest

from serving import served


@pytest.fixture
def serve(yard):
    """`serve(*tables)` serves the yard until the test ends, and returns a client that is logged in.

    A fixture that several tests share uses `serving.served` itself.
    """
    with contextlib.ExitStack() as servers:
        yield lambda *tables, **options: servers.enter_context(served(yard, *tables, **options))
