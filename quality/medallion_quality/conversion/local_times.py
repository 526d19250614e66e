"""Spark SQL for local times around a change of the clocks.

When the clocks go forward, some local times never occur. When they go back, some occur twice. An engine's cast moves
the former and takes the first of the latter, and says nothing. So within a day of a change, the time is worked out
again from the clock reading in the text: once with the offset from before the change, and once with that from after
it. Each result stands only if the zone has that offset then, which leaves no instant, one, or two.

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
# Sail knows no summer time from 2100 on. These last years before then have every layout of the calendar, and in them
# all zones follow the rules that they keep for good.
_SAIL_YEARS = range(2088, 2100)
_SAIL_END = int(dt.datetime(_SAIL_YEARS.stop, 1, 1, tzinfo=dt.UTC).timestamp()) * 1_000_000


@functools.cache
def changes_clocks(zone: str) -> bool:
    """Whether the zone has had more than one offset since 1970. One that Python does not know may have."""
    try:
        rules = zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, OSError, ValueError):
        return True
    weeks = (dt.datetime(1970, 1, 1) + dt.timedelta(weeks=n) for n in range(100 * 52))
    return len(set(map(rules.utcoffset, weeks))) > 1


@dataclass(frozen=True)
class LocalTimes:
    """How one engine reads local times. `zone` is that of its session."""

    zone: str
    on_sail: bool

    @classmethod
    def of(cls, spark: SparkSession) -> "LocalTimes":
        return cls(str(spark.conf.get("spark.sql.session.timeZone")), on_sail=sail.is_sail(spark))

    def may_be_unclear(self, options: Options) -> bool:
        """Whether a TIMESTAMP with these settings can have a local time that does not occur exactly once."""
        return options.zone_names or changes_clocks(options.timezone or self.zone)

    def checked(self, instant: str, text: str, options: Options, prefix: str) -> Conversion:
        """The engine's `instant` for a text, or NULL if that is a local time that the clocks skip.

        Of a time that they repeat, `options.ambiguous` chooses. The names of the steps start with `prefix`.
        """
        names = ("cast", "zone", "clock", "shift", "before", "after", "first", "second")
        cast, zone, clock, shift, before, after, first, second = (f"{prefix}_{name}" for name in names)
        steps: list[Step] = [{cast: f"unix_micros({instant})"}]
        own_zone = literal(options.timezone or self.zone)
        if options.zone_names:  # Only the name in a text that has converted is known to be a zone.
            steps.append({zone: f"coalesce(CASE WHEN {cast} IS NOT NULL THEN {named_zone(text)} END, {own_zone})"})
        else:
            zone = own_zone

        def offset(at: str) -> str:
            return _offset(f"{at} - {shift}" if self.on_sail else at, zone)

        is_doubtful = _is_near_a_change(cast, zone)
        if self.on_sail:
            is_doubtful = f"({cast} >= {_SAIL_END} OR {is_doubtful})"
        reading = {clock: f"CASE WHEN {is_doubtful} THEN unix_micros({clock_reading(text, options)}) END"}
        steps.append(reading | ({shift: _shift_for_sail(cast)} if self.on_sail else {}))
        steps.append({before: offset(f"{clock} - {_DAY}"), after: offset(f"{clock} + {_DAY}")})
        steps.append(
            {
                name: f"CASE WHEN {offset(f'{clock} - {tried}')} = {tried} THEN {clock} - {tried} END"
                for name, tried in ((first, before), (second, after))
            }
        )

        # A date with no clock means the start of that day, also where the clocks change at midnight.
        is_date = f"({clock} % {_DAY} = 0 AND NOT contains({text}, ':'))"
        is_skipped = f"({clock} IS NOT NULL AND {first} IS NULL AND {second} IS NULL AND NOT {is_date})"
        is_repeated = f"coalesce({first} != {second} AND NOT {is_date}, FALSE)"
        chosen = {None: first, "first": first, "second": second, "refuse": "NULL"}[options.ambiguous]
        micros = (
            f"CASE WHEN {clock} IS NULL THEN {cast} WHEN {is_skipped} THEN NULL WHEN {is_repeated} THEN {chosen} "
            f"ELSE coalesce({first}, {second}, {clock} - {before}) END"
        )
        return Conversion(_timestamp(micros), text, steps, is_skipped, is_repeated)

    def checked_in_json(self, value: str, text: str, prefix: str) -> Conversion:
        """The nested `value` of a JSON text, or NULL if a string in it is a local time that the clocks skip.

        Every string that spells a local time counts, whichever field it is in. No member is put right, so on Sail the
        value is also NULL if it has summer time after 2099.
        """
        clocks, skipped, repeated, unknown = (f"{prefix}_{n}" for n in ("clocks", "skipped", "repeated", "unknown"))
        each, zone, pattern = f"{prefix}_each", literal(self.zone), literal(rf'"\s*({ISO_LOCAL_TIME})\s*"')
        reading = f"unix_micros({clock_reading(each, Options())})"
        readings = f"transform(regexp_extract_all({text}, {pattern}, 1), {each} -> {reading})"
        before, after = (_offset(f"{each} {sign} {_DAY}", zone) for sign in "-+")
        fits_before, fits_after = (f"{_offset(f'{each} - {tried}', zone)} = {tried}" for tried in (before, after))
        tests = {
            skipped: f"NOT ({fits_before} OR {fits_after}) AND {each} % {_DAY} != 0",  # Midnight may be a date.
            repeated: f"{before} != {after} AND {fits_before} AND {fits_after}",
            unknown: "FALSE",
        }
        if self.on_sail:
            twin = f"{each} - {_shift_for_sail(each)}"
            differs = " OR ".join(f"{_offset(f'{twin} {sign} {_DAY}', zone)} != {before}" for sign in "-+")
            tests[unknown] = f"{each} >= {_SAIL_END} AND ({differs})"
        found = {name: f"coalesce(exists({clocks}, {each} -> {test}), FALSE)" for name, test in tests.items()}
        value = f"CASE WHEN NOT ({skipped} OR {unknown}) THEN {value} END"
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
    """SQL: how far back from an instant Sail knows a year in which the same dates are Sundays. Zero before 2100."""
    marches = [dt.date(year, 3, 1) for year in _SAIL_YEARS]  # After any leap day.
    twins = {days % 7: days for days in ((march - marches[0]).days for march in marches)}
    year = f"least(year({_timestamp(f'greatest({instant}, {_SAIL_END})')}), 9999)"
    days = f"CAST(datediff(make_date({year}, 3, 1), {literal(marches[0])}) AS BIGINT)"
    twin = f"CASE {days} % 7 {' '.join(f'WHEN {rest} THEN {twin}' for rest, twin in twins.items())} END"
    return f"CASE WHEN {instant} >= {_SAIL_END} THEN ({days} - {twin}) * {_DAY} ELSE 0 END"
