"""Spark SQL that reads text as a number.

A plain number has digits, a leading sign and an exponent. A marked number is one that only a setting accepts, such as
`500.00-`, `(12.50)`, `$3.00` or `12%`. It is rewritten as a plain one, in text, so that no digit is lost on the way.
"""

from pyspark.sql import types as T

from medallion_quality.conversion.options import Options
from medallion_quality.conversion.text import PADDING, WHITE_SPACE, escaped, matches, matches_padded
from medallion_quality.spelling import literal, type_name

_MINUS = "[\u2212-]"
_SIGN = "[+\u2212-]"
_NEGATIVE = f"^{PADDING}{_MINUS}"
MARKED_NEGATIVE = "[(\u2212-]"


def number(text: str, kind: T.NumericType, options: Options) -> str:
    """SQL: the number that the text spells, or NULL if it spells none that fits `kind`."""
    cases = []
    if options.percent != "fraction":
        cases.append(f"WHEN {matches(text, _usual_pattern(kind, options))} THEN {with_point(text, options)}")
    cases.append(f"WHEN {matches_padded(text, plain_pattern(options))} THEN {_castable(text, kind, options)}")
    if options.marks_numbers:
        rewritten = _castable(_unmarked(text, options), kind, options)
        cases.append(f"WHEN {matches_padded(text, marked_pattern(options))} THEN {rewritten}")
    return f"try_cast(CASE {' '.join(cases)} END AS {type_name(kind)})"


def with_point(text: str, options: Options) -> str:
    """SQL: the text with a point for the column's decimal mark."""
    return text if options.decimal == "." else f"replace({text}, {literal(options.decimal)}, '.')"


def plain_pattern(options: Options) -> str:
    """A regular expression for the plain numbers that a column takes."""
    if options.percent == "fraction":
        # Beside 12%, a bare 12 could mean 12 or 0.12. Only zero is the same either way.
        return f"0(?:{escaped(options.decimal)}0+)?"
    return f"{_SIGN}?{_digits_pattern(options)}(?:[eE][+-]?[0-9]{{1,3}})?"


def marked_pattern(options: Options) -> str:
    """A regular expression for the marked numbers that a column takes. Each has at most one sign and one unit."""
    digits = _digits_pattern(options)
    units = [("", "")] if options.percent != "fraction" else []
    if options.currency:
        units += [(_currency_pattern(options) + PADDING, ""), ("", PADDING + _currency_pattern(options))]
    if options.percent:
        units.append(("", PADDING + "%"))
    signs = [(f"{_SIGN}?", "")]
    if options.trailing_minus:
        signs.append(("", PADDING + _MINUS))
    if options.parentheses:
        signs.append((rf"\({PADDING}", rf"{PADDING}\)"))
    forms = []
    for unit_before, unit_after in units:
        for sign_before, sign_after in signs:
            forms.append(sign_before + unit_before + digits + unit_after + sign_after)
            forms.append(unit_before + sign_before + digits + sign_after + unit_after)
    return "|".join(dict.fromkeys(forms))


def marks_pattern(options: Options) -> str:
    """A regular expression for all that is not a digit or the decimal mark in a marked number."""
    other = f"[^0-9{options.decimal}]"
    return f"{_currency_pattern(options)}|{other}" if options.currency else other


def _currency_pattern(options: Options) -> str:
    """A regular expression for the column's currencies. The longest comes first, so that `kr.` keeps its point."""
    return "(?:" + "|".join(map(escaped, sorted(options.currency, key=len, reverse=True))) + ")"


def _digits_pattern(options: Options) -> str:
    whole = "[0-9]+"
    if options.group_marks:
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{options.group_marks}][0-9]{{3}})+)"
    point = escaped(options.decimal)
    return f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)"


def _usual_pattern(kind: T.NumericType, options: Options) -> str:
    """The spelling that every engine casts right, once its decimal mark is a point."""
    mark = escaped(options.decimal)
    if isinstance(kind, T.DoubleType | T.FloatType):
        return rf"-?[0-9]{{1,30}}(?:{mark}[0-9]+)?"
    if isinstance(kind, T.DecimalType) and kind.scale:
        return rf"-?[0-9]{{1,18}}(?:{mark}[0-9]{{1,{kind.scale}}})?"
    return "-?[0-9]{1,18}"


def _unmarked(text: str, options: Options) -> str:
    """SQL: a marked number as a plain one."""
    parts = [
        f"CASE WHEN {text} RLIKE {literal(MARKED_NEGATIVE)} THEN '-' ELSE '' END",
        f"regexp_replace({text}, {literal(marks_pattern(options))}, '')",
    ]
    if options.percent == "fraction":
        parts.append(f"CASE WHEN contains({text}, '%') THEN 'e-2' ELSE '' END")
    return f"concat({', '.join(parts)})"


def _castable(text: str, kind: T.NumericType, options: Options) -> str:
    """SQL: a plain number in a spelling that every engine casts alike."""
    if isinstance(kind, T.DoubleType | T.FloatType):
        marks = literal(f"\u2212{options.decimal}{options.group_marks}{WHITE_SPACE}")
        plain = f"translate({text}, {marks}, '-.')"
        return f"CASE WHEN abs(try_cast({plain} AS {type_name(kind)})) < {literal(float('inf'))} THEN {plain} END"
    return _exactly(text, kind.scale if isinstance(kind, T.DecimalType) else 0, options)


def _exactly(text: str, scale: int, options: Options) -> str:
    """A valid number in plain digits with `scale` decimals, or no number at all if that would lose a digit.

    The exponent is applied by moving the point in the text, which is exact at any length.
    """

    def digits_before(marks: str) -> str:
        return f"regexp_replace({text}, {literal(f'(?s)[{marks}].*|[^0-9]')}, '')"

    exponent = f"least(greatest(CAST(regexp_extract(concat({text}, 'e0'), '[eE]([+-]?[0-9]+)', 1) AS INT), -99), 99)"
    digits = f"concat(repeat('0', 100), {digits_before('eE')}, repeat('0', 140))"
    pointed = f"overlay({digits}, '.', 101 + length({digits_before(options.decimal + 'eE')}) + {exponent}, 0)"
    kept = rf"\A0*([0-9]+\.[0-9]{{{scale}}})0*\z" if scale else r"\A0*([0-9]+)\.0*\z"
    sign = f"CASE WHEN {text} RLIKE {literal(_NEGATIVE)} THEN '-' ELSE '' END"
    return f"concat({sign}, regexp_extract({pointed}, {literal(kept)}, 1))"
