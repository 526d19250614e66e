"""SQL that makes Sail cast a value as Spark does in ANSI mode, and the type that Spark chooses for mixed values.

This is for the casts in users' own queries. A contract's conversion is stricter than Spark's cast, and has SQL of its
own. A `value` here is SQL, and a `verb` is CAST or TRY_CAST.
"""

from collections.abc import Sequence

from pyspark.sql import types as T

from medallion_quality.exponents import exponent_of, with_exponent_applied
from medallion_quality.sail import zones
from medallion_quality.sail.calls import Differs, fail_if, failure
from medallion_quality.spelling import literal, type_name

FLOATS = (T.FloatType, T.DoubleType)
# From the narrowest to the widest, which `common_type` relies on.
TIMES = (T.DateType, T.TimestampNTZType, T.TimestampType)
TEXTS = (T.StringType, T.VarcharType, T.CharType)
_NESTED = (T.ArrayType, T.MapType, T.StructType)
# The precision of the DECIMAL that Spark uses for each type of whole number.
_DIGITS: dict[type[T.DataType], int] = {T.ByteType: 3, T.ShortType: 5, T.IntegerType: 10, T.LongType: 20}
# Spark's casts ignore spaces and control characters around a text.
_PADDING = literal("".join(map(chr, range(33))))
_MOST_SECONDS = 2**63 // 1_000_000
_WITH_EXPONENT = literal(r"\A[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][+-]?[0-9]{1,9}\z")


def same_type(one: T.DataType, other: T.DataType) -> bool:
    """Whether two types are the same, ignoring NOT NULL, comments and the units of an interval."""
    if isinstance(one, T.AnsiIntervalType):
        return type(one) is type(other)
    return type_name(one) == type_name(other)


def as_decimal(kind: T.DataType) -> T.DecimalType:
    """The decimal that holds every value of a whole or decimal type."""
    return kind if isinstance(kind, T.DecimalType) else T.DecimalType(_DIGITS[type(kind)], 0)


def common_type(kinds: Sequence[T.DataType], what: str) -> T.DataType:
    """The type to which Spark casts values of these types when they meet, as in a UNION, a CASE or a comparison.

    Raises `Differs`, naming `what`, for a mix of types that is not known to work on Sail.
    """
    known = [kind for kind in kinds if not isinstance(kind, T.NullType)] or [T.NullType()]
    if all(same_type(kind, known[0]) for kind in known):
        return known[0]
    not_text = [kind for kind in known if not isinstance(kind, TEXTS)]
    if not not_text:
        return T.StringType()
    if all(isinstance(kind, T.NumericType) for kind in not_text):
        if len(not_text) == len(known):
            return _common_number_type(known)
        return T.LongType() if all(isinstance(kind, T.IntegralType) for kind in not_text) else T.DoubleType()
    if all(isinstance(kind, TIMES) for kind in not_text):
        return max(not_text, key=lambda kind: TIMES.index(type(kind)))
    if all(isinstance(kind, T.BooleanType) for kind in not_text):
        return T.BooleanType()
    if all(isinstance(kind, T.ArrayType) for kind in known):
        return T.ArrayType(common_type([kind.elementType for kind in known if isinstance(kind, T.ArrayType)], what))
    names = " and ".join(dict.fromkeys(map(type_name, known)))
    raise Differs(f"{what} with {names}", "Cast them to one type")


def _common_number_type(kinds: Sequence[T.DataType]) -> T.DataType:
    if any(isinstance(kind, FLOATS) for kind in kinds):
        return T.DoubleType()
    if all(isinstance(kind, T.IntegralType) for kind in kinds):
        return max(kinds, key=lambda kind: _DIGITS[type(kind)])
    decimals = [as_decimal(kind) for kind in kinds]
    whole = max(each.precision - each.scale for each in decimals)
    scale = min(max(each.scale for each in decimals), 38 - whole)
    return T.DecimalType(whole + scale, scale)


def cast(value: str, source: T.DataType, target: T.DataType, verb: str = "CAST", zone: str = "UTC") -> str:
    """SQL: the value in the target type. `verb` is CAST or TRY_CAST. A cast to or from TIMESTAMP needs the `zone`."""
    return correction(value, source, target, verb, zone) or f"{verb}({value} AS {type_name(target)})"


