"""Arithmetic and rounding on Sail, with Spark's types, digits and overflow errors."""

from decimal import Decimal

from pyspark.sql import types as T

from medallion_quality.sail import casts, times
from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, Operand, slot, unless
from medallion_quality.sail.operands import converted
from medallion_quality.spelling import type_name

_EXACT = (T.IntegralType, T.DecimalType)
# The time that Sail takes to plan corrected arithmetic doubles with each link.
_LONGEST_CHAIN = 12


def operator(call: Call) -> Correction:
    """+, -, *, /, %, div and pmod."""
    kinds = [operand.kind for operand in call.operands]
    if len(kinds) != 2:
        return Correction()
    if any(isinstance(kind, T.NullType) for kind in kinds):
        if all(isinstance(kind, T.NullType | T.DecimalType) for kind in kinds):
            raise Differs(f"{call.name} of a NULL that has no type", "Cast the NULL")
        return Correction()
    if not all(isinstance(kind, (T.NumericType, *casts.TEXTS)) for kind in kinds):
        return times.operator(call)
    if call.chained >= _LONGEST_CHAIN and all(isinstance(kind, _EXACT) for kind in kinds):
        raise Differs(f"a chain of more than {_LONGEST_CHAIN} operators", "Bracket it into shorter groups")
    if all(isinstance(kind, _EXACT) for kind in kinds) and any(isinstance(kind, T.DecimalType) for kind in kinds):
        return _of_decimals(call)
    common = casts.wider(kinds, call.name)
    if call.name == "pmod" and not isinstance(common, T.IntegralType):
        raise Differs("pmod() of a DOUBLE or a FLOAT", "Cast it to DECIMAL")
    if call.name == "/" and isinstance(common, T.IntegralType):
        # Beside a whole number, text has to be one too.
        values = [casts.correction(OPERAND, kind, common) or OPERAND for kind in kinds]
        return Correction({n: f"CAST({value} AS DOUBLE)" for n, value in enumerate(values)})
    if call.name == "/" or isinstance(common, casts.TEXTS):
        common = T.DoubleType()
    if isinstance(common, T.IntegralType) and call.name in ("+", "-", "*"):
        # Sail wraps around. In a larger type it does not, and the cast back fails as Spark does.
        roomy = "DECIMAL(19, 0)" if isinstance(common, T.LongType) else "BIGINT"
        values = [casts.correction(OPERAND, kind, common) or OPERAND for kind in kinds]
        operands = {n: f"CAST({value} AS {roomy})" for n, value in enumerate(values)}
        return Correction(operands, f"CAST({CALL} AS {type_name(common)})")
    return Correction({n: casts.cast(OPERAND, k, common) for n, k in enumerate(kinds) if not casts.alike(k, common)})


def lenient(call: Call) -> Correction:
    """try_add() and its relatives agree on whole numbers and doubles."""
    if not all(isinstance(operand.kind, T.IntegralType | T.DoubleType) for operand in call.operands):
        raise Differs(f"{call.name}() of anything but whole numbers and doubles", "Use the operator")
    return Correction()


def _of_decimals(call: Call) -> Correction:
    left, right = map(_decimal, call.operands)
    whole = [each.precision - each.scale for each in (left, right)]
    scale = max(left.scale, right.scale)
    if call.name == "div":
        return Correction()
    if call.name in ("+", "-"):
        result = _fitted(max(whole) + 1, scale)
    elif call.name == "*":
        result = _fitted(sum(whole) + 1, left.scale + right.scale)
    elif call.name == "/":
        result = _fitted(whole[0] + right.scale, max(6, left.scale + right.precision + 1))
        left = _with_scale(left, result.scale - 3)
    else:
        result = _fitted(min(whole), scale)
    operands = {n: f"CAST({OPERAND} AS {type_name(kind)})" for n, kind in enumerate((left, right))}
    return Correction(operands, f"CAST({CALL} AS {type_name(result)})")


def _decimal(operand: Operand) -> T.DecimalType:
    """Beside a decimal, a literal has just the digits that it is written with."""
    if isinstance(operand.constant, int):
        return T.DecimalType(len(str(abs(operand.constant))), 0)
    return casts.as_decimal(operand.kind)


def _fitted(whole: int, scale: int) -> T.DecimalType:
    """Beyond 38 digits, Spark gives up decimals, down to six."""
    if whole + scale <= 38:
        return T.DecimalType(whole + scale, scale)
    return T.DecimalType(38, max(38 - whole, min(scale, 6)))


def _with_scale(kind: T.DecimalType, scale: int) -> T.DecimalType:
    """Sail cuts a quotient off four decimals after its dividend's. Rounding as Spark does takes one to spare."""
    added = max(0, scale - kind.scale)
    return T.DecimalType(min(38, kind.precision + added), kind.scale + added)


def _number(operand: Operand) -> tuple[T.DataType, dict[int, str]]:
    """The type of a first operand, and its cast if it is text."""
    if isinstance(operand.kind, casts.TEXTS):
        return T.DoubleType(), {0: casts.cast(OPERAND, operand.kind, T.DoubleType())}
    return operand.kind, {}


