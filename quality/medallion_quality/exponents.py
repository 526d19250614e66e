"""Spark SQL that applies the exponent of a number such as `1.5e2` while the number is still text.

Moving the decimal point in the text is exact at any length, whereas a cast to DOUBLE would lose digits.
"""


def exponent_of(text: str) -> str:
    """SQL: the exponent of a number as an INT, which is 0 if it has none."""
    return f"CAST(regexp_extract(concat({text}, 'e0'), '[eE]([+-]?[0-9]+)', 1) AS INT)"


def with_exponent_applied(text: str, digits: str, whole_digits: str) -> str:
    """SQL: the number without its sign and exponent, padded with zeros: `0…0150.00…0` for `1.5e2`.

    `digits` is SQL for all digits before the exponent, and `whole_digits` for those before the decimal mark. An
    exponent beyond 99 or -99 counts as that limit, which no DECIMAL can hold either.
    """
    padded = f"concat(repeat('0', 100), {digits}, repeat('0', 140))"
    point = f"101 + length({whole_digits}) + least(greatest({exponent_of(text)}, -99), 99)"
    return f"overlay({padded}, '.', {point}, 0)"
