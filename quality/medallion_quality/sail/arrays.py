"""Functions of arrays on Sail, where an element is NULL or a position is outside the array."""

from pyspark.sql import types as T

from medallion_quality.sail import casts
from medallion_quality.sail.calls import CALL, Call, Correction, Differs, slot
from medallion_quality.sail.operands import require_literals, widened


def subscript(call: Call) -> Correction:
    """Beyond the end of an array, a[n] fails on Spark. On Sail only element_at() does."""
    index = call.operands[1].constant
    if isinstance(index, str) or not isinstance(call.operands[0].kind, T.ArrayType):
        return Correction()
    require_literals(call, [1], least=0)
    return Correction(whole=f"element_at({slot(0)}, {(index or 0) + 1})")


def from_a_position(call: Call) -> Correction:
    """get() counts from 0, and slice() from 1."""
    require_literals(call, [1], least=0 if call.name == "get" else 1)
    require_literals(call, [2], least=0)
    return Correction()


def as_sets(call: Call) -> Correction:
    """array_union(), array_intersect() and array_except(). Only Spark takes -0.0 and 0.0 for one element."""
    for operand in call.operands:
        if isinstance(operand.kind, T.ArrayType) and isinstance(operand.kind.elementType, casts.FLOATS):
            raise Differs(f"{call.name}() of an array of DOUBLE or FLOAT", "Cast its elements to DECIMAL")
    return Correction(widened(call))


def contains(call: Call) -> Correction:
    """An array that holds a NULL may contain anything, and any array may contain a NULL value."""
    is_known = f"size(array_compact({slot(0)})) = size({slot(0)}) AND isnotnull({slot(1)})"
    return Correction(whole=f"CASE WHEN {CALL} OR {is_known} THEN {CALL} END")
