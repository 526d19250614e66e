"""Noticing when an update changes the shared session, and undoing the change when the update ends.

A user's function may create a temporary view, register a function or change a setting. Every other update would see
that. So each such method of PySpark is wrapped, and first makes sure that the update has the session alone (turns.py).
Outside an update, a wrapped method does just what it did before.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from medallion_resources.engines.turns import Turn, current_turn

# For each part of a session, the methods that are known to leave the session as it is. Any other may change it.
_ONLY_READING = {
    "conf": ("get", "isModifiable"),
    "catalog": ("currentCatalog", "currentDatabase", "databaseExists", "functionExists", "tableExists"),
    "udf": (),
    "udtf": (),
    "dataSource": (),
}
_CREATING_VIEWS = ("createTempView", "createOrReplaceTempView", "createGlobalTempView", "createOrReplaceGlobalTempView")
# SQL that is known to be a query, after any comments and brackets. Any other statement may change the session.
_QUERY = re.compile(r"(?:[\s(]|--[^\n]*|/\*.*?\*/)*+(SELECT|WITH|VALUES|FROM|TABLE)\b", re.IGNORECASE | re.DOTALL)
_GLOBAL_VIEWS = "global_temp"
_is_watching: ContextVar[bool] = ContextVar("is_watching", default=True)
# The latest session of each class that has been wrapped: classic Spark's, and Spark Connect's.
_sessions: dict[type, SparkSession] = {}


def temporary_view(frame: DataFrame, name: str) -> None:
    """Create a view that is dropped when the update ends. Its name must be one that no other update uses."""
    with unwatched():
        frame.createTempView(name)
    if turn := current_turn():
        _at_end(turn, lambda: frame.sparkSession.catalog.dropTempView(name))


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """A block for our own changes of the session, which are known to disturb no other update."""
    token = _is_watching.set(False)
    try:
        yield
    finally:
        _is_watching.reset(token)


def watch(session: SparkSession) -> None:
    """Wrap the methods that change this session. They are wrapped in their classes, and only once."""
    kind = type(session)
    is_wrapped = kind in _sessions
    _sessions[kind] = session
    if is_wrapped:
        return

    def before_change(turn: Turn, *_: Any, **__: Any) -> None:
        turn.require_alone()
        if not turn.has_changed_session:
            turn.has_changed_session = True
            _restore_at_end(turn, _sessions[kind])

    def before_sql(turn: Turn, _: SparkSession, sqlQuery: str, *__: Any, **___: Any) -> None:
        if not _QUERY.match(sqlQuery):
            before_change(turn)

    def before_caching(turn: Turn, frame: DataFrame, *_: Any, **__: Any) -> None:
        _at_end(turn, frame.unpersist)

    for part, only_reading in _ONLY_READING.items():
        part_class = type(getattr(session, part))
        for name, member in list(vars(part_class).items()):
            if callable(member) and not name.startswith("_") and name not in only_reading:
                _wrap(part_class, name, before_change)
    _wrap(kind, "sql", before_sql)
    frame_class = type(session.range(0))
    for name in (*_CREATING_VIEWS, "registerTempTable"):
        _wrap(frame_class, name, before_change)
    for name in ("cache", "persist"):
        _wrap(frame_class, name, before_caching)


def _wrap(owner: type, name: str, before: Callable[..., None]) -> None:
    """Make the method call `before` first, with the update's turn and the method's own arguments."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def watched(*args: Any, **kwargs: Any) -> Any:
        turn = current_turn()
        if turn and _is_watching.get():
            with unwatched():
                before(turn, *args, **kwargs)
        return method(*args, **kwargs)

    setattr(owner, name, watched)


def _restore_at_end(turn: Turn, session: SparkSession) -> None:
    """When the turn ends, give the session the views, the settings and the current schema that it has now.

    A registered function stays. PySpark cannot remove one, and the next function of that name takes its place.
    """
    catalog = session.catalog
    views, settings = _temporary_views(session), session.conf.getAll
    current_catalog, current_schema = catalog.currentCatalog(), catalog.currentDatabase()

    def drop_new_views() -> None:
        for name, is_global in _temporary_views(session) - views:
            (catalog.dropGlobalTempView if is_global else catalog.dropTempView)(name)

    def restore_settings() -> None:
        now = session.conf.getAll
        for key in now.keys() - settings.keys():
            session.conf.unset(key)
        for key, value in settings.items() - now.items():
            session.conf.set(key, value)

    def restore_schema() -> None:
        if catalog.currentCatalog() != current_catalog:
            catalog.setCurrentCatalog(current_catalog)
        if catalog.currentDatabase() != current_schema:
            catalog.setCurrentDatabase(current_schema)

    for restore in (drop_new_views, restore_settings, restore_schema):
        _at_end(turn, restore)


def _temporary_views(session: SparkSession) -> set[tuple[str, bool]]:
    """The name of each temporary view, and whether the view is global."""
    listed = session.catalog.listTables(_GLOBAL_VIEWS)  # This lists the session's own views too.
    return {(view.name, bool(view.namespace)) for view in listed if view.isTemporary}


def _at_end(turn: Turn, clean_up: Callable[[], object]) -> None:
    turn.at_end(unwatched()(clean_up))