def total(call: Call) -> Correction:
    kind, operands = _number(call.operands[0])
    if isinstance(kind, T.LongType):
        return Correction({0: f"CAST({OPERAND} AS DECIMAL(19, 0))"}, f"CAST({CALL} AS BIGINT)")
    return Correction(operands)


def average(call: Call) -> Correction:
    kind, operands = _number(call.operands[0])
    if not isinstance(kind, T.DecimalType):
        return Correction(operands)
    result = T.DecimalType(min(38, kind.precision + 4), min(38, kind.scale + 4))
    finer = _with_scale(kind, kind.scale + 1)
    return Correction({0: f"CAST({OPERAND} AS {type_name(finer)})"}, f"CAST({CALL} AS {type_name(result)})")


def rounded(call: Call) -> Correction:
    kind, operands = _number(call.operands[0])
    places = call.operands[1].constant if call.operands[1:] else 0
    if isinstance(kind, T.IntegralType | T.NullType):
        return Correction()
    if not isinstance(places, int) or not 0 <= places <= 20:
        raise Differs("round() to places that are not a literal from 0 to 20")
    if isinstance(kind, T.DecimalType):
        scale = min(kind.scale, places)
        result = T.DecimalType(min(38, kind.precision - kind.scale + 1 + scale), scale)
        return Correction(whole=f"CAST({CALL} AS {type_name(result)})")
    # Spark rounds the digits that print, and Sail the binary value.
    digits = casts.cast(slot(0), kind, T.DecimalType(38, places), "TRY_CAST")
    if places <= 4:  # Then whatever prints with an exponent is too small to count, and shorter SQL will do.
        text = f"CAST(CAST({slot(0)} AS DOUBLE) AS STRING)"
        digits = f"TRY_CAST(regexp_replace({text}, '.*e-.*', '0') AS DECIMAL(38, {places}))"
    back = f"CAST(CAST({digits} AS STRING) AS {type_name(kind)})"
    return Correction(operands, f"CASE WHEN abs({slot(0)}) < 1e16 THEN {back} ELSE {slot(0)} END")


def negative(call: Call) -> Correction:
    """Spark rounds a negated decimal to 34 digits."""
    kind, operands = _number(call.operands[0])
    if isinstance(kind, T.DecimalType) and kind.precision > 34:
        is_long = f"abs({slot(0)}) >= CAST('{Decimal(10) ** (34 - kind.scale):f}' AS {type_name(kind)})"
        return Correction(whole=unless(is_long, "the negative of a decimal with more than 34 digits"))
    return Correction(operands)


def complement(call: Call) -> Correction:
    """~, which on Sail leaves the range of a TINYINT or a SMALLINT."""
    if not isinstance(call.operands[0].kind, T.IntegerType | T.LongType):
        raise Differs(f"~ of a {type_name(call.operands[0].kind)}", "Cast it to INT")
    return Correction()


def power(call: Call) -> Correction:
    """In Java, 1 to the power of NaN or infinity is NaN."""
    if isinstance(call.operands[1].kind, _EXACT):
        return Correction(converted(call, "F"))
    return Correction(converted(call, "F"), unless(_is_not_finite(slot(1)), "a power of NaN or infinity"))


def logarithm(call: Call) -> Correction:
    """log(x) and log(base, x), as Spark defines them. Sail's own gives a number where the base is not positive."""
    return Correction(converted(call, "F"), f"ln({slot(1)}) / ln({slot(0)})" if call.operands[1:] else f"ln({slot(0)})")


def angle(call: Call) -> Correction:
    """Spark's atan2() takes -0.0 for 0.0."""
    operands = converted(call, "F")
    return Correction({n: f"{operands.get(n, OPERAND)} + 0D" for n in range(len(call.operands))})


def is_nan(call: Call) -> Correction:
    return Correction(converted(call, "F"), f"coalesce({CALL}, FALSE)")


def sign(call: Call) -> Correction:
    """In Spark, the sign of -0.0 is -0.0."""
    return Correction(converted(call, "F"), f"CASE WHEN {CALL} = 0D THEN {slot(0)} ELSE {CALL} END")


def floor_or_ceiling(call: Call) -> Correction:
    if call.operands[1:] and not isinstance(call.operands[0].kind, _EXACT):
        kind = type_name(call.operands[0].kind)
        raise Differs(f"{call.name}() of {kind} to a number of places", "Cast it to DECIMAL")
    return Correction(converted(call, "N"))


def of_finite_numbers(call: Call) -> Correction:
    """var_pop(), stddev_pop(), percentile() and median(), which differ where a value is NaN or infinite."""
    number = converted(call, "F").get(0, OPERAND)
    if isinstance(call.operands[0].kind, _EXACT):
        return Correction({0: number})
    return Correction({0: unless(_is_not_finite(number), f"{call.name}() of NaN or infinity", number)})


def _is_not_finite(number: str) -> str:
    return f"isnan({number} * 0D)"
