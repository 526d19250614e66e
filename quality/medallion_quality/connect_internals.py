"""The adapter to the private parts of Spark Connect's sessions and plans. It is slow to import.

With Spark Connect, a DataFrame is a plan that the client sends to a server. The plan is a tree of protobuf messages,
whose classes are in `proto`: a `Relation` is a step such as a select or a join, and an `Expression` computes a value.
Those messages are Spark Connect's published protocol, so other modules may read and build them. Put a relation into
another message with `CopyFrom`: a constructor refuses one that is deeply nested, as after many calls of `withColumn`.

tests/quality/test_pyspark_internals.py fails when an upgrade of PySpark changes what is relied on here.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.connect import proto as proto
from pyspark.sql.connect.dataframe import DataFrame as ConnectFrame
from pyspark.sql.connect.plan import CachedRelation
from pyspark.sql.connect.session import SparkSession as ConnectSession
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type

# While this environment variable is set, PySpark's functions are those of Spark Connect.
_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
# The name of the threads in which medallion_resources/engines/workers.py updates tables side by side.
_UPDATE_THREAD = "medallion-update"


def plan_id(frame: DataFrame) -> int:
    """The number that marks the frame's relation, also within the plans of the frames that are made from it."""
    return int(vars(frame)["_plan"]._plan_id)


def relation_of(spark: SparkSession, frame: DataFrame) -> proto.Relation:
    """The frame's plan, as the message that the session would send."""
    session: Any = spark
    relation: proto.Relation = vars(frame)["_plan"].plan(session.client)
    return relation


def frame_of(spark: SparkSession, relation: proto.Relation) -> DataFrame:
    """A DataFrame whose plan is the given message."""
    session: Any = spark
    return ConnectFrame(CachedRelation(relation), session)


def schema_of(spark: SparkSession, relation: proto.Relation) -> T.StructType:
    """Ask the server for the columns of a plan. No row is read."""
    session: Any = spark
    plan = proto.Plan()
    plan.root.CopyFrom(relation)
    schema: T.StructType = session.client.schema(plan)
    return schema


def data_type_of(message: proto.DataType) -> T.DataType:
    """The PySpark type for a type in a plan."""
    return proto_schema_to_pyspark_data_type(message)


class SessionHook(Protocol):
    """What a session calls before it runs a query or a command. The request that the hook returns is the one sent."""

    def on_execute_plan(self, request: proto.ExecutePlanRequest) -> proto.ExecutePlanRequest: ...


class _HookOfThread:
    """Calls a hook, except for the requests of the other updates that share the session.

    A thread that the user's own function has started is no other update.
    """

    def __init__(self, hook: SessionHook) -> None:
        self._hook, self._thread = hook, threading.current_thread()

    def on_execute_plan(self, request: proto.ExecutePlanRequest) -> proto.ExecutePlanRequest:
        thread = threading.current_thread()
        is_of_another_update = thread is not self._thread and thread.name == _UPDATE_THREAD
        return request if is_of_another_update else self._hook.on_execute_plan(request)


@contextlib.contextmanager
def hooked(spark: SparkSession, hook: SessionHook) -> Iterator[None]:
    """Within this block, the session calls the hook. PySpark's own API adds hooks only when a session is made."""
    session: Any = spark
    own = _HookOfThread(hook)
    session.client._session_hooks.append(own)
    try:
        yield
    finally:
        session.client._session_hooks.remove(own)


class _NoSession:
    """Takes the place of the active session when a UDF is defined.

    PySpark then asks the session for only two things: a setting, and the type that text such as "int" stands for.
    """

    def __init__(self, read_type: Callable[[str], T.DataType]) -> None:
        self.conf: dict[str, str] = {}
        self._parse_ddl = read_type


@contextlib.contextmanager
def without_session(read_type: Callable[[str], T.DataType]) -> Iterator[None]:
    """Within this block, PySpark's functions build Spark Connect's Columns and need no session.

    `read_type` parses the return type of a UDF, such as "int", which a session would otherwise do.
    """
    session_class: Any = ConnectSession
    real_active = vars(session_class)["active"]
    mode_before = os.environ.get(_CONNECT_MODE)
    try:
        os.environ[_CONNECT_MODE] = "1"
        session_class.active = staticmethod(lambda: _NoSession(read_type))
        yield
    finally:
        session_class.active = real_active
        if mode_before is None:
            os.environ.pop(_CONNECT_MODE, None)
        else:
            os.environ[_CONNECT_MODE] = mode_before
