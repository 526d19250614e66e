"""The operations that a query is made of, and which of them can be run on new rows alone.

A stream is an input of which each update reads only the new rows. A static input is read in full every time. A query is
incremental if each operation treats its streams row by row, so that it makes no difference how the rows are divided
into batches. A filter does so. A sum does not, because it needs the rows of earlier batches too.

The rules for joins are in `joins`.
"""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass

_AGGREGATE_FUNCTION = re.compile(
    r"""any|any_value|approx_count_distinct|approx_percentile|approx_top_k|array_agg|avg|bit_(and|or|xor)|bool_(and|or)
    |collect_(list|set)|corr|count|count_if|covar_(pop|samp)|every|first|first_value|histogram_numeric|hll_\w+_agg
    |kurtosis|last|last_value|listagg|max|max_by|mean|median|min|min_by|mode|percentile(_approx|_cont|_disc)?|product
    |regr_\w+|skewness|some|std|stddev(_pop|_samp)?|string_agg|sum|try_avg|try_sum|var_(pop|samp)|variance""",
    re.IGNORECASE | re.VERBOSE,
)


class Operation(enum.Enum):
    """What one step of a query, other than a join, does to rows. The value is the verb for it in a message."""

    # Each row gives at most one row: select, filter, sort.
    MAP = "maps"
    # Each row gives any number of rows: explode, unpivot, mapInPandas.
    FLAT_MAP = "expands"
    UNION_ALL = "unions"
    AGGREGATE = "aggregates"
    # DISTINCT, and the set operations that compare rows: UNION, INTERSECT and EXCEPT.
    DEDUPLICATE = "de-duplicates"
    LIMIT = "limits"
    WINDOW = "windows"
    # A row gets a value that depends on its place in the batch, as from monotonically_increasing_id().
    NUMBER = "numbers"
    # The rows are read inside an expression, as in `WHERE id IN (SELECT …)`.
    SUBQUERY = "reads"
    UNKNOWN = "passes"


@dataclass(frozen=True)
class NotIncremental:
    """The reason why a step needs more than the new rows. Both wordings of it continue a sentence after "it".

    `when_loaded` says why a Lakeflow streaming table is recomputed in full. That is decided from the table's code, with
    no engine. `when_run` says why an incremental table is refused. That is decided from the engine's plan.
    """

    when_loaded: str
    when_run: str


def why_not_incremental(operation: Operation, are_streams: Sequence[bool], name: str = "") -> NotIncremental | None:
    """Return the reason why the operation cannot be run on new rows alone, or None if it can.

    `are_streams` says for each input of the operation whether it is a stream. `name` is the method or the plan's node
    that stands for the operation, and is needed only for an unknown one.
    """
    if not any(are_streams):
        return None
    match operation:
        case Operation.MAP | Operation.FLAT_MAP:
            return None
        case Operation.UNION_ALL if all(are_streams):
            return None
        case Operation.UNION_ALL:  # Each update would add the rows of the static input again.
            return NotIncremental("unions a stream with a static table", "unions the new rows with a static input")
        case Operation.SUBQUERY:
            return NotIncremental("reads a stream in a subquery", "reads the new rows in a subquery")
        case Operation.UNKNOWN:
            return NotIncremental(
                f"calls {name} on a stream",
                f"passes the new rows through {name}, which may combine several rows",
            )
        case _:
            return NotIncremental(f"{operation.value} a stream", f"{operation.value} the new rows")


def is_aggregate_function(name: str) -> bool:
    """Whether the SQL function with this name, such as `sum`, makes one value of many rows."""
    return _AGGREGATE_FUNCTION.fullmatch(name) is not None
