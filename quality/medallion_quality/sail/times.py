"""Dates and timestamps on Sail. Spark counts days on the local clock, where Sail counts 24 hours."""

import re

from pyspark.sql import types as T

from medallion_quality.sail import casts
from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, slot, unless
from medallion_quality.spelling import type_name

_PER_DAY = {"HOUR": 24, "MINUTE": 24 * 60, "SECOND": 24 * 60 * 60}
_PARTS = "year quarter month week day doy hour minute second".split()
_LOCAL = f"to_timestamp_ntz({OPERAND})"


def operator(call: Call) -> Correction:
    """Arithmetic on dates, timestamps and intervals."""
    left, right = (operand.kind for operand in call.operands)
    if isinstance(left, casts.TIMES) and isinstance(right, casts.TIMES):
        if isinstance(left, T.DateType) and isinstance(right, T.DateType):
            raise Differs("one date minus another", "Use datediff()")
        return Correction({0: _LOCAL, 1: _LOCAL})
    if isinstance(left, casts.TIMES) and isinstance(right, T.DayTimeIntervalType):
        return _shifted(call)
    if isinstance(left, casts.TIMES) and isinstance(right, T.YearMonthIntervalType):
        return Correction()
    if isinstance(left, T.DateType) and isinstance(right, T.IntegralType | T.CalendarIntervalType):
        return Correction()
    if isinstance(left, T.AnsiIntervalType) and casts.alike(left, right) and call.name in ("+", "-"):
        return Correction()
    raise Differs(f"{type_name(left)} {call.name} {type_name(right)}")


def _shifted(call: Call) -> Correction:
    kind = call.operands[0].kind
    written = re.fullmatch(r"-?(\d+) (DAY|WEEK|HOUR|MINUTE|SECOND)S?", str(call.operands[1].constant))
    in_days = written is not None and written[2] in ("DAY", "WEEK")
    if isinstance(kind, T.DateType) and not in_days:
        raise Differs("a date and an interval that is not a literal number of days", "Cast the date to TIMESTAMP")
    if not isinstance(kind, T.TimestampType) or (written and not in_days and int(written[1]) < _PER_DAY[written[2]]):
        return Correction()
    local = f"to_timestamp_ntz({slot(0)}) {call.name} {slot(1)}"
    clocks_changed = f"to_timestamp_ntz({CALL}) != {local}"
    if in_days:
        return Correction(whole=f"CASE WHEN {clocks_changed} THEN CAST({local} AS TIMESTAMP) ELSE {CALL} END")
    return Correction(whole=unless(clocks_changed, "an interval that spans a change of the clocks"))


def difference(call: Call) -> Correction:
    """datediff(end, start) in days, and timestampdiff(unit, start, end)."""
    if len(call.operands) == 3:
        return Correction({1: _LOCAL, 2: _LOCAL})
    dates = {n: casts.cast(OPERAND, operand.kind, T.DateType()) for n, operand in enumerate(call.operands)}
    return Correction(dates, f"CAST({CALL} AS INT)")


def part(call: Call) -> Correction:
    """extract() and date_part()."""
    unit = str(call.operands[0].constant).lower()
    if unit in ("dow", "dayofweek"):
        return Correction(whole=f"dayofweek({slot(1)})")
    if unit not in _PARTS or not isinstance(call.operands[1].kind, casts.TIMES):
        raise Differs(f"extracting {unit.upper()} from {type_name(call.operands[1].kind)}")
    return Correction()


def parsed(call: Call) -> Correction:
    """to_date(), to_timestamp() and their relatives. Without a format, they are casts."""
    if len(call.operands) > 1:
        pattern = call.operands[1].constant
        letters = set(re.findall("[a-zA-Z]", re.sub("'[^']*'", "", str(pattern))))
        if not isinstance(pattern, str) or not letters <= set("yMdHhmsSaX") or ("h" in letters) != ("a" in letters):
            raise Differs(f"{call.name}() with this format", "Use a literal of y, M, d, H, m, s, S and X, or h with a")
        return Correction()
    if not call.operands or call.name.endswith(("unix_timestamp", "_ntz")):
        return Correction()
    target = T.DateType() if call.name.endswith("date") else T.TimestampType()
    verb = "TRY_CAST" if call.name.startswith("try_") else "CAST"
    return Correction(whole=casts.correction(slot(0), call.operands[0].kind, target, verb) or CALL)
