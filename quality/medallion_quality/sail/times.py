"""Corrections for dates and timestamps on Sail.

The main difference: Spark counts days on the local clock, so the day on which summer time starts has 23 hours. For
Sail, every day has 24 hours. zones.py deals with the other differences in time zones.

In the SQL here, OPERAND and `slot(n)` stand for the call's operands, and CALL for the call itself: see `Correction`. A
signature such as "AD" casts the operands: see `cast_to_signature`.
"""

import re

from pyspark.sql import types as T

from medallion_quality.sail import casts, zones
from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, fail_if, slot
from medallion_quality.sail.operands import cast_to_signature
from medallion_quality.spelling import type_name

_UNITS_PER_DAY = {"HOUR": 24, "MINUTE": 24 * 60, "SECOND": 24 * 60 * 60}
_EXTRACTABLE_UNITS = "year quarter month week day doy hour minute second".split()
_DEFAULT_FORMAT = "'yyyy-MM-dd HH:mm:ss'"
_MICROS_PER_UNIT = {"unix_seconds": 1_000_000, "unix_millis": 1000}


def operator(call: Call) -> Correction:
    """Arithmetic on dates, timestamps and intervals."""
    left, right = (operand.kind for operand in call.operands)
    if isinstance(left, casts.TIMES) and isinstance(right, casts.TIMES):
        if isinstance(left, T.DateType) and isinstance(right, T.DateType):
            raise Differs("one date minus another", "Use datediff()")
        return Correction(_as_local_times(call, 0, 1))
    if isinstance(left, T.TimestampType) and isinstance(right, T.AnsiIntervalType):
        return _shifted_timestamp(call)
    if isinstance(left, T.DateType) and isinstance(right, T.DayTimeIntervalType):
        if not re.fullmatch(r"-?\d+ (DAY|WEEK)S?", str(call.operands[1].constant)):
            raise Differs("a date and an interval that is not a literal number of days", "Cast the date to TIMESTAMP")
        return Correction()
    if isinstance(left, casts.TIMES) and isinstance(right, T.AnsiIntervalType):
        return Correction()
    if isinstance(left, T.DateType) and isinstance(right, T.IntegralType | T.CalendarIntervalType):
        return Correction()
    if isinstance(left, T.AnsiIntervalType) and casts.same_type(left, right) and call.name in ("+", "-"):
        return Correction()
    raise Differs(f"{type_name(left)} {call.name} {type_name(right)}")


def _as_local_times(call: Call, *positions: int) -> dict[int, str]:
    """Casts of these operands to TIMESTAMP_NTZ, so that the difference between them is counted on the local clock.

    Spark first makes a TIMESTAMP of each, except in a subtraction in which neither has a zone.
    """
    kinds = {n: call.operands[n].kind for n in positions}
    is_zoned = call.name != "-" or any(isinstance(kind, T.TimestampType) for kind in kinds.values())
    if not is_zoned:
        return {n: casts.cast(OPERAND, kind, T.TimestampNTZType()) for n, kind in kinds.items()}
    instants = cast_to_signature(call, "S" if positions[0] == 0 else "AS")
    return {n: f"to_timestamp_ntz({instants[n]})" for n in positions}


def _shifted_timestamp(call: Call) -> Correction:
    """A TIMESTAMP plus or minus an interval.

    Spark adds days and months on the local clock, and hours as elapsed time. For an interval that may hold both, the
    query fails if a change of the clocks makes the two ways differ.
    """
    interval = call.operands[1]
    written = re.fullmatch(r"-?(\d+) (DAY|WEEK|HOUR|MINUTE|SECOND)S?", str(interval.constant))
    is_whole_days = isinstance(interval.kind, T.YearMonthIntervalType) or (written and written[2] in ("DAY", "WEEK"))
    is_under_a_day = written and not is_whole_days and int(written[1]) < _UNITS_PER_DAY[written[2]]
    if zones.is_fixed(call.zone) or is_under_a_day:
        return Correction({0: zones.in_session_zone(OPERAND)})
    start = {0: zones.for_local_clock(OPERAND, call.zone)}
    on_the_clock = f"to_timestamp_ntz({slot(0)}) {call.name} {slot(1)}"
    by_hours = zones.with_known_offset(CALL, call.zone)
    if is_whole_days:
        clocks_changed = f"to_timestamp_ntz({CALL}) != {on_the_clock}"
        shifted = f"CASE WHEN {clocks_changed} THEN CAST({on_the_clock} AS TIMESTAMP) ELSE {by_hours} END"
        return Correction(start, shifted)
    clocks_changed = f"to_timestamp_ntz({by_hours}) != {on_the_clock}"
    return Correction(start, fail_if(clocks_changed, "an interval that spans a change of the clocks"))


