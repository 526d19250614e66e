"""Spark SQL that reads text as a date or a timestamp: in ISO 8601, or in a column's own formats.

A time's zone is the first of these that exists: the zone in the value itself, a zone that its format states as fixed
text, the column's `timezone`, and the pipeline's zone. A zone is applied by appending it to the text. That way the
engine never reads the time in the pipeline's zone, where it might fall in an hour that the clocks skip.

Each accepted spelling gives one attempt: SQL that is NULL if the text is not spelled that way. The first attempt that
is not NULL is the result.
"""

from dataclasses import replace

from pyspark.sql import types as T

from medallion_quality.conversion import time_formats
from medallion_quality.conversion.counted_times import serial_date
from medallion_quality.conversion.options import ISO, Options
from medallion_quality.conversion.text import escaped, first_of, matches, matches_padded, stripped
from medallion_quality.spelling import literal, type_name

DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_DATE = DATE + r"(?:[T ]00:00(?::00(?:\.0+)?)?)?"
_HOURS_AND_MINUTES = r"[T ](?:[01][0-9]|2[0-3]):[0-9]{2}"
_SECONDS = r":[0-5][0-9](?:[.,][0-9]{1,9})?"
_OFFSET = r"(?:Z| ?[+-](?:0[0-9]|1[0-7])(?::?[0-5][0-9])?)"
ISO_LOCAL_TIME = f"{DATE}(?:{_HOURS_AND_MINUTES}(?:{_SECONDS})?)?"
ISO_INSTANT = f"{DATE}(?:{_HOURS_AND_MINUTES}(?:{_SECONDS})?{_OFFSET}?)?"
# Abbreviations are left out: CST and IST each name several zones.
ZONE_NAME = "UTC|GMT|(?:Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific)(?:/[A-Z][A-Za-z_-]+)+"
_ISO_FIELDS = ("yyyy", "MM", "dd", "HH", "mm", "ss")
# The regular expression for each token of a date pattern. A key such as "y+" stands for any number of that letter.
_FIELD_REGEXES = {
    "[": "(?:",
    "]": ")?",
    "yy": "[0-9]{2}",
    "y+": "[1-9][0-9]{3}",
    **dict.fromkeys("Mdh", "[0-9]{1,2}"),
    **dict.fromkeys(("MM", "dd", "hh"), "[0-9]{2}"),
    "MMM": "[A-Za-z]{3}",
    "MMMM": "(?:[A-Za-z]{4,9}|[Mm][Aa][Yy])",
    "H": "(?:[01]?[0-9]|2[0-3])",
    "HH": "(?:[01][0-9]|2[0-3])",
    **dict.fromkeys("ms", "[0-5]?[0-9]"),
    **dict.fromkeys(("mm", "ss"), "[0-5][0-9]"),
    "S+": "[0-9]{1,9}",
    "a": "[AaPp][Mm]",
    "VV": "[^ ]+",
    **dict.fromkeys(("X+", "x+", "Z+"), "(?:Z|[+-](?:0[0-9]|1[0-7])(?::?[0-5][0-9])?)"),
}


def time(text: str, kind: T.DataType, options: Options) -> str:
    """SQL: the date or time that the text spells in the first format that fits it, or NULL."""
    attempts = []
    for pattern in options.formats or (ISO,):
        if pattern == ISO:
            attempts += _iso_attempts(text, kind, options)
        else:
            for variant in _variants(pattern, kind, options):
                attempts += _format_attempts(text, kind, variant, options)
    return first_of(attempts)


def clock_reading(text: str, options: Options) -> str:
    """SQL: the date and time of day in the text, read as if they were in UTC.

    It is NULL if the text is no time, or if the text or its format gives a UTC offset.
    """
    in_utc, kind = replace(options, timezone="UTC", zone_names=False), T.TimestampType()
    if options.zone_names:
        text = f"regexp_replace({stripped(text)}, {literal(f' (?:{ZONE_NAME})$')}, '')"
    attempts = []
    for pattern in options.formats or (ISO,):
        if pattern == ISO:
            reading = _iso_in_zone(text, literal("UTC"))
            attempts.append(f"CASE WHEN {matches_padded(text, ISO_LOCAL_TIME)} THEN {reading} END")
            continue
        for variant in time_formats.variants(pattern):
            if not (time_formats.has_offset(variant) or time_formats.spelled_offset(variant)):
                attempts += _format_attempts(text, kind, variant, in_utc)
    if options.serial_dates:
        attempts.append(serial_date(text, kind, options.serial_dates, in_utc))
    return first_of(attempts or ["CAST(NULL AS TIMESTAMP)"])


