import pytest

import delta_spark


@pytest.fixture(scope="session")
def databricks():
    with delta_spark.running() as session:
        yield session
