"""Turning an error in the update of a table into a few lines for the user, with no Java or Python stack."""

from deltalake.exceptions import DeltaError
from py4j.protocol import Py4JError
from pyarrow import ArrowInvalid
from pyspark.errors import AnalysisException, PySparkException

from medallion_assets.model.errors import Refused, rebuild_remedy
from medallion_assets.model.node import Node
from medallion_assets.model.source_location import raised_at
from medallion_quality.engine_errors import (
    Fault,
    engine_message,
    failed_expression,
    fault_of,
    quote_in_message,
    with_plain_names,
)
from medallion_quality.errors import ColumnMismatch, DefinitionError
from medallion_resources.errors import DamagedTable, ResourceError, SourceRewritten, UnreadableFile

_FIELD_OF_TEXT_ADVICE = (
    "\n  A column of JSON files is text if its type is not inferred, or if it was NULL throughout the first files. "
    "In a Lakeflow read, give its type as in schemaHints => 'before STRUCT<id: INT>', and refresh in full a table "
    "that has stored the column."
)
_ABOUT_NAMES = (
    Fault.SYNTAX | Fault.UNKNOWN_COLUMN | Fault.UNKNOWN_FUNCTION | Fault.UNKNOWN_CATALOG | Fault.FIELD_OF_TEXT
)


def explain(node: Node, error: Exception) -> tuple[str, bool]:
    """The message for a fault, and whether the definitions are to blame."""
    table, place = node.table, raised_at(error)
    match error:
        case Refused():
            return f"{node.name} {error}", False
        case DefinitionError() if error.table == node.name:
            return str(error), True
        case DefinitionError() | ColumnMismatch():
            return f"{table}: {error}", isinstance(error, DefinitionError)
        case SourceRewritten():
            return f"{node.name} cannot tell which rows are new: {error}. {rebuild_remedy(node.name)}", False
        case DamagedTable() if error.table == node.name:
            return str(error), False
        case ResourceError():
            return f"{node.name} was not updated: {error}", False
        case PySparkException() | Py4JError():
            message = with_plain_names(engine_message(error))
            fault = fault_of(error)
            is_invalid_query = isinstance(error, AnalysisException) and Fault.MISSING_PATH not in fault
            if Fault.UNCASTABLE_TEXT in fault:
                message += ". Use try_cast to get NULL instead, and a drop rule to quarantine the row."
            if Fault.FIELD_OF_TEXT in fault:
                message += _FIELD_OF_TEXT_ADVICE
            message += _ansi_advice(error)
            return (
                f"{node.name} ({place or table.source_location}) failed: {message}",
                is_invalid_query or Fault.SYNTAX in fault,
            )
        case OSError() | DeltaError() | ArrowInvalid() if place is None:
            return f"{node.name} could not use its storage: {' '.join(str(error).split())}", False
    if place is None:
        raise error
    return f"{node.name} ({place}) failed: {type(error).__name__}: {error}", False


def quotes_of(error: Exception) -> list[str]:
    """The parts of the message from `explain` that may have values from rows.

    An engine or a user's function can put any value in its error. So all that it says counts, except for the errors
    that are known to be about names, syntax or storage.
    """
    match error:
        case Refused() | DefinitionError():
            return error.quotes
        case UnreadableFile():
            return [str(error)]
        case ColumnMismatch() | ResourceError():
            return []
        case PySparkException() | Py4JError():
            is_about_names = isinstance(error, AnalysisException) and fault_of(error) & _ABOUT_NAMES
            return [] if is_about_names else [quote_in_message(with_plain_names(engine_message(error)))]
        case OSError() | DeltaError() if raised_at(error) is None:
            return []
    return [str(error), " ".join(str(error).split())]


def _ansi_advice(error: Exception) -> str:
    """The lines that say how to turn ANSI mode off, if the error is one that ANSI mode causes. Otherwise empty."""
    fault = fault_of(error)
    if Fault.ANSI_TYPE_MISMATCH in fault:
        remedy = "Cast the values yourself. Or, to have Spark convert them"
    elif fault & (Fault.ANSI_VIOLATION | Fault.UNCASTABLE_TEXT):
        remedy = "To let every such value pass, as NULL or as an overflowed number"
    else:
        return ""
    expression = failed_expression(error)
    return (f"\n  It was in {expression}." if expression else "") + (
        f"\n  {remedy}, set spark.sql.ansi.enabled=false: by --param or SET in a Lakeflow project, and otherwise in "
        "spark_config. That needs the engine spark."
    )
