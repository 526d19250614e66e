"""A bounded memory of what a process last read from each place, so that it need not work all of it out again."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """The latest value for each of the keys that were stored last. Threads may share it.

    A value may be out of date, so whoever gets one has to compare it with the storage, and must not change it.
    """

    def __init__(self, most_keys: int) -> None:
        self._most_keys = most_keys
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            return self._values.get(key)

    def put(self, key: Hashable, value: Value) -> None:
        with self._lock:
            self._values[key] = value
            self._values.move_to_end(key)
            if len(self._values) > self._most_keys:
                self._values.popitem(last=False)