def correction(value: str, source: T.DataType, target: T.DataType, verb: str = "CAST", zone: str = "UTC") -> str | None:
    """SQL to use in place of Sail's own cast, or None where that is right."""
    if same_type(source, target) or isinstance(source, T.NullType):
        return None
    if isinstance(source, _NESTED) or isinstance(target, _NESTED):
        _require_no_correction_inside(source, target, zone)
        return None
    if isinstance(source, T.TimestampType):
        return _from_timestamp(value, target, verb, zone)
    if isinstance(target, T.TimestampType):
        return _to_timestamp(value, source, verb, zone)
    if isinstance(source, TEXTS):
        return _from_text(value, target, verb)
    if isinstance(source, FLOATS) and isinstance(target, TEXTS):
        return _float_as_text(value)
    if isinstance(source, FLOATS) and isinstance(target, T.DecimalType):
        # Spark rounds the digits that print, so 1.005 becomes 1.01.
        return f"{verb}({_without_exponent(f'CAST(CAST({value} AS DOUBLE) AS STRING)')} AS {type_name(target)})"
    if isinstance(source, T.DecimalType) and isinstance(target, FLOATS):
        rounds_twice = source.precision > 15 or isinstance(target, T.FloatType)
        return f"CAST(CAST({value} AS STRING) AS {type_name(target)})" if rounds_twice else None
    for family in ((T.NumericType, T.BooleanType), TIMES):
        if isinstance(source, family) and isinstance(target, (*family, *TEXTS)):
            return None
    if isinstance(source, T.BinaryType) and isinstance(target, TEXTS) and verb == "CAST":
        return None
    raise _no_cast(source, target)


def since_1970(timestamp: str, micros_each: int) -> str:
    """SQL: the number of whole units since 1970, each of `micros_each` microseconds.

    It rounds down, as Spark does. Before 1970, Sail's own functions round up.
    """
    micros = f"unix_micros({timestamp})"
    return f"({micros} - pmod({micros}, {micros_each})) div {micros_each}"


def _from_timestamp(value: str, target: T.DataType, verb: str, zone: str) -> str:
    if isinstance(target, T.TimestampNTZType):
        return f"to_timestamp_ntz({zones.for_local_clock(value, zone)})"
    if isinstance(target, (T.DateType, *TEXTS)):
        return f"{verb}({zones.for_local_clock(value, zone)} AS {type_name(target)})"
    if isinstance(target, T.IntegralType):
        return f"{verb}({since_1970(value, 1_000_000)} AS {type_name(target)})"
    if isinstance(target, T.DoubleType):
        return f"CAST(unix_micros({value}) AS DOUBLE) / 1000000D"
    raise _no_cast(T.TimestampType(), target)


def _to_timestamp(value: str, source: T.DataType, verb: str, zone: str) -> str:
    if isinstance(source, T.IntegralType):
        instant = zones.in_session_zone(f"timestamp_seconds(CAST({value} AS BIGINT))")
        if not isinstance(source, T.LongType):
            return instant
        is_too_far = f"{value} > {_MOST_SECONDS}L OR {value} < -{_MOST_SECONDS}L"
        return fail_if(is_too_far, "a cast to TIMESTAMP of more seconds than one can hold", instant)
    if isinstance(source, TEXTS):
        return zones.parsed(value, f"{verb}({value} AS TIMESTAMP)", zone)
    if isinstance(source, TIMES):
        # This cast never fails on Spark. For a midnight that the clocks skip, Sail's TRY_CAST would give NULL.
        return zones.with_known_offset(f"CAST({value} AS TIMESTAMP)", zone)
    raise _no_cast(source, T.TimestampType())


def _no_cast(source: T.DataType, target: T.DataType) -> Differs:
    return Differs(f"a cast of {type_name(source)} to {type_name(target)}")


def _require_no_correction_inside(source: T.DataType, target: T.DataType, zone: str) -> None:
    """Refuse a cast of an array, a map or a struct if a part of it would need a correction, which cannot go there."""
    if type(source) is not type(target):
        raise _no_cast(source, target)
    pairs = zip(_parts(source), _parts(target), strict=False)
    if any(correction("x", one, other, zone=zone) for one, other in pairs):
        raise Differs(f"a cast of {type_name(source)} to {type_name(target)}", "Cast each part on its own")


