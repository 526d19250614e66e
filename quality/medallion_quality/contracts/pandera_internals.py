"""The adapter to the parts of Pandera that are not its public API. It does not import Pandera, which is slow.

tests/quality/test_pandera_internals.py fails when an upgrade of Pandera changes what is relied on here.
"""

from typing import Any


def is_for_pyspark(schema: object) -> bool:
    """Whether a `DataFrameSchema` comes from `pandera.pyspark`, and not from Pandera's API for pandas or Polars."""
    return type(schema).__module__.startswith("pandera.api.pyspark")


def annotated_type(model: Any, column: str) -> object:
    """The type that a `DataFrameModel` was written with for a column, such as `float` for `price: float`.

    Pandera collects the annotations in `to_schema`, so that must have been called on the model.
    """
    annotation, _ = model.__fields__[column]
    return annotation.arg