def named_zone(text: str) -> str:
    """SQL: the name of a zone that the text ends in, or NULL."""
    return f"nullif(regexp_extract({stripped(text)}, {literal(f' ({ZONE_NAME})$')}, 1), '')"


def _iso_attempts(text: str, kind: T.DataType, options: Options) -> list[str]:
    attempts = []
    if options.timezone:
        local = _iso_in_zone(text, literal(options.timezone))
        attempts.append(f"CASE WHEN {matches_padded(text, ISO_LOCAL_TIME)} THEN {local} ELSE {_iso(text, kind)} END")
    else:
        attempts.append(_iso(text, kind))
    if options.zone_names:
        before_name = f"regexp_replace({stripped(text)}, ' [^ ]+$', '')"
        has_name = matches_padded(text, f"{ISO_LOCAL_TIME} (?:{ZONE_NAME})")
        attempts.append(f"CASE WHEN {has_name} THEN {_iso_in_zone(before_name, _last_word(text))} END")
    return attempts


def _iso(text: str, kind: T.DataType) -> str:
    """SQL: the value of an ISO 8601 text. The usual spelling is cast as it is, and the others are rewritten first."""
    stripped_text = stripped(text)
    usual = "[1-9]" + DATE.replace("{4}", "{3}")  # A date whose year has no leading zero.
    if isinstance(kind, T.DateType):
        accepted, rewritten = ISO_DATE, f"substr({stripped_text}, 1, 10)"
    else:
        usual += r"[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?"
        accepted, rewritten = ISO_LOCAL_TIME, _castable(stripped_text)
    if isinstance(kind, T.TimestampType):
        usual += "(?:Z|[+-](?:0[0-9]|1[0-7]):[0-5][0-9])?"
        accepted = ISO_INSTANT
    unusual = f"{matches_padded(text, accepted)} AND NOT startswith({stripped_text}, '0000')"
    cases = f"WHEN {matches(text, usual)} THEN {text} WHEN {unusual} THEN {rewritten}"
    return f"try_cast(CASE {cases} END AS {type_name(kind)})"


def _iso_in_zone(text: str, zone: str) -> str:
    """SQL: the instant of an ISO 8601 time that has no offset, read in `zone`. A date alone means midnight."""
    stripped_text = stripped(text)
    with_clock = f"regexp_replace({stripped_text}, '^(.{{10}})$', '$1 00:00')"
    zoned = f"concat({_castable(with_clock)}, ' ', {zone})"
    return f"try_cast(CASE WHEN NOT startswith({stripped_text}, '0000') THEN {zoned} END AS TIMESTAMP)"


def _castable(text: str) -> str:
    """SQL: an ISO 8601 time that all engines cast alike: with seconds, a decimal point, no space before an offset."""
    with_seconds = f"regexp_replace({text}, '^(.{{16}})([^:].*)?$', '$1:00$2')"
    return f"replace(regexp_replace({with_seconds}, ' ([+-])', '$1'), ',', '.')"


def _variants(pattern: str, kind: T.DataType, options: Options) -> list[str]:
    """The patterns to try for one format.

    Its [optional] parts are left to the engine, unless the zone or the century may depend on which of them a value has.
    Then there is one pattern for each combination.
    """
    if options.timezone or options.zone_names or options.century_start or isinstance(kind, T.TimestampNTZType):
        return time_formats.variants(pattern)
    if time_formats.spelled_offset(pattern):
        return time_formats.variants(pattern)
    return [pattern]


def _format_attempts(text: str, kind: T.DataType, pattern: str, options: Options) -> list[str]:
    """The attempts for one date pattern: the pattern itself and, with `zone_names`, the pattern followed by a zone."""
    regex = format_regex(pattern)
    is_local = not time_formats.has_offset(pattern)
    spelled_offset = time_formats.spelled_offset(pattern)
    stripped_text = stripped(text)
    if is_local and spelled_offset and isinstance(kind, T.TimestampType):
        value = parsed(f"concat({stripped_text}, ' {spelled_offset}')", kind, f"{pattern} XXX", options)
    elif is_local and options.timezone:
        value = parsed(f"concat({stripped_text}, ' ', {literal(options.timezone)})", kind, f"{pattern} VV", options)
    else:
        value = parsed(stripped_text, kind, pattern, options)
    cases = f"WHEN {matches_padded(text, regex)} THEN {value}"
    if not (spelled_offset or options.timezone) and (in_iso := _reordered_as_iso(text, kind, pattern)):
        cases = f"WHEN {matches(text, regex)} THEN try_cast({in_iso} AS {type_name(kind)}) {cases}"
    attempts = [f"CASE {cases} END"]
    if options.zone_names and is_local and not spelled_offset:
        has_name = matches_padded(text, f"{regex} (?:{ZONE_NAME})")
        # In a format, Spark takes a zone's name in any case and Sail does not. Their casts agree.
        is_known = f"try_cast(concat('2000-01-01 00:00:00 ', {_last_word(text)}) AS TIMESTAMP) IS NOT NULL"
        attempts.append(
            f"CASE WHEN {has_name} AND {is_known} THEN {parsed(stripped_text, kind, f'{pattern} VV', options)} END"
        )
    return attempts