def _parts(kind: T.DataType) -> list[T.DataType]:
    """The types directly inside an array, a map or a struct."""
    if isinstance(kind, T.ArrayType):
        return [kind.elementType]
    if isinstance(kind, T.MapType):
        return [kind.keyType, kind.valueType]
    return [field.dataType for field in kind] if isinstance(kind, T.StructType) else []


def _from_text(value: str, target: T.DataType, verb: str) -> str | None:
    text, kind = f"btrim({value}, {_PADDING})", type_name(target)
    if isinstance(target, T.IntegralType):
        return f"{verb}({text} AS {kind})"
    if isinstance(target, FLOATS):
        unsupported = literal(r"\A([+-]?0[xX].*[pP]|[+-](?i:nan))")
        without_suffix = f"regexp_replace({text}, {literal(r'([0-9.])[dDfF]$')}, {literal('$1')})"
        what = f"a cast of hexadecimal text or a signed NaN to {kind}"
        return fail_if(f"rlike({text}, {unsupported})", what, f"{verb}({without_suffix} AS {kind})")
    if isinstance(target, T.DecimalType):
        unsupported = literal(r"\A[\d.eE+-]*[\d&&[^0-9]][\d.eE+-]*\z")
        # Sail would trim a no-break space, where Spark sees no number.
        plain = f"regexp_replace({_without_exponent(text)}, '[^ -~]', '?')"
        return fail_if(
            f"rlike({text}, {unsupported})", f"a cast to {kind} of digits outside ASCII", f"{verb}({plain} AS {kind})"
        )
    if isinstance(target, T.BooleanType):
        word = f"lower({text})"
        or_fail = ""
        if verb == "CAST":
            or_fail = f" WHEN isnotnull({value}) THEN {failure('Cannot cast string to BOOLEAN')}"
        return (
            f"CASE WHEN {word} IN ('t', 'true', 'y', 'yes', '1') THEN TRUE "
            f"WHEN {word} IN ('f', 'false', 'n', 'no', '0') THEN FALSE{or_fail} END"
        )
    if isinstance(target, T.DateType):
        day_and_more = literal(r"(?s)\A([+-]?[0-9]{4,7}-[0-9]{1,2}-[0-9]{1,2})[T ].*")
        return f"{verb}(regexp_replace({text}, {day_and_more}, {literal('$1')}) AS DATE)"
    if isinstance(target, (*TIMES, *TEXTS, T.BinaryType)):
        return None
    raise _no_cast(T.StringType(), target)


def _digits_before(marks: str, text: str) -> str:
    """SQL: the digits of the text up to the first of the characters `marks`."""
    return f"regexp_replace({text}, '[{marks}].*|[^0-9]', '')"


def _without_exponent(text: str) -> str:
    """SQL: 150.0 for 1.5e2, with the point moved in the text. Other text is unchanged."""
    pointed = with_exponent_applied(text, _digits_before("eE", text), _digits_before(".eE", text))
    kept = literal(r"\A0*([0-9]+\.[0-9]{39})")
    moved = f"regexp_extract({pointed}, {kept}, 1)"
    signed = f"concat(regexp_extract({text}, '^(-?)', 1), {moved})"
    return f"CASE WHEN rlike({text}, {_WITH_EXPONENT}) THEN {signed} ELSE {text} END"


def _float_as_text(value: str) -> str:
    """SQL: a FLOAT or DOUBLE as Java prints it: like 1.0E7 from ten million up, and like 9.0E-4 below 0.001."""
    text = f"CAST({value} AS STRING)"
    digits = _digits_before("e", text)
    zeros = f"length(regexp_extract({digits}, '^(0*)', 1))"
    exponent = f"{exponent_of(text)} + length({_digits_before('.e', text)}) - {zeros} - 1"
    pointed = f"regexp_replace(btrim({digits}, '0'), '^(.)', {literal('$1.')})"
    mantissa = f"regexp_replace({pointed}, '[.]$', '.0')"
    scientific = f"concat(regexp_extract({text}, '^(-?)', 1), {mantissa}, 'E', CAST({exponent} AS STRING))"
    needs_exponent = literal(r"e|^-?([0-9]{8}|0\.000)")
    return f"CASE WHEN rlike({text}, {needs_exponent}) THEN {scientific} ELSE replace({text}, 'inf', 'Infinity') END"
