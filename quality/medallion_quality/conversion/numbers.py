"""Spark SQL that reads text as a number.

A plain number has digits, and may have a leading sign and an exponent. A marked number has a sign or a unit that is
accepted only with one of the column's options, such as `500.00-`, `(12.50)`, `$3.00` or `12%`. It is rewritten to a
plain number while it is still text, so that no digit is lost.
"""

from pyspark.sql import types as T

from medallion_quality.conversion.options import Options
from medallion_quality.conversion.text import PADDING, WHITE_SPACE, escaped, matches, matches_padded
from medallion_quality.exponents import with_exponent_applied
from medallion_quality.spelling import literal, type_name

_MINUS = "[\u2212-]"
_SIGN = "[+\u2212-]"
_STARTS_WITH_MINUS = f"^{PADDING}{_MINUS}"
# A marked number is negative if it has a parenthesis or a minus anywhere. U+2212 is the typographic minus sign.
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
    """SQL: the text with the column's decimal mark replaced by a point."""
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
    # Each unit and each sign is a pair: the pattern before the digits, and the pattern after them.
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
    # The sign may be outside the unit or inside it: -$3 or $-3.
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
    """A regular expression for the simple numbers that every engine casts correctly, given a decimal point."""
    mark = escaped(options.decimal)
    if isinstance(kind, T.DoubleType | T.FloatType):
        return rf"-?[0-9]{{1,30}}(?:{mark}[0-9]+)?"
    if isinstance(kind, T.DecimalType) and kind.scale:
        return rf"-?[0-9]{{1,18}}(?:{mark}[0-9]{{1,{kind.scale}}})?"
    return "-?[0-9]{1,18}"


def _unmarked(text: str, options: Options) -> str:
    """SQL: a marked number rewritten as a plain number, such as `-12.50` for `($12.50)`."""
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
        # `translate` turns the first two characters into "-" and ".", and deletes the others.
        marks = literal(f"\u2212{options.decimal}{options.group_marks}{WHITE_SPACE}")
        plain = f"translate({text}, {marks}, '-.')"
        return f"CASE WHEN abs(try_cast({plain} AS {type_name(kind)})) < {literal(float('inf'))} THEN {plain} END"
    return _with_exact_scale(text, kind.scale if isinstance(kind, T.DecimalType) else 0, options)


def _with_exact_scale(text: str, scale: int, options: Options) -> str:
    """SQL: a plain number as text with exactly `scale` decimals and no exponent, such as `150.00` for `1.5e2`.

    If that would lose a digit, the text has no digits at all, and so its cast gives NULL.
    """

    def digits_before(marks: str) -> str:
        return f"regexp_replace({text}, {literal(f'(?s)[{marks}].*|[^0-9]')}, '')"

    pointed = with_exponent_applied(text, digits_before("eE"), digits_before(options.decimal + "eE"))
    kept = rf"\A0*([0-9]+\.[0-9]{{{scale}}})0*\z" if scale else r"\A0*([0-9]+)\.0*\z"
    sign = f"CASE WHEN {text} RLIKE {literal(_STARTS_WITH_MINUS)} THEN '-' ELSE '' END"
    return f"concat({sign}, regexp_extract({pointed}, {literal(kept)}, 1))"
