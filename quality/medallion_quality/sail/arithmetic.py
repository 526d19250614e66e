"""Corrections that give arithmetic and rounding on Sail the result types, digits and overflow errors of Spark.

Each public function corrects one kind of call. In its SQL, OPERAND and `slot(n)` stand for the call's operands, and
CALL for the call itself: see `Correction`. A signature such as "F" casts operands: see `cast_to_signature`.
"""

from decimal import Decimal

from pyspark.sql import types as T

from medallion_quality.sail import casts, times
from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, Operand, fail_if, slot
from medallion_quality.sail.operands import cast_to_signature
from medallion_quality.spelling import type_name

_EXACT = (T.IntegralType, T.DecimalType)
# The time that Sail takes to plan corrected arithmetic doubles with each operator in a chain such as a + b + c.
_LONGEST_CHAIN = 12
# A NaN that Sail computes can have a minus sign, and then sorts below every number. In Spark, every NaN sorts above.
_WITH_PLAIN_NAN = f"CASE WHEN isnan({CALL}) THEN CAST('NaN' AS DOUBLE) ELSE {CALL} END"


def operator(call: Call) -> Correction:
    """+, -, *, /, %, div and pmod."""
    kinds = [operand.kind for operand in call.operands]
    if len(kinds) != 2:
        return Correction()
    if any(isinstance(kind, T.NullType) for kind in kinds):
        if not any(isinstance(kind, (T.IntegralType, *casts.FLOATS, *casts.TEXTS)) for kind in kinds):
            raise Differs(f"{call.name} of a NULL that has no type", "Cast the NULL")
        return Correction()
    if not all(isinstance(kind, (T.NumericType, *casts.TEXTS)) for kind in kinds):
        return times.operator(call)
    if call.chained >= _LONGEST_CHAIN and all(isinstance(kind, _EXACT) for kind in kinds):
        raise Differs(f"a chain of more than {_LONGEST_CHAIN} operators", "Bracket it into shorter groups")
    if all(isinstance(kind, _EXACT) for kind in kinds) and any(isinstance(kind, T.DecimalType) for kind in kinds):
        return _decimal_operator(call)
    common = casts.common_type(kinds, call.name)
    if call.name == "pmod" and not isinstance(common, T.IntegralType):
        raise Differs("pmod() of a DOUBLE or a FLOAT", "Cast it to DECIMAL")
    if call.name == "/" and isinstance(common, T.IntegralType):
        # Beside a whole number, Spark requires a text operand to be a whole number too, before it divides.
        return Correction(_cast_twice(kinds, common, "DOUBLE"))
    if call.name == "/" or isinstance(common, casts.TEXTS):
        common = T.DoubleType()
    if isinstance(common, T.IntegralType) and call.name in ("+", "-", "*"):
        # On overflow, Sail wraps around. In a larger type it does not overflow, and the cast back fails as Spark does.
        larger_type = "DECIMAL(19, 0)" if isinstance(common, T.LongType) else "BIGINT"
        return Correction(_cast_twice(kinds, common, larger_type), f"CAST({CALL} AS {type_name(common)})")
    differing = {position: kind for position, kind in enumerate(kinds) if not casts.same_type(kind, common)}
    return Correction({position: casts.cast(OPERAND, kind, common) for position, kind in differing.items()})


def _cast_twice(kinds: list[T.DataType], common: T.DataType, final_type: str) -> dict[int, str]:
    """Casts of the operands to `final_type`, by way of `common` for those where that cast needs a correction."""
    values = [casts.correction(OPERAND, kind, common) or OPERAND for kind in kinds]
    return {position: f"CAST({value} AS {final_type})" for position, value in enumerate(values)}


def try_operator(call: Call) -> Correction:
    """try_add() and its relatives agree on whole numbers and doubles."""
    if not all(isinstance(operand.kind, T.IntegralType | T.DoubleType) for operand in call.operands):
        raise Differs(f"{call.name}() of anything but whole numbers and doubles", "Use the operator")
    return Correction()


