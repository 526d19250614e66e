"""Spark SQL that reads a decimal as Debezium and Kafka Connect write it to JSON.

The text is the base64 of a whole number in two's complement, most significant byte first. That number is the decimal's
digits without the point: `BOI=` is the bytes 04 E2, which are 1250, and as DECIMAL(10, 2) that is 12.50.
"""

import math

from pyspark.sql import types as T

from medallion_quality.conversion.steps import Conversion
from medallion_quality.conversion.text import matches
from medallion_quality.spelling import literal, type_name

_LETTER = "[A-Za-z0-9+/]"
# Base64 for one to sixteen bytes, which is enough for any DECIMAL. The letter before the padding is one whose unused
# bits are zero.
BASE64_NUMBER = (
    f"(?:{_LETTER}{{4}}){{1,5}}"
    f"|(?:{_LETTER}{{4}}){{0,5}}{_LETTER}[AQgw]=="
    f"|(?:{_LETTER}{{4}}){{0,4}}{_LETTER}{{2}}[AEIMQUYcgkosw048]="
)
_HEX_DIGITS = "0123456789ABCDEF"
_HEX_WIDTH = 32  # Sixteen bytes in hexadecimal.
_HEX_DIGITS_AT_ONCE = 8  # As many hexadecimal digits as every engine turns into a number at once.


def base64_decimal(text: str, kind: T.DecimalType, prefix: str) -> Conversion:
    """The conversion of a trimmed base64 text to a decimal. It gives NULL if the number does not fit `kind`.

    The names of its intermediate columns start with `prefix`.
    """
    as_hex, magnitude = f"{prefix}_hex", f"{prefix}_magnitude"
    # These words happen to be base64 too, and `null` would become -63627.79.
    is_number = f"{matches(text, BASE64_NUMBER)} AND {text} NOT IN ('null', 'NULL', 'Null', 'None')"
    decoded = f"upper(hex(unbase64(CASE WHEN {is_number} THEN {text} END)))"
    # The first bit is the sign, so a first hexadecimal digit of 8 or more means a negative number.
    is_negative = f"{as_hex} >= '8'"
    # With its bits inverted, a negative number is one less than its magnitude.
    inverted = f"translate({as_hex}, '{_HEX_DIGITS}', '{_HEX_DIGITS[::-1]}')"
    padded = f"lpad(CASE WHEN {is_negative} THEN {inverted} ELSE {as_hex} END, {_HEX_WIDTH}, '0')"
    greatest = 10**kind.precision - 1
    limit = f"CASE WHEN {is_negative} THEN '{greatest - 1:0{_HEX_WIDTH}X}' ELSE '{greatest:0{_HEX_WIDTH}X}' END"
    fitting = f"CASE WHEN {padded} <= {limit} THEN {padded} END"

    unscaled = f"{_from_hex(magnitude, greatest)} + CASE WHEN {is_negative} THEN 1 ELSE 0 END"
    digits = _with_point(f"CAST({unscaled} AS STRING)", kind)
    value = f"try_cast(concat(CASE WHEN {is_negative} THEN '-' ELSE '' END, {digits}) AS {type_name(kind)})"
    return Conversion(value, text, [{as_hex: decoded}, {magnitude: fitting}])


def _from_hex(digits: str, greatest: int) -> str:
    """SQL: the DECIMAL value of 32 hexadecimal digits. Only as many are read as the value `greatest` needs."""
    count = math.ceil(len(f"{greatest:X}") / _HEX_DIGITS_AT_ONCE)
    starts = range(_HEX_WIDTH - count * _HEX_DIGITS_AT_ONCE + 1, _HEX_WIDTH, _HEX_DIGITS_AT_ONCE)
    number, *words = [
        f"CAST(conv(substr({digits}, {start}, {_HEX_DIGITS_AT_ONCE}), 16, 10) AS DECIMAL(10, 0))" for start in starts
    ]
    for word in words:
        number = f"({number} * {16**_HEX_DIGITS_AT_ONCE}BD + {word})"
    return number


def _with_point(digits: str, kind: T.DecimalType) -> str:
    """SQL: the digits with a point before the last `kind.scale` of them. Dividing would round a wide decimal."""
    if not kind.scale:
        return digits
    parts = rf"\A0*([0-9]+)([0-9]{{{kind.scale}}})\z"
    return f"regexp_replace(lpad({digits}, {kind.precision + 1}, '0'), {literal(parts)}, '$1.$2')"
