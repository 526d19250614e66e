"""Calling a Python function on a cluster's executors, once for each of some items such as files.

The function and the items are pickled, so they must not refer to a session, a DataFrame or an open table. Only the
DataFrame API is used, so this works over Spark Connect too.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from medallion_resources.engines.engine import Engine
from medallion_resources.storage.schemes import configs

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_on_executors(
    engine: Engine, function: Callable[[_Item], _Result], items: Sequence[_Item], tasks: int
) -> list[_Result]:
    """Return the function's result for each item, in order. The items are divided among this many Spark `tasks`.

    Spark may run a task twice, so a function that writes a file has to choose a new name on each call.
    """
    storage_configs = configs.registered()

    def on_executor(batches: Any) -> Iterator[Any]:
        for config in storage_configs:
            configs.register(config)
        for number in (number for batch in batches for number in batch["id"].to_pylist()):
            yield pa.record_batch({"id": [number], "result": [pickle.dumps(function(items[number]))]})

    numbers = engine.spark.range(0, len(items), 1, tasks)
    rows = numbers.mapInArrow(on_executor, "id long, result binary").collect()
    return [pickle.loads(row.result) for row in sorted(rows)]
