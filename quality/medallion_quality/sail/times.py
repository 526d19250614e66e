"""Dates and timestamps on Sail. Spark counts days on the local clock, where Sail counts 24 hours."""

import re

from pyspark.sql import types as T

from medallion_quality.sail import casts, zones
from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, slot, unless
from medallion_quality.sail.operands import converted
from medallion_quality.spelling import type_name

_PER_DAY = {"HOUR": 24, "MINUTE": 24 * 60, "SECOND": 24 * 60 * 60}
_PARTS = "year quarter month week day doy hour minute second".split()
_MICROS = {"unix_seconds": 1_000_000, "unix_millis": 1000}


def operator(call: Call) -> Correction:
    """Arithmetic on dates, timestamps and intervals."""
    left, right = (operand.kind for operand in call.operands)
    if isinstance(left, casts.TIMES) and isinstance(right, casts.TIMES):
        if isinstance(left, T.DateType) and isinstance(right, T.DateType):
            raise Differs("one date minus another", "Use datediff()")
        return Correction(_on_the_clock(call, 0, 1))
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
    if isinstance(left, T.AnsiIntervalType) and casts.alike(left, right) and call.name in ("+", "-"):
        return Correction()
    raise Differs(f"{type_name(left)} {call.name} {type_name(right)}")


def _on_the_clock(call: Call, *positions: int) -> dict[int, str]:
    """These operands as what the local clock shows. Spark first makes a TIMESTAMP of each, unless none has a zone."""
    kinds = {n: call.operands[n].kind for n in positions}
    is_zoned = call.name != "-" or any(isinstance(kind, T.TimestampType) for kind in kinds.values())
    if not is_zoned:
        return {n: casts.cast(OPERAND, kind, T.TimestampNTZType()) for n, kind in kinds.items()}
    instants = converted(call, "S" if positions[0] == 0 else "AS")
    return {n: f"to_timestamp_ntz({instants[n]})" for n in positions}


def _shifted_timestamp(call: Call) -> Correction:
    written = re.fullmatch(r"-?(\d+) (DAY|WEEK|HOUR|MINUTE|SECOND)S?", str(call.operands[1].constant))
    in_days = isinstance(call.operands[1].kind, T.YearMonthIntervalType) or (written and written[2] in ("DAY", "WEEK"))
    if zones.is_fixed(call.zone) or (written and not in_days and int(written[1]) < _PER_DAY[written[2]]):
        return Correction({0: zones.labelled(OPERAND)})
    start = {0: zones.local(OPERAND, call.zone)}
    on_the_clock = f"to_timestamp_ntz({slot(0)}) {call.name} {slot(1)}"
    by_hours = zones.checked(CALL, call.zone)
    if in_days:
        clocks_changed = f"to_timestamp_ntz({CALL}) != {on_the_clock}"
        shifted = f"CASE WHEN {clocks_changed} THEN CAST({on_the_clock} AS TIMESTAMP) ELSE {by_hours} END"
        return Correction(start, shifted)
    clocks_changed = f"to_timestamp_ntz({by_hours}) != {on_the_clock}"
    return Correction(start, unless(clocks_changed, "an interval that spans a change of the clocks"))


def difference(call: Call) -> Correction:
    """datediff(end, start) in days, and timestampdiff(unit, start, end)."""
    if len(call.operands) != 3:
        return Correction(converted(call, "D"), f"CAST({CALL} AS INT)")
    # In days and longer units, Sail leaves out the time of day.
    are_dates = all(isinstance(operand.kind, T.DateType) for operand in call.operands[1:])
    if not are_dates and str(call.operands[0].constant).upper() not in _PER_DAY:
        raise Differs(f"{call.name}() of timestamps in this unit", "Use HOUR, MINUTE or SECOND, or cast both to DATE")
    return Correction(_on_the_clock(call, 1, 2))


def months_between(call: Call) -> Correction:
    """Spark counts the time since midnight as it passed, and Sail as the clock shows it."""
    if zones.is_fixed(call.zone):
        return Correction(converted(call, "SSA"))
    if not all(isinstance(operand.kind, T.DateType) for operand in call.operands[:2]):
        raise Differs(f"months_between() of anything but dates, in {call.zone}", "Cast them to DATE")
    return Correction()


def part(call: Call) -> Correction:
    """extract() and date_part()."""
    unit = str(call.operands[0].constant).lower()
    if unit in ("dow", "dayofweek"):
        return Correction(converted(call, "AD"), f"dayofweek({slot(1)})")
    if unit not in _PARTS or not isinstance(call.operands[1].kind, casts.TIMES):
        raise Differs(f"extracting {unit.upper()} from {type_name(call.operands[1].kind)}")
    return Correction(converted(call, "AC" if unit in ("hour", "minute", "second") else "AD"))


def weekday(call: Call) -> Correction:
    """Sail gives -1 for Sunday."""
    return Correction(converted(call, "D"), f"pmod({CALL}, 7)")


