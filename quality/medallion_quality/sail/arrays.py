"""Corrections for array functions on Sail, which differ where an element is NULL or a position is outside the array.

In their SQL, `slot(n)` stands for an operand of the call, and CALL for the call itself: see `Correction`.
"""

from pyspark.sql import types as T

from medallion_quality.sail import casts
from medallion_quality.sail.calls import CALL, Call, Correction, Differs, slot
from medallion_quality.sail.operands import cast_to_common_type, require_literals


def subscript(call: Call) -> Correction:
    """a[n]. Beyond the end of the array it fails on Spark. On Sail only element_at() does, so that is used."""
    index = call.operands[1].constant
    if isinstance(index, str) or not isinstance(call.operands[0].kind, T.ArrayType):
        return Correction()
    require_literals(call, [1], least=0)
    return Correction(replacement=f"element_at({slot(0)}, {(index or 0) + 1})")


def from_a_position(call: Call) -> Correction:
    """get(), which counts from 0, and slice(), which counts from 1. Only literal positions are allowed."""
    require_literals(call, [1], least=0 if call.name == "get" else 1)
    require_literals(call, [2], least=0)
    return Correction()


def as_sets(call: Call) -> Correction:
    """array_union(), array_intersect() and array_except(). Only Spark treats -0.0 and 0.0 as the same element."""
    for operand in call.operands:
        if isinstance(operand.kind, T.ArrayType) and isinstance(operand.kind.elementType, casts.FLOATS):
            raise Differs(f"{call.name}() of an array of DOUBLE or FLOAT", "Cast its elements to DECIMAL")
    return Correction(cast_to_common_type(call))


def contains(call: Call) -> Correction:
    """array_contains(). In Spark it is NULL, not FALSE, if the value is not found and it or an element is NULL."""
    is_known = f"size(array_compact({slot(0)})) = size({slot(0)}) AND isnotnull({slot(1)})"
    return Correction(replacement=f"CASE WHEN {CALL} OR {is_known} THEN {CALL} END")
