"""The casts that Spark makes of a function's operands without being asked, written out for Sail."""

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


def converted(call: Call, signature: str) -> dict[int, str]:
    """Casts of the operands to the types in a signature, which has a letter for each. The last letter repeats.

    T is text, B text or bytes, N a number, F a DOUBLE, I a whole number, D a date, S a TIMESTAMP, C a timestamp with
    or without a zone, and A anything.
    """
    operands = {}
    for position, operand in enumerate(call.operands):
        letter = signature[min(position, len(signature) - 1)]
        if letter == "A" or isinstance(operand.kind, _LETTERS[letter][0]):
            continue
        if isinstance(operand.kind, T.BinaryType):
            raise Differs(f"{call.name}() of bytes", "Cast them to STRING")
        if letter in "CS" and isinstance(operand.kind, T.TimestampType):
            operands[position] = zones.local(OPERAND, call.zone)
        else:
            operands[position] = casts.cast(OPERAND, operand.kind, _LETTERS[letter][1], zone=call.zone)
    return operands


def widened(call: Call, positions: Iterable[int] | None = None) -> dict[int, str]:
    """Casts of these operands, or of all, to the one type that Spark would find for them."""
    kinds = {n: call.operands[n].kind for n in positions or range(len(call.operands))}
    wider = casts.wider(list(kinds.values()), call.name.upper())
    return {
        n: casts.cast(OPERAND, kind, wider, zone=call.zone) for n, kind in kinds.items() if not casts.alike(kind, wider)
    }


def require_literals(call: Call, positions: Iterable[int], least: int) -> None:
    """These operands, if they are given, have to be whole numbers that are written out."""
    for position in positions:
        number = call.operands[position].constant if call.operands[position:] else least
        if not isinstance(number, int) or number < least:
            raise Differs(f"{call.name}() with an argument {position + 1} that is not a literal of {least} or more")
