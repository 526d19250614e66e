"""Corrections for text functions on Sail, which differ where a position or length is NULL, negative or too large.

In their SQL, OPERAND and `slot(n)` stand for the call's operands, and CALL for the call itself: see `Correction`. A
signature such as "TI" casts the operands to text (T) and a whole number (I).
"""

from pyspark.sql import types as T

from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, slot
from medallion_quality.sail.operands import cast_to_signature, require_literals


def substring(call: Call) -> Correction:
    """substring(), which differs in two cases.

    If a negative start lies before the text, Spark counts the length from there, so the result is shorter. And if the
    start is NULL, Spark gives NULL, where Sail starts at 1.
    """
    operands = cast_to_signature(call, "TI")
    literal_start = call.operands[1].constant
    has_length = len(call.operands) > 2
    if isinstance(literal_start, int) and (literal_start >= 0 or not has_length):
        return Correction(operands)
    text, start, length = slot(0), slot(1), slot(2)
    result = CALL
    if has_length:
        shortened = f"CASE WHEN {start} < 0 THEN {length} + least(0, length({text}) + {start}) ELSE {length} END"
        result = f"substring({text}, {start}, {_not_negative(shortened)})"
    if not isinstance(literal_start, int):
        result = f"CASE WHEN isnotnull({start}) THEN {result} END"
    return Correction(operands, result)


def of_a_length(call: Call) -> Correction:
    """left(), right(), lpad() and rpad(), which in Spark give the empty text for a negative length."""
    operands, length = cast_to_signature(call, "TIT"), call.operands[1].constant
    if isinstance(length, int) and length >= 0:
        return Correction(operands)
    return Correction({**operands, 1: _not_negative(operands.get(1, OPERAND))})


def _not_negative(number: str) -> str:
    return f"CASE WHEN {number} < 0 THEN 0L ELSE CAST({number} AS BIGINT) END"


def position(call: Call) -> Correction:
    """locate() and position() differ for a start that is NULL or before the text, and when they look for ''."""
    require_literals(call, [2], least=1)
    if len(call.operands) > 2 and call.operands[2].constant != 1 and not call.operands[0].constant:
        raise Differs(f"{call.name}() from a start, of text that is empty or not a literal", "Use substring() first")
    return Correction(cast_to_signature(call, "TTI"))


def overlay(call: Call) -> Correction:
    """overlay() differs for a position that is NULL or before the text, and for a negative length."""
    require_literals(call, [2], least=1)
    if len(call.operands) > 3 and call.operands[3].constant != -1:  # PySpark's overlay() gives -1 for no length.
        require_literals(call, [3], least=0)
    return Correction(cast_to_signature(call, "TTI"))


def concat_ws(call: Call) -> Correction:
    """concat_ws() also takes arrays of text."""
    signature = "".join("A" if isinstance(operand.kind, T.ArrayType) else "T" for operand in call.operands)
    return Correction(cast_to_signature(call, signature))


def initcap(call: Call) -> Correction:
    """initcap(). In Spark, only a space starts a new word."""
    capital = "word -> concat(upper(substring(word, 1, 1)), lower(substring(word, 2)))"
    return Correction(cast_to_signature(call, "T"), f"array_join(transform(split({slot(0)}, ' '), {capital}), ' ')")
