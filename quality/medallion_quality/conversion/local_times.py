"""Spark SQL for local times around a change of the clocks, such as the start or end of summer time.

When the clocks go forward, some local times never occur. When they go back, some occur twice. An engine's cast silently
moves a time that never occurs, and takes the first of two. So within a day of a change, the instant is worked out again
from the clock reading: the date and time of day in the text, read as if it were UTC.

Two candidates are tried: the reading minus the zone's offset from before the change, and minus its offset from after
the change. A candidate is valid if the zone really has that offset at that instant. With no valid candidate the time
was skipped, and with two different ones it was repeated.

Instants, clock readings and offsets are all in microseconds here.
"""

import datetime as dt
import functools
import zoneinfo
from dataclasses import dataclass

from pyspark.sql import SparkSession

from medallion_quality import sail
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.steps import Conversion, Step
from medallion_quality.conversion.times import ISO_LOCAL_TIME, clock_reading, named_zone
from medallion_quality.spelling import literal

_DAY = 86_400_000_000
# Sail knows no summer time from 2100 on. For a later time, the offset is looked up in one of these years that has the
# same weekdays. They are late enough that every zone follows its final rules in them.
_SAIL_YEARS = range(2088, 2100)
_SAIL_END = int(dt.datetime(_SAIL_YEARS.stop, 1, 1, tzinfo=dt.UTC).timestamp()) * 1_000_000


@functools.cache
def changes_clocks(zone: str) -> bool:
    """Whether the zone has had more than one UTC offset since 1970. A zone that Python does not know counts as such."""
    try:
        rules = zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, OSError, ValueError):
        return True
    weeks = (dt.datetime(1970, 1, 1) + dt.timedelta(weeks=n) for n in range(100 * 52))
    return len(set(map(rules.utcoffset, weeks))) > 1