def _decimal_operator(call: Call) -> Correction:
    """An operator on decimals, or on a decimal and a whole number, with the precision and scale that Spark gives."""
    left, right = map(_decimal_type_of, call.operands)
    whole_digits = [each.precision - each.scale for each in (left, right)]
    scale = max(left.scale, right.scale)
    if call.name == "div":
        return Correction()
    if call.name in ("+", "-"):
        result = _spark_decimal(max(whole_digits) + 1, scale)
    elif call.name == "*":
        result = _spark_decimal(sum(whole_digits) + 1, left.scale + right.scale)
    elif call.name == "/":
        result = _spark_decimal(whole_digits[0] + right.scale, max(6, left.scale + right.precision + 1))
        left = _with_scale(left, result.scale - 3)
    else:
        result = _spark_decimal(min(whole_digits), scale)
    operands = {n: f"CAST({OPERAND} AS {type_name(kind)})" for n, kind in enumerate((left, right))}
    return Correction(operands, f"CAST({CALL} AS {type_name(result)})")


def _decimal_type_of(operand: Operand) -> T.DecimalType:
    """The decimal type that Spark gives an operand. A literal has just the digits that it is written with."""
    if isinstance(operand.constant, int):
        return T.DecimalType(len(str(abs(operand.constant))), 0)
    return casts.as_decimal(operand.kind)


def _spark_decimal(whole_digits: int, scale: int) -> T.DecimalType:
    """The decimal type with these digits. Beyond 38 digits, Spark reduces the scale, but not to less than six."""
    if whole_digits + scale <= 38:
        return T.DecimalType(whole_digits + scale, scale)
    return T.DecimalType(38, max(38 - whole_digits, min(scale, 6)))


def _with_scale(kind: T.DecimalType, scale: int) -> T.DecimalType:
    """The type with at least this scale.

    Sail cuts a quotient off at four decimals more than its dividend has. To round as Spark does, the quotient needs one
    decimal more than the result, so the dividend is first given more decimals.
    """
    added = max(0, scale - kind.scale)
    return T.DecimalType(min(38, kind.precision + added), kind.scale + added)


def _as_number(operand: Operand) -> tuple[T.DataType, dict[int, str]]:
    """The number type of a call's first operand, and the cast to DOUBLE that it needs if it is text."""
    if isinstance(operand.kind, casts.TEXTS):
        return T.DoubleType(), {0: casts.cast(OPERAND, operand.kind, T.DoubleType())}
    return operand.kind, {}


def total(call: Call) -> Correction:
    """sum(). A BIGINT is added up as a DECIMAL, so that an overflow fails as it does in Spark."""
    kind, operands = _as_number(call.operands[0])
    if isinstance(kind, T.LongType):
        return Correction({0: f"CAST({OPERAND} AS DECIMAL(19, 0))"}, f"CAST({CALL} AS BIGINT)")
    return Correction(operands)


def average(call: Call) -> Correction:
    """avg(). The average of decimals has four more decimals, and is rounded as in Spark."""
    kind, operands = _as_number(call.operands[0])
    if isinstance(kind, T.NullType):
        raise Differs(f"{call.name}() of a NULL that has no type", "Cast the NULL")
    if not isinstance(kind, T.DecimalType):
        return Correction(operands)
    result = T.DecimalType(min(38, kind.precision + 4), min(38, kind.scale + 4))
    finer = _with_scale(kind, kind.scale + 1)
    return Correction({0: f"CAST({OPERAND} AS {type_name(finer)})"}, f"CAST({CALL} AS {type_name(result)})")


def rounded(call: Call) -> Correction:
    """round()."""
    kind, operands = _as_number(call.operands[0])
    places = call.operands[1].constant if len(call.operands) > 1 else 0
    if isinstance(kind, T.IntegralType | T.NullType):
        return Correction()
    if not isinstance(places, int) or not 0 <= places <= 20:
        raise Differs("round() to places that are not a literal from 0 to 20")
    if isinstance(kind, T.DecimalType):
        scale = min(kind.scale, places)
        result = T.DecimalType(min(38, kind.precision - kind.scale + 1 + scale), scale)
        return Correction(replacement=f"CAST({CALL} AS {type_name(result)})")
    # Spark rounds the digits that print, and Sail the binary value.
    digits = casts.cast(slot(0), kind, T.DecimalType(38, places), "TRY_CAST")
    if places <= 4:  # A value that prints with a negative exponent then rounds to 0, so shorter SQL will do.
        text = f"CAST(CAST({slot(0)} AS DOUBLE) AS STRING)"
        digits = f"TRY_CAST(regexp_replace({text}, '.*e-.*', '0') AS DECIMAL(38, {places}))"
    back = f"CAST(CAST({digits} AS STRING) AS {type_name(kind)})"
    return Correction(operands, f"CASE WHEN abs({slot(0)}) < 1e16 THEN {back} ELSE {slot(0)} END")