def truncated_date(call: Call) -> Correction:
    if str(call.operands[1].constant).lower() not in "year quarter month week".split() + "yyyy yy mon mm".split():
        raise Differs("trunc() to anything but a year, quarter, month or week", "Use date_trunc()")
    return Correction(converted(call, "DT"))


def truncated_timestamp(call: Call) -> Correction:
    """The start of a year, a quarter or a week can be in another season than the operand."""
    keeps_season = str(call.operands[0].constant).lower() in ("month", "day", "hour", "minute", "second")
    return Correction(converted(call, "TS"), CALL if keeps_season else zones.checked(CALL, call.zone))


def from_number(call: Call) -> Correction:
    """timestamp_seconds() and its relatives."""
    if not isinstance(call.operands[0].kind, T.IntegralType):
        raise Differs(f"{call.name}() of anything but a whole number", "Use timestamp_micros() of a BIGINT")
    return Correction(whole=zones.labelled(CALL))


def to_number(call: Call) -> Correction:
    """unix_seconds() and unix_millis()."""
    if not isinstance(call.operands[0].kind, T.TimestampType):
        raise Differs(f"{call.name}() of {type_name(call.operands[0].kind)}", "Cast it to TIMESTAMP")
    return Correction(whole=casts.since_1970(slot(0), _MICROS[call.name]))


def from_parts(call: Call) -> Correction:
    """make_timestamp(), whose seventh operand is a zone."""
    zone = _named_zone(call, 6) if call.operands[6:] else call.zone
    return Correction(converted(call, "IIIIIA"), zones.checked(zones.labelled(CALL), zone))


def moved_from_utc(call: Call) -> Correction:
    """from_utc_timestamp() and to_utc_timestamp()."""
    instant = casts.cast(OPERAND, call.operands[0].kind, T.TimestampType(), zone=call.zone)
    return Correction({0: zones.checked(instant, _named_zone(call, 1))}, zones.labelled(CALL))


def moved_between_zones(call: Call) -> Correction:
    """convert_timezone(), which starts from the session's zone unless it is given two."""
    last = len(call.operands) - 1
    named = [_named_zone(call, position) for position in range(last)] + [call.zone] * (last == 1)
    clock = casts.cast(OPERAND, call.operands[last].kind, T.TimestampNTZType(), zone=call.zone)
    return Correction({last: zones.checked(clock, max(named, key=zones.has_summer_time))})


def _named_zone(call: Call, position: int) -> str:
    """A zone that is not a literal could be any, so it is taken to have summer time."""
    return str(call.operands[position].constant or "unknown")


def formatted(call: Call) -> Correction:
    """date_format() and from_unixtime()."""
    pattern = call.operands[1].constant if call.operands[1:] else ""
    if not isinstance(pattern, str) or re.search("[zvO]", re.sub("'[^']*'", "", pattern)):
        raise Differs(f"{call.name}() with a zone's name, or a format that is not a literal", "Use XXX or VV")
    if call.name == "date_format":
        return Correction(converted(call, "ST"))
    seconds = converted(call, "IT").get(0, OPERAND)
    instant = zones.local(f"timestamp_seconds(CAST({seconds} AS BIGINT))", call.zone)
    return Correction({0: instant}, f"date_format({slot(0)}, {slot(1) if pattern else repr('yyyy-MM-dd HH:mm:ss')})")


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
        return Correction(whole=casts.cast(slot(0), source, target, verb, call.zone))
    letters = _format_letters(call)
    if not isinstance(source, (*casts.TEXTS, T.IntegralType)):
        raise Differs(f"{call.name}() of a {type_name(source)} with a format", "Leave out the format")
    if "X" in letters and not isinstance(target, T.TimestampType):
        raise Differs(f"{call.name}() with an offset in its format", "Use to_timestamp() and a cast")
    is_instant = isinstance(target, T.TimestampType)
    return Correction(converted(call, "T"), zones.local(CALL, call.zone) if is_instant else CALL)


def _parsed_type(name: str) -> T.DataType:
    if name.endswith("date"):
        return T.DateType()
    return T.TimestampNTZType() if name.endswith("ntz") else T.TimestampType()


def _unix_timestamp(call: Call) -> Correction:
    source = call.operands[0].kind
    if isinstance(source, casts.TIMES):
        instant = casts.cast(slot(0), source, T.TimestampType(), zone=call.zone)
    else:
        if call.operands[1:]:
            _format_letters(call)
        pattern = slot(1) if call.operands[1:] else "'yyyy-MM-dd HH:mm:ss'"
        instant = zones.checked(
            f"to_timestamp({converted(call, 'T').get(0, OPERAND).replace(OPERAND, slot(0))}, {pattern})", call.zone
        )
    return Correction(whole=f"unix_seconds({instant})")


def _format_letters(call: Call) -> set[str]:
    pattern = call.operands[1].constant
    letters = set(re.findall("[a-zA-Z]", re.sub("'[^']*'", "", str(pattern))))
    if not isinstance(pattern, str) or not letters <= set("yMdHhmsSaX") or ("h" in letters) != ("a" in letters):
        raise Differs(f"{call.name}() with this format", "Use a literal of y, M, d, H, m, s, S and X, or h with a")
    return letters
