"""The implicit casts that Spark applies to a function's operands, written out as SQL for Sail.

The casts are returned by the operand's position, for `Correction.operands`. OPERAND stands for the operand in them.
"""

from collections.abc import Iterable

from pyspark.sql import types as T

from medallion_quality.sail import casts, zones
from medallion_quality.sail.calls import OPERAND, Call, Differs

# For each letter of a signature, the types that stay as they are, and the type that the others are cast to.
_LETTERS: dict[str, tuple[tuple[type[T.DataType], ...], T.DataType]] = {
    "T": (casts.TEXTS, T.StringType()),
    "B": ((*casts.TEXTS, T.BinaryType), T.StringType()),
    "N": ((T.NumericType,), T.DoubleType()),
    "F": ((T.DoubleType,), T.DoubleType()),
    "I": ((T.IntegralType,), T.LongType()),
    "D": ((T.DateType,), T.DateType()),
    "C": ((T.TimestampNTZType,), T.TimestampType()),
    "S": ((), T.TimestampType()),
}


def cast_to_signature(call: Call, signature: str) -> dict[int, str]:
    """Casts of the operands to the types in a signature, which has a letter for each. The last letter repeats.

    T is text, B text or bytes, N a number, F a DOUBLE, I a whole number, D a date, S a TIMESTAMP, C a timestamp with or
    without a zone, and A anything. For example, "TI" suits repeat(text, count).
    """
    operands = {}
    for position, operand in enumerate(call.operands):
        letter = signature[min(position, len(signature) - 1)]
        if letter == "A" or isinstance(operand.kind, _LETTERS[letter][0]):
            continue
        if isinstance(operand.kind, T.BinaryType):
            raise Differs(f"{call.name}() of bytes", "Cast them to STRING")
        if letter in "CS" and isinstance(operand.kind, T.TimestampType):
            operands[position] = zones.for_local_clock(OPERAND, call.zone)
        else:
            operands[position] = casts.cast(OPERAND, operand.kind, _LETTERS[letter][1], zone=call.zone)
    return operands


def cast_to_common_type(call: Call, positions: Iterable[int] | None = None) -> dict[int, str]:
    """Casts of the operands at these positions, or of all, to the one type that Spark would choose for them."""
    kinds = {position: call.operands[position].kind for position in positions or range(len(call.operands))}
    common = casts.common_type(list(kinds.values()), call.name.upper())
    return {
        position: casts.cast(OPERAND, kind, common, zone=call.zone)
        for position, kind in kinds.items()
        if not casts.same_type(kind, common)
    }


def require_literals(call: Call, positions: Iterable[int], least: int) -> None:
    """Refuse the call unless each of these operands, if it is given, is a literal whole number of `least` or more."""
    for position in positions:
        if position >= len(call.operands):
            continue
        number = call.operands[position].constant
        if not isinstance(number, int) or number < least:
            raise Differs(f"{call.name}() with an argument {position + 1} that is not a literal of {least} or more")