def negative(call: Call) -> Correction:
    """Unary minus. Spark rounds a negated decimal to 34 digits, so a longer value fails the query."""
    kind, operands = _as_number(call.operands[0])
    if isinstance(kind, T.DecimalType) and kind.precision > 34:
        is_long = f"abs({slot(0)}) >= CAST('{Decimal(10) ** (34 - kind.scale):f}' AS {type_name(kind)})"
        return Correction(replacement=fail_if(is_long, "the negative of a decimal with more than 34 digits"))
    return Correction(operands)


def complement(call: Call) -> Correction:
    """Bitwise NOT (~), whose result on Sail can be outside the range of a TINYINT or a SMALLINT."""
    if not isinstance(call.operands[0].kind, T.IntegerType | T.LongType):
        raise Differs(f"~ of a {type_name(call.operands[0].kind)}", "Cast it to INT")
    return Correction()


def power(call: Call) -> Correction:
    """pow(). Spark gives NaN for 1 to the power of NaN or infinity, so such an exponent fails the query."""
    operands, exponent = cast_to_signature(call, "F"), call.operands[1].kind
    if isinstance(exponent, T.IntegralType):
        return Correction(operands)
    if isinstance(exponent, T.DecimalType):
        return Correction(operands, _WITH_PLAIN_NAN)
    return Correction(operands, fail_if(_is_not_finite(slot(1)), "a power of NaN or infinity", _WITH_PLAIN_NAN))


def with_a_domain(call: Call) -> Correction:
    """sqrt(), asin() and acos(), which give NaN outside their domains."""
    return Correction(cast_to_signature(call, "F"), _WITH_PLAIN_NAN)


def logarithm(call: Call) -> Correction:
    """log(x) and log(base, x), as Spark defines them. Sail's own gives a number where the base is not positive."""
    has_base = len(call.operands) > 1
    quotient = f"ln({slot(1)}) / ln({slot(0)})" if has_base else f"ln({slot(0)})"
    return Correction(cast_to_signature(call, "F"), quotient)


def atan2(call: Call) -> Correction:
    """atan2(). Spark treats -0.0 as 0.0, and adding zero does the same on Sail."""
    operands = cast_to_signature(call, "F")
    return Correction({n: f"{operands.get(n, OPERAND)} + 0D" for n in range(len(call.operands))})


def is_nan(call: Call) -> Correction:
    """isnan(), which in Spark is FALSE for NULL."""
    return Correction(cast_to_signature(call, "F"), f"coalesce({CALL}, FALSE)")


def sign(call: Call) -> Correction:
    """In Spark, the sign of -0.0 is -0.0."""
    return Correction(cast_to_signature(call, "F"), f"CASE WHEN {CALL} = 0D THEN {slot(0)} ELSE {CALL} END")


def floor_or_ceiling(call: Call) -> Correction:
    if len(call.operands) > 1 and not isinstance(call.operands[0].kind, _EXACT):
        kind = type_name(call.operands[0].kind)
        raise Differs(f"{call.name}() of {kind} to a number of places", "Cast it to DECIMAL")
    return Correction(cast_to_signature(call, "N"))


def of_finite_numbers(call: Call) -> Correction:
    """var_pop(), stddev_pop(), percentile() and median(), which differ where a value is NaN or infinite."""
    number = cast_to_signature(call, "F").get(0, OPERAND)
    if isinstance(call.operands[0].kind, _EXACT):
        return Correction({0: number})
    return Correction({0: fail_if(_is_not_finite(number), f"{call.name}() of NaN or infinity", number)})


def _is_not_finite(number: str) -> str:
    """SQL: the number is NaN or infinite. Only those give NaN when they are multiplied by zero."""
    return f"isnan({number} * 0D)"
