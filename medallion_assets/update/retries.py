"""Trying a change to a table: again if another run came first, and with any fault as a message, never a stack."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import replace

from deltalake.exceptions import DeltaError
from py4j.protocol import Py4JError
from pyarrow import ArrowInvalid
from pyspark.errors import AnalysisException, PySparkException

from medallion_assets.catalog import rule_history
from medallion_assets.catalog.integrity import damage_behind
from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Operation, Outcome
from medallion_assets.model.run import Run
from medallion_assets.model.source_location import raised_at
from medallion_assets.update.planning.code_versions import compare_edited_code
from medallion_quality.errors import ColumnMismatch, DefinitionError, engine_message, failed_expression, is_syntax_error
from medallion_resources.delta.update import Update
from medallion_resources.errors import STORAGE_ERRORS, Conflict, DamagedTable, ResourceError, SourceRewritten

_ATTEMPTS = 5


def explain(node: Node, error: Exception) -> tuple[str, bool]:
    """The message for a fault, and whether the definitions are to blame."""
    table, place = node.table, raised_at(error)
    match error:
        case Refused():
            return f"{node.name} {error}", False
        case DefinitionError() | ColumnMismatch():
            named = str(error) if str(error).startswith(node.name) else f"{table}: {error}"
            return named, isinstance(error, DefinitionError)
        case SourceRewritten():
            return f"{node.name} cannot tell which rows are new: {error}. {rebuild_remedy(node.name)}", False
        case DamagedTable() if str(error).startswith(f"{node.name} "):
            return str(error), False
        case ResourceError():
            return f"{node.name} was not updated: {error}", False
        case PySparkException() | Py4JError():
            message = engine_message(error)
            wrong = is_syntax_error(error) or (isinstance(error, AnalysisException) and "PATH_NOT_FOUND" not in message)
            if "Cannot cast string" in message:
                message += ". Use try_cast to get NULL instead, and a drop rule to quarantine the row."
            if re.search(r"\[(CAST_\w+|DIVIDE_BY_ZERO|CANNOT_PARSE_TIMESTAMP|INVALID_ARRAY_INDEX\w*)\]", message):
                message += _ansi_advice(error)
            return f"{node.name} ({place or table.origin}) failed: {message}", wrong
        case OSError() | DeltaError() | ArrowInvalid() if place is None:
            return f"{node.name} could not use its storage: {' '.join(str(error).split())}", False
    if place is None:
        raise error
    return f"{node.name} ({place}) failed: {type(error).__name__}: {error}", False


def _ansi_advice(error: Exception) -> str:
    expression = failed_expression(error)
    return (f"\n  It was in {expression}." if expression else "") + (
        "\n  To get NULL for every such value, set spark.sql.ansi.enabled=false: by --param or SET in a Lakeflow "
        "project, and otherwise in spark_config."
    )


def attempt(run: Run, node: Node, operation: Operation, operate: Callable[[Update], Outcome]) -> Outcome:
    """Call `operate` with an update of the table."""

    def one_try(update: Update) -> Outcome:
        compare_edited_code(run, node)
        return operate(update)

    try:
        with run.engine.using(node.table.spark_settings):
            for _ in range(_ATTEMPTS - 1):
                with contextlib.suppress(Conflict), Update(run.lake, node.name) as update:
                    return _unless_overtaken(update, one_try)
            with Update(run.lake, node.name) as update:
                return one_try(update)
    except Exception as error:
        return _failure(run, node, operation, damage_behind(run.lake, node, error) or error)


def _unless_overtaken(update: Update, operate: Callable[[Update], Outcome]) -> Outcome:
    """A fault says nothing once another run has updated the table: an erasure even removes the files being read."""
    try:
        return operate(update)
    except Exception as error:
        if update.is_overtaken():
            raise Conflict(f"{update.table} was updated by another run meanwhile.") from error
        raise


def _failure(run: Run, node: Node, operation: Operation, error: Exception) -> Outcome:
    message, wrong_definition = explain(node, error)
    is_sails_own_error = isinstance(error, PySparkException) and run.engine.is_sail and "--engine" not in message
    if wrong_definition and is_sails_own_error:
        message += "\n  Sail lacks some of Spark's SQL. If this looks right, try --engine spark."
    outcome = Outcome(node.name, "failed", operation, message=message, wrong_definition=wrong_definition)
    if not isinstance(error, Refused):
        return outcome
    outcome = replace(outcome, results=error.results, rows_read=error.rows_read)
    try:
        rule_history.record_failure(run, node, outcome)
    except STORAGE_ERRORS as second:
        return replace(outcome, message=f"{message}\n  Its rule history could not be written either: {second}")
    return outcome
