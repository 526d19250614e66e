"""How figures are written in the sentences of anomalies."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta


def percent(share: float) -> str:
    """Return a share as a percentage, which reads 0% or 100% only if the share is exactly that."""
    if 0 < share < 0.01:
        return f"{max(share, 0.001):.1%}"
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 else f"{share:.0%}"


def number(value: float) -> str:
    """Return a number with three significant digits, or with all its digits before the point."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def day(seconds: float) -> str:
    """Return the date of a time that is given in seconds since 1970."""
    try:
        return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).date().isoformat()
    except OverflowError:
        return "a date after 9999" if seconds > 0 else "a date before the year 1"


def quoted(value: str) -> str:
    """Return a value in quotes, cut short if it is long."""
    return repr(value if len(value) <= 40 else f"{value[:40]}…")


def usual_range(figures: Iterable[float], written: Callable[[float], str]) -> str:
    """Return the range of the figures without their lowest and highest tenths, such as "1% to 4%"."""
    ordered = sorted(figures)
    left_out = len(ordered) // 10
    low, high = written(ordered[left_out]), written(ordered[-1 - left_out])
    return low if low == high else f"{low} to {high}"