def _reordered_as_iso(text: str, kind: T.DataType, pattern: str) -> str | None:
    """SQL: a text that matches the pattern, with its fields moved into ISO 8601 order, because a cast is faster.

    Returns None unless the pattern has yyyy, MM and dd, perhaps HH and mm, and perhaps ss, each once and none optional.
    """
    fields, position = {}, 1
    for token in time_formats.tokens(pattern):
        is_field = time_formats.is_field(token)
        if token in fields or token in "[]":
            return None
        if is_field:
            fields[token] = f"substr({text}, {position}, {len(token)})"
        position += len(token if is_field else time_formats.literal_text(token))
    if set(fields) != set(_ISO_FIELDS[: len(fields)]) or len(fields) not in (3, 5, 6):
        return None
    year, month, day, hour, minute, second = (fields.get(name, "'00'") for name in _ISO_FIELDS)
    if isinstance(kind, T.DateType):
        return f"concat_ws('-', {year}, {month}, {day})" if len(fields) == 3 else None
    return f"concat({year}, '-', {month}, '-', {day}, ' ', {hour}, ':', {minute}, ':', {second})"


def parsed(text: str, kind: T.DataType, pattern: str, options: Options) -> str:
    """SQL: the value of a text that is known to match the pattern."""
    if options.century_start and time_formats.has_short_year(pattern):
        text, pattern = _with_century(text, pattern, options.century_start)
    instant = f"try_to_timestamp({text}, {literal(pattern)})"
    if not isinstance(kind, T.TimestampNTZType):
        return f"CAST({instant} AS {type_name(kind)})"
    if time_formats.has_offset(pattern):
        return f"to_timestamp_ntz({instant})"
    # to_timestamp_ntz keeps the clock as it is written, but has no try_ form.
    return f"to_timestamp_ntz(CASE WHEN {instant} IS NOT NULL THEN {text} END, {literal(pattern)})"


def _with_century(text: str, pattern: str, century_start: int) -> tuple[str, str]:
    """SQL for the text with its two-digit year written in full, and the pattern that reads that text.

    With a `century_start` of 1950, the year 50 becomes 1950 and the year 49 becomes 2049.
    """
    tokens = time_formats.tokens(pattern)
    position = tokens.index("yy")
    before, after = tokens[:position], tokens[position + 1 :]
    halves = literal(rf"\A({_regex_for(before)})([0-9]{{2}}{_regex_for(after)})\z")
    head, from_year = f"regexp_extract({text}, {halves}, 1)", f"regexp_extract({text}, {halves}, 2)"
    hundreds, first_year = divmod(century_start, 100)
    century = f"CASE WHEN {from_year} >= '{first_year:02}' THEN '{hundreds}' ELSE '{hundreds + 1}' END"
    return f"concat({head}, {century}, {from_year})", "".join([*before, "yyyy", *after])


def _last_word(text: str) -> str:
    return f"regexp_extract({stripped(text)}, '[^ ]+$', 0)"


def format_regex(pattern: str) -> str:
    """A regular expression for the texts that a date pattern describes."""
    return _regex_for(time_formats.tokens(pattern))


def _regex_for(tokens: list[str]) -> str:
    """A regular expression for the texts that a date pattern's tokens describe.

    Testing it first also saves time, because Spark throws an exception for each text that does not fit a pattern.
    """
    regex = ""
    for token in tokens:
        if time_formats.is_field(token) or token in "[]":
            regex += _FIELD_REGEXES.get(token) or _FIELD_REGEXES.get(token[0] + "+", "[0-9]+")
        else:
            regex += escaped(time_formats.literal_text(token))
    return regex