@dataclass(frozen=True)
class LocalTimes:
    """Builds the SQL that finds skipped and repeated local times, for one engine and its session's time `zone`."""

    zone: str
    on_sail: bool

    @classmethod
    def of(cls, spark: SparkSession) -> "LocalTimes":
        return cls(str(spark.conf.get("spark.sql.session.timeZone")), on_sail=sail.is_sail(spark))

    def may_be_skipped_or_repeated(self, options: Options) -> bool:
        """Whether a TIMESTAMP column with these options can have a local time that is skipped or repeated."""
        return options.zone_names or changes_clocks(options.timezone or self.zone)

    def checked(
        self, instant: str, text: str, options: Options, prefix: str, moves_skipped: bool = False
    ) -> Conversion:
        """A conversion that corrects `instant`, the engine's own reading of `text`, near a change of the clocks.

        A skipped time gives NULL, or with `moves_skipped` is moved forward as the clocks were. For a repeated time,
        `options.ambiguous` chooses the first instant, the second or NULL. The names of the intermediate columns start
        with `prefix`.
        """
        names = ("cast", "zone", "clock", "shift", "before", "after", "first", "second")
        cast, zone, clock, shift, offset_before, offset_after, first, second = (f"{prefix}_{name}" for name in names)
        steps: list[Step] = [{cast: f"unix_micros({instant})"}]
        column_zone = literal(options.timezone or self.zone)
        if options.zone_names:  # Only the name in a text that has converted is known to be a zone.
            steps.append({zone: f"coalesce(CASE WHEN {cast} IS NOT NULL THEN {named_zone(text)} END, {column_zone})"})
        else:
            zone = column_zone

        def offset(at: str) -> str:
            return _offset(f"{at} - {shift}" if self.on_sail else at, zone)

        def candidate(assumed_offset: str) -> str:
            """SQL: the instant of the clock reading with this offset, if the zone has that offset then."""
            at = f"{clock} - {assumed_offset}"
            return f"CASE WHEN {offset(at)} = {assumed_offset} THEN {at} END"

        needs_checking = _is_near_a_change(cast, zone)
        if self.on_sail:
            needs_checking = f"({cast} >= {_SAIL_END} OR {needs_checking})"
        # The clock reading is NULL for all other rows, which keep the engine's own instant.
        reading = {clock: f"CASE WHEN {needs_checking} THEN unix_micros({clock_reading(text, options)}) END"}
        if self.on_sail:
            reading[shift] = _shift_for_sail(cast)
        steps.append(reading)
        steps.append({offset_before: offset(f"{clock} - {_DAY}"), offset_after: offset(f"{clock} + {_DAY}")})
        steps.append({first: candidate(offset_before), second: candidate(offset_after)})

        # A date with no time of day means the start of that day, also where the clocks change at midnight.
        is_date = f"({clock} % {_DAY} = 0 AND NOT contains({text}, ':'))"
        is_skipped = f"({clock} IS NOT NULL AND {first} IS NULL AND {second} IS NULL AND NOT {is_date})"
        is_repeated = f"coalesce({first} != {second} AND NOT {is_date}, FALSE)"
        chosen = {None: first, "first": first, "second": second, "refuse": "NULL"}[options.ambiguous]
        if_skipped = f"{clock} - {offset_before}" if moves_skipped else "NULL"
        micros = (
            f"CASE WHEN {clock} IS NULL THEN {cast} WHEN {is_skipped} THEN {if_skipped} "
            f"WHEN {is_repeated} THEN {chosen} ELSE coalesce({first}, {second}, {clock} - {offset_before}) END"
        )
        return Conversion(_timestamp(micros), text, steps, is_skipped, is_repeated)

    def checked_in_json(self, value: str, text: str, prefix: str) -> Conversion:
        """A conversion that gives `value`, the array, map or struct read from the JSON `text`, if its times all exist.

        Every string in the JSON that looks like a local time is tested, whichever field it is in. If one is skipped,
        the whole value is NULL. Timestamps inside the value are not corrected, so on Sail it is also NULL if one is in
        summer time after 2099.
        """
        clocks, skipped, repeated, beyond_sail = (f"{prefix}_{n}" for n in ("clocks", "skipped", "repeated", "unknown"))
        clock, zone, pattern = f"{prefix}_each", literal(self.zone), literal(rf'"\s*({ISO_LOCAL_TIME})\s*"')
        reading = f"unix_micros({clock_reading(clock, Options())})"
        readings = f"transform(regexp_extract_all({text}, {pattern}, 1), {clock} -> {reading})"
        offset_before, offset_after = (_offset(f"{clock} {sign} {_DAY}", zone) for sign in "-+")
        fits_before, fits_after = (
            f"{_offset(f'{clock} - {tried}', zone)} = {tried}" for tried in (offset_before, offset_after)
        )
        tests = {
            skipped: f"NOT ({fits_before} OR {fits_after}) AND {clock} % {_DAY} != 0",  # Midnight may be a date.
            repeated: f"{offset_before} != {offset_after} AND {fits_before} AND {fits_after}",
            beyond_sail: "FALSE",
        }
        if self.on_sail:
            in_known_year = f"{clock} - {_shift_for_sail(clock)}"
            differs = " OR ".join(
                f"{_offset(f'{in_known_year} {sign} {_DAY}', zone)} != {offset_before}" for sign in "-+"
            )
            tests[beyond_sail] = f"{clock} >= {_SAIL_END} AND ({differs})"
        found = {name: f"coalesce(exists({clocks}, {clock} -> {test}), FALSE)" for name, test in tests.items()}
        value = f"CASE WHEN NOT ({skipped} OR {beyond_sail}) THEN {value} END"
        return Conversion(value, text, [{clocks: readings}, found], skipped, repeated)

    def is_repeated(self, timestamp: str) -> str:
        """SQL: the local time of a TIMESTAMP occurs twice."""
        instant, zone = f"unix_micros({timestamp})", literal(self.zone)
        went_back = f"({_offset(f'{instant} - {_DAY}', zone)} - {_offset(f'{instant} + {_DAY}', zone)})"
        earlier, later = (_offset(f"{instant} {sign} {went_back}", zone) for sign in "-+")
        return f"({went_back} > 0 AND {earlier} != {later})"


def _is_near_a_change(instant: str, zone: str) -> str:
    return f"{_offset(f'{instant} - {_DAY}', zone)} != {_offset(f'{instant} + {_DAY}', zone)}"


def _offset(instant: str, zone: str) -> str:
    """SQL: how far the zone's clocks are ahead of UTC at an instant."""
    return f"(unix_micros(from_utc_timestamp({_timestamp(instant)}, {zone})) - ({instant}))"


def _timestamp(micros: str) -> str:
    return f"CAST(timestamp_micros({micros}) AS TIMESTAMP)"


def _shift_for_sail(instant: str) -> str:
    """SQL: how far to move an instant back to reach a year that Sail knows and that has the same weekdays.

    It is zero before 2100. Summer time starts and ends by weekday, so the zone's offset is the same in both years.
    """
    # Years are compared by their 1 March, which is after any leap day. Days are counted from the first of these dates.
    marches = [dt.date(year, 3, 1) for year in _SAIL_YEARS]
    days_to_marches = [(march - marches[0]).days for march in marches]
    known_by_weekday = {days % 7: days for days in days_to_marches}
    year = f"least(year({_timestamp(f'greatest({instant}, {_SAIL_END})')}), 9999)"
    days = f"CAST(datediff(make_date({year}, 3, 1), {literal(marches[0])}) AS BIGINT)"
    cases = " ".join(f"WHEN {weekday} THEN {known}" for weekday, known in known_by_weekday.items())
    known_days = f"CASE {days} % 7 {cases} END"
    return f"CASE WHEN {instant} >= {_SAIL_END} THEN ({days} - {known_days}) * {_DAY} ELSE 0 END"