def difference(call: Call) -> Correction:
    """datediff(end, start) in days, and timestampdiff(unit, start, end)."""
    if len(call.operands) != 3:
        return Correction(cast_to_signature(call, "D"), f"CAST({CALL} AS INT)")
    # In days and longer units, Sail leaves out the time of day.
    are_dates = all(isinstance(operand.kind, T.DateType) for operand in call.operands[1:])
    if not are_dates and str(call.operands[0].constant).upper() not in _UNITS_PER_DAY:
        raise Differs(f"{call.name}() of timestamps in this unit", "Use HOUR, MINUTE or SECOND, or cast both to DATE")
    return Correction(_as_local_times(call, 1, 2))


def months_between(call: Call) -> Correction:
    """months_between(). Spark counts the time that has passed since midnight, and Sail what the clock shows."""
    if zones.is_fixed(call.zone):
        return Correction(cast_to_signature(call, "SSA"))
    if not all(isinstance(operand.kind, T.DateType) for operand in call.operands[:2]):
        raise Differs(f"months_between() of anything but dates, in {call.zone}", "Cast them to DATE")
    return Correction()


def extract(call: Call) -> Correction:
    """extract() and date_part()."""
    unit = str(call.operands[0].constant).lower()
    if unit in ("dow", "dayofweek"):
        return Correction(cast_to_signature(call, "AD"), f"dayofweek({slot(1)})")
    if unit not in _EXTRACTABLE_UNITS or not isinstance(call.operands[1].kind, casts.TIMES):
        raise Differs(f"extracting {unit.upper()} from {type_name(call.operands[1].kind)}")
    return Correction(cast_to_signature(call, "AC" if unit in ("hour", "minute", "second") else "AD"))


def weekday(call: Call) -> Correction:
    """weekday(). Sail gives -1 for Sunday, and Spark 6."""
    return Correction(cast_to_signature(call, "D"), f"pmod({CALL}, 7)")


def truncated_date(call: Call) -> Correction:
    """trunc()."""
    if str(call.operands[1].constant).lower() not in "year quarter month week yyyy yy mon mm".split():
        raise Differs("trunc() to anything but a year, quarter, month or week", "Use date_trunc()")
    return Correction(cast_to_signature(call, "DT"))


def truncated_timestamp(call: Call) -> Correction:
    """date_trunc(). The start of a year, quarter or week may be in months for which Sail lacks the zone's offset."""
    unit = str(call.operands[0].constant).lower()
    if unit == "minute" and not zones.is_fixed(call.zone):
        # Before standard time, a zone's offset had seconds. Sail cuts the time off at a whole minute of UTC.
        what = "date_trunc() to minutes of a time whose zone then had an offset with seconds"
        return Correction(cast_to_signature(call, "TS"), fail_if(f"second({CALL}) != 0", what))
    keeps_season = unit in ("month", "day", "hour", "minute", "second")
    return Correction(cast_to_signature(call, "TS"), CALL if keeps_season else zones.with_known_offset(CALL, call.zone))


def from_number(call: Call) -> Correction:
    """timestamp_seconds() and its relatives."""
    if not isinstance(call.operands[0].kind, T.IntegralType):
        raise Differs(f"{call.name}() of anything but a whole number", "Use timestamp_micros() of a BIGINT")
    return Correction(replacement=zones.in_session_zone(CALL))


def to_number(call: Call) -> Correction:
    """unix_seconds() and unix_millis()."""
    if not isinstance(call.operands[0].kind, T.TimestampType):
        raise Differs(f"{call.name}() of {type_name(call.operands[0].kind)}", "Cast it to TIMESTAMP")
    return Correction(replacement=casts.since_1970(slot(0), _MICROS_PER_UNIT[call.name]))


def from_parts(call: Call) -> Correction:
    """make_timestamp(), whose seventh operand is a zone."""
    zone = _named_zone(call, 6) if len(call.operands) > 6 else call.zone
    return Correction(cast_to_signature(call, "IIIIIA"), zones.with_known_offset(zones.in_session_zone(CALL), zone))


