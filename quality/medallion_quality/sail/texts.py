"""Functions of text on Sail, where a position or a length is NULL, negative or beyond the text."""

from pyspark.sql import types as T

from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, slot
from medallion_quality.sail.operands import converted, require_literals


def substring(call: Call) -> Correction:
    """Spark counts a length from where a negative start would be, also before the text. Sail takes NULL for 1."""
    operands, start = converted(call, "TI"), call.operands[1].constant
    if isinstance(start, int) and (start >= 0 or len(call.operands) < 3):
        return Correction(operands)
    text, first, length = map(slot, range(3))
    shorter = f"CASE WHEN {first} < 0 THEN {length} + least(0, length({text}) + {first}) ELSE {length} END"
    part = f"substring({text}, {first}, {_not_negative(shorter)})" if call.operands[2:] else CALL
    return Correction(operands, part if isinstance(start, int) else f"CASE WHEN isnotnull({first}) THEN {part} END")


def of_a_length(call: Call) -> Correction:
    """left(), right(), lpad() and rpad() give the empty text for a negative length."""
    operands, length = converted(call, "TIT"), call.operands[1].constant
    if isinstance(length, int) and length >= 0:
        return Correction(operands)
    return Correction({**operands, 1: _not_negative(operands.get(1, OPERAND))})


def _not_negative(number: str) -> str:
    return f"CASE WHEN {number} < 0 THEN 0L ELSE CAST({number} AS BIGINT) END"


def position(call: Call) -> Correction:
    """locate() and position() differ for a start that is NULL or before the text, and when they look for ''."""
    require_literals(call, [2], least=1)
    if call.operands[2:] and call.operands[2].constant != 1 and not call.operands[0].constant:
        raise Differs(f"{call.name}() from a start, of text that is empty or not a literal", "Use substring() first")
    return Correction(converted(call, "TTI"))


def overlay(call: Call) -> Correction:
    """It differs for a position that is NULL or before the text, and for a negative length."""
    require_literals(call, [2], least=1)
    if call.operands[3:] and call.operands[3].constant != -1:  # PySpark's overlay() gives -1 for no length.
        require_literals(call, [3], least=0)
    return Correction(converted(call, "TTI"))


def joined(call: Call) -> Correction:
    """concat_ws() also takes arrays of text."""
    signature = "".join("A" if isinstance(operand.kind, T.ArrayType) else "T" for operand in call.operands)
    return Correction(converted(call, signature))


def initcap(call: Call) -> Correction:
    """In Spark, only a space starts a word."""
    capital = "word -> concat(upper(substring(word, 1, 1)), lower(substring(word, 2)))"
    return Correction(converted(call, "T"), f"array_join(transform(split({slot(0)}, ' '), {capital}), ' ')")