def moved_from_utc(call: Call) -> Correction:
    """from_utc_timestamp() and to_utc_timestamp()."""
    instant = casts.cast(OPERAND, call.operands[0].kind, T.TimestampType(), zone=call.zone)
    return Correction({0: zones.with_known_offset(instant, _named_zone(call, 1))}, zones.in_session_zone(CALL))


def moved_between_zones(call: Call) -> Correction:
    """convert_timezone(), which starts from the session's zone unless it is given two."""
    last = len(call.operands) - 1
    involved_zones = [_named_zone(call, position) for position in range(last)]
    if len(involved_zones) == 1:
        involved_zones.append(call.zone)
    clock = casts.cast(OPERAND, call.operands[last].kind, T.TimestampNTZType(), zone=call.zone)
    riskiest_zone = max(involved_zones, key=zones.has_summer_time)
    return Correction({last: zones.with_known_offset(clock, riskiest_zone)})


def _named_zone(call: Call, position: int) -> str:
    """The time zone in this operand. If it is not a literal, this gives a name that counts as having summer time."""
    return str(call.operands[position].constant or "unknown")


def formatted(call: Call) -> Correction:
    """date_format() and from_unixtime()."""
    pattern = call.operands[1].constant if len(call.operands) > 1 else ""
    if not isinstance(pattern, str) or re.search("[zvO]", re.sub("'[^']*'", "", pattern)):
        raise Differs(f"{call.name}() with a zone's name, or a format that is not a literal", "Use XXX or VV")
    if call.name == "date_format":
        return Correction(cast_to_signature(call, "ST"))
    seconds = cast_to_signature(call, "IT").get(0, OPERAND)
    instant = zones.for_local_clock(f"timestamp_seconds(CAST({seconds} AS BIGINT))", call.zone)
    return Correction({0: instant}, f"date_format({slot(0)}, {slot(1) if pattern else _DEFAULT_FORMAT})")


def parsed(call: Call) -> Correction:
    """to_date(), to_timestamp(), unix_timestamp() and their relatives. Without a format, most are casts."""
    if not call.operands:
        return Correction()
    source = call.operands[0].kind
    if call.name.endswith("unix_timestamp"):
        return _unix_timestamp(call)
    target = _parsed_type(call.name)
    if len(call.operands) == 1:
        verb = "TRY_CAST" if call.name.startswith("try_") else "CAST"
        return Correction(replacement=casts.cast(slot(0), source, target, verb, call.zone))
    letters = _format_letters(call)
    if not isinstance(source, (*casts.TEXTS, T.IntegralType)):
        raise Differs(f"{call.name}() of a {type_name(source)} with a format", "Leave out the format")
    if "X" in letters and not isinstance(target, T.TimestampType):
        raise Differs(f"{call.name}() with an offset in its format", "Use to_timestamp() and a cast")
    is_instant = isinstance(target, T.TimestampType)
    return Correction(cast_to_signature(call, "T"), zones.for_local_clock(CALL, call.zone) if is_instant else CALL)


def _parsed_type(name: str) -> T.DataType:
    if name.endswith("date"):
        return T.DateType()
    return T.TimestampNTZType() if name.endswith("ntz") else T.TimestampType()


def _unix_timestamp(call: Call) -> Correction:
    source = call.operands[0].kind
    if isinstance(source, T.TimestampNTZType) and call.zone != "UTC":
        raise Differs(f"{call.name}() of a TIMESTAMP_NTZ, in {call.zone}", "Cast it to TIMESTAMP")
    if isinstance(source, casts.TIMES):
        instant = casts.cast(slot(0), source, T.TimestampType(), zone=call.zone)
    else:
        pattern = _DEFAULT_FORMAT
        if len(call.operands) > 1:
            _format_letters(call)  # It refuses a format that differs.
            pattern = slot(1)
        text = cast_to_signature(call, "T").get(0, OPERAND).replace(OPERAND, slot(0))
        instant = zones.with_known_offset(f"to_timestamp({text}, {pattern})", call.zone)
    return Correction(replacement=f"unix_seconds({instant})")


def _format_letters(call: Call) -> set[str]:
    """The pattern letters in the call's format. Raises `Differs` unless Sail parses that format as Spark does."""
    pattern = call.operands[1].constant
    letters = set(re.findall("[a-zA-Z]", re.sub("'[^']*'", "", str(pattern))))
    if not isinstance(pattern, str) or not letters <= set("yMdHhmsSaX") or ("h" in letters) != ("a" in letters):
        raise Differs(f"{call.name}() with this format", "Use a literal of y, M, d, H, m, s, S and X, or h with a")
    return letters
