"""The expressions on which Sail and Spark are compared, generated from a template for each way to call a function.

A hole such as `{number}` stands for each of the arguments that ARGUMENTS lists under that name. Templates are listed
under the hole that their result can fill, which is how they are nested in each other.
"""

import itertools
import random
import re
from dataclasses import dataclass

from sail_comparison.samples import COLUMNS

ZONES = ["America/New_York", "Asia/Tokyo", "Australia/Sydney", "America/Sao_Paulo", "UTC"]

# The first argument of each list is the usual one.
_NUMBERS = "i32 f64 money i64 wide f32 i8 i16 digits 2 2.5 NULL".split()
_TIMES = [
    *"stamp day clock iso far_stamp far_day far_clock far_iso".split(),
    *["TIMESTAMP '2026-11-01 01:30:00'", "TIMESTAMP '2100-07-01 12:00:00'", "DATE '2026-03-08'", "'2026-07-05'"],
]
_ANY = "i32 f64 money words stamp day clock flag bytes ints pairs point i64 f32 wide i8 NULL".split()
ARGUMENTS = {
    "number": _NUMBERS,
    "index": ["1", "0", "3", "-1", "few"],
    "whole": "i32 i64 i8 i16 2".split(),
    "count": ["few", "2", "0", "-1", "CAST(few AS BIGINT)", "CAST(few AS DOUBLE)", "CAST(few AS STRING)", "NULL"],
    "seconds": ["secs", "few", "72000", "4118140800L", "digits", "money"],
    "text": "words lines i32 f64 money flag stamp day bytes NULL".split(),
    "piece": ["piece", "'a'", "''", "'an'", "few", "NULL"],
    "time": _TIMES,
    "written": ["written", "iso", "far_iso", "day", "stamp", "clock"],
    "boolean": ["flag", "NULL"],
    "array": ["ints", "doubles", "strings"],
    "json": ["json", "odd_json"],
    "any": _ANY,
    "castable": ["iso", *COLUMNS, "NULL", "2.5", "'7'"],
}
# These holes take literals, and all of those are tried in each run.
CHOICES = {
    "type": [
        *"TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL(5,2) DECIMAL(38,18) BOOLEAN STRING BINARY".split(),
        *"DATE TIMESTAMP TIMESTAMP_NTZ".split(),
    ],
    "unit": "year quarter month week day hour minute second".split(),
    "interval": ["1 DAY", "2 WEEKS", "1 MONTH", "1 YEAR", "90 MINUTES", "36 HOURS", "1 SECOND"],
    "zone": ["'Europe/Oslo'", "'UTC'", "'Asia/Kolkata'"],
    "pattern": [
        *r"(a) (\\w+) (\\d+)\\s (\\W) ^(.) (.)$ (?i)(A|K) (?s)a(.)".split(),
        *r"\\b(a) ([^a-c,]+?) (\\p{L}{2}) ([\\s.]) (a)|b".split(),
    ],
    "printed": [
        *["yyyy-MM-dd HH:mm:ss.SSSSSS", "d/M/yy H:m:s", "y D Q", "EEE EEEE MMM MMMM", "hh:mm a", "k K", "XXX Z x VV"],
        *["yyyyMMdd\\'T\\'SSS", "G QQQ LL F"],
    ],
    "parsed": [
        *["yyyy-MM-dd", "dd.MM.yyyy", "d.M.yyyy", "yyyyMMdd", "yyyy-MM", "M/d/yy H:mm", "d MMM yyyy"],
        *["yyyy-MM-dd HH:mm:ss", "yyyy-MM-dd HH:mm:ss.SSS", "yyyy-MM-dd\\'T\\'HH:mm:ssXXX", "MM/dd/yyyy hh:mm a"],
    ],
}


def _each(names, arguments):
    return [f"{name}({arguments})" for name in names.split()]


def _between(operators, hole):
    return [f"{hole} {operator} {hole}" for operator in operators.split()]


def _of_mixed_types(*templates):
    """Spark finds one type for the arguments of these, so they are tried on numbers, on times and on all types."""
    return [each.replace("{}", f"{{{hole}}}") for each in templates for hole in ("number", "time", "any")]


_COMPARISONS = [*_between("= != < <= > >= <=>", "{}"), "equal_null({}, {})", "{} IN ({}, {})", "{} BETWEEN {} AND {}"]
_ALTERNATIVES = [
    *_each("coalesce nvl ifnull nullif greatest least", "{}, {}"),
    *["if(flag, {}, {})", "nvl2(flag, {}, {})", "CASE WHEN flag THEN {} ELSE {} END"],
]
ROW_TEMPLATES = {
    "number": [
        *_between("+ - * / % div", "{number}"),
        *_each("mod pmod try_add try_subtract try_multiply try_divide pow power atan2 log", "{number}, {number}"),
        *_each("abs negative positive sign signum floor ceil ceiling round sqrt exp ln log log2 log10", "{number}"),
        *_each("sin cos tan asin acos atan radians degrees", "{number}"),
        *_each("tinyint smallint int bigint float double decimal", "{number}"),
        *["-{number}", "round({number}, 2)", "round({number}, 6)", "round({whole}, -1)", "pi()", "e()"],
        *_each("floor ceil ceiling", "{number}, 1"),
        *_between("& | ^", "{whole}"),
        "~{whole}",
        *[each.replace("{}", "{number}") for each in _ALTERNATIVES],
        *_each("length len char_length character_length octet_length ascii crc32", "{text}"),
        *["instr({text}, {piece})", "levenshtein({text}, {text})"],
        *_each("locate position", "{piece}, {text}"),
        *_each("locate position", "{piece}, {text}, {index}"),
        *_each("regexp_count regexp_instr", "{text}, '{pattern}'"),
        *["to_number(numeral, '999')", "to_number(numeral, 'S9.999')"],
        *_each("hash xxhash64", "{any}"),
        *_each("hash xxhash64", "words, i64"),
        *_each("year quarter month day dayofmonth dayofweek dayofyear weekofyear weekday hour minute second", "{time}"),
        *["extract({unit} FROM {time})", *_each("date_part datepart", "'{unit}', {time}")],
        *["extract(dow FROM {time})", "extract(doy FROM {time})"],
        *_each("datediff date_diff months_between", "{time}, {time}"),
        *["months_between({time}, {time}, FALSE)", *_each("timestampdiff datediff", "{unit}, {time}, {time}")],
        *["timestampdiff({unit}, day, day_2)", "months_between(day, day_2)"],
        *["timestampdiff(hour, {time}, {time})", "locate('an', {text}, {index})"],
        *_each("unix_micros unix_millis unix_seconds unix_timestamp to_unix_timestamp", "{time}"),
        *["unix_date(day)", *_each("unix_timestamp to_unix_timestamp", "{written}, '{parsed}'")],
        *_each("size cardinality array_size", "{array}"),
        *["size(pairs)", "array_position(ints, {number})", "array_position(strings, piece)", "point.x"],
        *["element_at(pairs, piece)", "try_element_at(pairs, piece)", "pairs['a']", "pairs[piece]"],
    ],
    "text": [
        *_each("upper ucase lower lcase initcap trim ltrim rtrim btrim reverse soundex string", "{text}"),
        *_each("md5 sha1 sha hex", "{text}"),
        *["sha2({text}, 256)", "sha2({text}, 512)", "hex({number})"],
        *_each("trim ltrim rtrim", "{piece}, {text}"),
        *["btrim({text}, {piece})", "trim(LEADING {piece} FROM {text})", "{text} || {text}"],
        *["replace({text}, {piece})", *_each("replace translate", "{text}, {piece}, {piece}")],
        *["concat({text}, {text})", "concat_ws({piece}, {text}, {text})", "concat_ws('-', strings, words)"],
        *["concat_ws('-', {array})"],
        *_each("substring substr left right repeat lpad rpad", "{text}, {count}"),
        *_each("substring substr", "{text}, {count}, {count}"),
        *_each("lpad rpad", "{text}, {count}, {piece}"),
        *_each("split_part substring_index", "{text}, {piece}, {count}"),
        *["overlay({text}, {piece}, {index})", "overlay({text}, {piece}, {index}, {index})"],
        *["regexp_extract({text}, '{pattern}', 1)", "regexp_extract(words, '(a)(n)?', 2)"],
        *["regexp_substr({text}, '{pattern}')", "regexp_replace({text}, '{pattern}', '<$1\\\\$>')"],
        *["regexp_extract(words, '(a).')", "regexp_replace(words, ' *', '')"],
        "url_decode(url)",
        *[f"get_json_object({{json}}, '{path}')" for path in ("$.a", "$.a.b", "$.a[1]", "$[0]")],
        *["to_json(named_struct('v', {any}))", "to_json({array})", "to_json(pairs)"],
        *["array_join({array}, {piece})", "array_join({array}, ',', '?')", "typeof({any})", "current_timezone()"],
        *["date_format({time}, '{printed}')", "from_unixtime({seconds})", "from_unixtime({seconds}, '{printed}')"],
        *_each("dayname monthname", "{time}"),
    ],
    "time": [
        *_each("date timestamp to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz", "{written}"),
        *_each("to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz", "{written}, '{parsed}'"),
        *_each("timestamp_seconds timestamp_millis timestamp_micros timestamp to_timestamp", "{seconds}"),
        *["CAST({seconds} AS TIMESTAMP)", "try_to_timestamp({seconds})", "make_date(2024, {count}, {count})"],
        *["make_timestamp(2026, 3, 8, {count}, 30, 1.5)", "make_timestamp(2100, 7, 1, {count}, 0, 0)"],
        *["make_timestamp(2026, 11, 1, few, 30, 0, {zone})", "last_day({time})", "next_day({time}, 'Mon')"],
        *_each("date_add date_sub add_months", "{time}, {count}"),
        *["day + {count}", "day - {count}", "{time} + INTERVAL {interval}", "{time} - INTERVAL {interval}"],
        *["date_trunc('{unit}', {time})", "trunc({time}, '{unit}')"],
        *_each("from_utc_timestamp to_utc_timestamp", "{time}, {zone}"),
        *["convert_timezone({zone}, {time})", "convert_timezone('Asia/Tokyo', {zone}, {time})"],
        *[each.replace("{}", "{time}") for each in _ALTERNATIVES],
        *["from_json(json, 'a TIMESTAMP').a", "from_json(json, 'a DATE').a", "array({time}, {time})[1]"],
    ],
    "boolean": [
        *_of_mixed_types(*_COMPARISONS),
        *["f64 = 0", "f64 < 0", "f64 <=> 0", "f32 >= 0"],  # -0.0 equals 0.
        *["f64 IN (0, 1, 2, 3, 4)", "f32 IN (0, 1, 2, 3, 4)", "f32 IN (0.1F, 0F, 1F, 2F, 3F)"],
        *[*_between("AND OR", "{boolean}"), "NOT {boolean}", "boolean(numeral)", "isnan({number})"],
        *[*_each("isnull isnotnull", "{any}"), "{any} IS NULL"],
        *_each("contains startswith endswith", "{text}, {piece}"),
        *[f"{{text}} {verb} {like}" for verb in ("LIKE", "ILIKE") for like in ("'%a_'", r"'%\\%'", "'%SS%'", "piece")],
        *["{text} RLIKE '{pattern}'", *_each("regexp regexp_like", "{text}, '^a.*$'")],
        *["array_contains(ints, {number})", "array_contains(doubles, f64)", "array_contains(strings, piece)"],
        *_each("exists forall", "ints, x -> x > {number}"),
    ],
    "array": [
        *_each("array_distinct array_compact sort_array array_sort reverse", "{array}"),
        *["sort_array({array}, FALSE)", "slice({array}, {index}, {index})", "flatten(array({array}, {array}))"],
        *_each("array_union array_intersect array_except concat", "{array}, {array}"),
        *["array_remove(ints, {number})", "array_remove(strings, piece)", "array_remove(doubles, f64)"],
        *["filter(ints, x -> x > {number})", "transform(ints, x -> x * {number})", "transform(ints, (x, n) -> x + n)"],
        *["sequence(few, {count})", "sequence(1, 9, {count})", "map_keys(pairs)", "map_values(pairs)"],
        *["split({text}, '{pattern}')", "split({text}, ',', {count})", "regexp_extract_all({text}, '{pattern}', 1)"],
    ],
    "other": [
        *_each("CAST TRY_CAST", "{castable} AS {type}"),
        *[f"CAST({{array}} AS ARRAY<{kind}>)" for kind in ("BIGINT", "DOUBLE", "STRING")],
        *["CAST(point AS STRUCT<x: BIGINT, y: STRING>)", "CAST(point AS STRUCT<y: INT, x: STRING>)"],
        *["CAST(pairs AS MAP<STRING, BIGINT>)", "CAST({text} AS VARCHAR(3))", "CAST({text} AS CHAR(3))"],
        *[each.replace("{}", "{any}") for each in _ALTERNATIVES],
        *_of_mixed_types("array({}, {})", "map('a', {}, 'b', {})", "CASE {} WHEN {} THEN 1 ELSE 0 END"),
        *["struct({any}, id)", "named_struct('v', {any})", "map({any}, 1)", "map_entries(pairs)"],
        *_each("element_at try_element_at", "{array}, {count}"),
        "get({array}, {index})",
        *["{array}[{index}]", *_each("array_max array_min", "{array}")],
        *["{time} - {time}", "INTERVAL 1 DAY + INTERVAL 3 HOURS", "sequence(day, date_add(day, 2))"],
        *["unhex(numeral)", "unhex(hex(words))", "unbase64(words)", "str_to_map(url, '&', '=')", "str_to_map(words)"],
        *[f"from_json({{json}}, 'a {kind}')" for kind in "BIGINT DOUBLE STRING BOOLEAN ARRAY<BIGINT>".split()],
        *[f"from_json({{json}}, '{kind}')" for kind in ("MAP<STRING, STRING>", "ARRAY<BIGINT>", "a STRUCT<b: BIGINT>")],
        "CASE WHEN flag THEN 1 ELSE raise_error('no') END",
        # What differs from one run to the next is compared by its type and its range.
        *[f"{name}() BETWEEN 0 AND 1" for name in ("rand", "random")],
        *["typeof(randn())", "rand(7)", "randn(7)", "length(uuid())", "monotonically_increasing_id() >= 0"],
        *["current_date() = to_date(current_timestamp())", "hour(now()) = hour(current_timestamp())"],
        "unix_timestamp() - unix_seconds(now()) BETWEEN -5 AND 5",
    ],
}
_AGGREGATES = [
    *_each("sum avg mean stddev stddev_samp stddev_pop std variance var_samp var_pop median", "{number}"),
    *["corr(id * id, id + {count})", "percentile({number}, 0.25)", "percentile(few, array(0.1, 0.9))"],
    *[*_each("count min max", "{any}"), *_each("min_by max_by", "{any}, id"), "count(*)", "count(words, i32)"],
    *_each("count_if bool_and bool_or every any some", "{boolean}"),
]
GROUP_TEMPLATES = [
    *_AGGREGATES,
    *["count(DISTINCT {any})", "sum(DISTINCT {number})", "sum({number}) FILTER (WHERE flag)"],
    *[f"sort_array({name}({{any}}))" for name in ("collect_list", "collect_set", "array_agg")],
    # The order of a group's rows is not defined, so these get groups with only one value to choose.
    *[f"{name}(CASE WHEN id % 3 = 1 THEN {{any}} END, TRUE)" for name in ("first", "last", "any_value")],
    *["mode(CASE WHEN id % 3 = 1 THEN {any} END)", "mode(sign(id % 3))"],
]
_RANKS = ["rank", "dense_rank", "percent_rank", "cume_dist"]
_IN_ORDER = "OVER (PARTITION BY grp ORDER BY id)"
WINDOW_TEMPLATES = [
    *[f"{name}() OVER (PARTITION BY grp ORDER BY {{any}})" for name in _RANKS],
    "row_number() OVER (PARTITION BY grp ORDER BY {any} DESC, id)",
    *[f"{call} {_IN_ORDER}" for call in _each("first last first_value last_value lag lead", "{any}")],
    *[f"{call} {_IN_ORDER}" for call in _each("first last first_value last_value", "{any}, TRUE")],
    *[f"{call} {_IN_ORDER}" for call in _each("lag lead", "f64, 2, 2.5D")],
    *[f"{call} {_IN_ORDER}" for call in _each("lag lead", "{number}, 1, 0")],
    *[f"{call} {_IN_ORDER}" for call in ["ntile(2)", "nth_value({any}, 2)", *_AGGREGATES]],
    "sum({number}) OVER (PARTITION BY grp ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)",
]
# These functions make rows or groups, so the whole result of a query is compared.
QUERIES = [
    *[f"SELECT id, {call} FROM samples" for call in _each("explode explode_outer posexplode posexplode_outer", "ints")],
    *[f"SELECT id, {call} FROM samples" for call in _each("explode explode_outer posexplode", "pairs")],
    "SELECT id, inline(array(point, point_2)) FROM samples",
    "SELECT flag, few, grouping(flag), grouping_id(), count(*) FROM samples GROUP BY ROLLUP(flag, few)",
]

# What each result is put into, beside the calls that are drawn. These reveal a wrong type or zone.
_READERS = {
    "number": ["CAST({} AS STRING)", "{} / 3"],
    "text": ["concat({}, 'x')"],
    "time": ["to_date({})", "hour({})", "CAST({} AS STRING)", "date_trunc('day', {})", "{} < day_2"],
    "boolean": [],
    "array": ["size({})"],
}
_HOLE = re.compile(r"\{([a-z]{2,})\}")
_READS_ZONE = re.compile(r"stamp|time|day|clock|iso|written|date", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    """An expression to compare. `shape` is row, group or window: what it gives one value for, and from which rows."""

    sql: str
    shape: str
    template: str
    is_usual: bool = False


def cases(deep):
    """The cases for each time zone. Unless `deep`: each template with its usual arguments, and a part of the rest."""
    found = {}
    shapes = {
        "row": [template for templates in ROW_TEMPLATES.values() for template in templates],
        "group": GROUP_TEMPLATES,
        "window": WINDOW_TEMPLATES,
    }
    for shape, templates in shapes.items():
        for template in templates:
            for sql in _usual(template):
                found[sql] = Case(sql, shape, template, is_usual=True)
            for sql in _varied(template):
                found.setdefault(sql, Case(sql, shape, template))
    for template, sql in _nested():
        found.setdefault(sql, Case(sql, "row", template))
    by_zone = {zone: [] for zone in ZONES}
    for case in found.values():
        draw = random.Random(case.sql)
        is_drawn = draw.random() < 0.15
        if not (deep or case.is_usual or is_drawn):
            continue
        # New York shows most, since it is both behind UTC and changes its clocks.
        zones = [ZONES[0], draw.choice(ZONES[1:])] if _READS_ZONE.search(case.sql) else ZONES[:1]
        for zone in zones:
            by_zone[zone].append(case)
    return by_zone


def _filled(template, arguments):
    """The template with these arguments. Every other hole takes the second copy of its column."""
    names = (f"{each}_2" if n % 2 and each in COLUMNS else each for n, each in enumerate(arguments))
    return _HOLE.sub(lambda _: next(names), template)


def _first(holes):
    return [(ARGUMENTS | CHOICES)[hole][0] for hole in holes]


def _usual(template):
    """With the usual arguments, and each choice of a literal."""
    holes = _HOLE.findall(template)
    for arguments in itertools.product(*[CHOICES.get(hole) or ARGUMENTS[hole][:1] for hole in holes]):
        yield _filled(template, arguments)


def _varied(template):
    """With each argument in each hole, and in all the holes of its name at once. A cast is tried for every pair."""
    holes = _HOLE.findall(template)
    draw = random.Random(template)
    if "castable" in holes:
        yield from (_filled(template, pair) for pair in itertools.product(ARGUMENTS["castable"], CHOICES["type"]))
        return
    for position, hole in enumerate(holes):
        for argument in ARGUMENTS.get(hole, []):
            usual = [draw.choice(CHOICES[each]) if each in CHOICES else ARGUMENTS[each][0] for each in holes]
            yield _filled(template, [argument if each == hole else usual[n] for n, each in enumerate(holes)])
            if hole not in ("any", "array"):  # Spark has no common type for most pairs of those.
                others = [draw.choice(ARGUMENTS[hole]) if each == hole else usual[n] for n, each in enumerate(holes)]
                yield _filled(template, [*others[:position], argument, *others[position + 1 :]])


def _nested():
    """Each template inside others, and others inside it."""
    templates = [template for listed in ROW_TEMPLATES.values() for template in listed]
    for hole, readers in _READERS.items():
        outers = [template for template in templates if f"{{{hole}}}" in template]
        for inner in ROW_TEMPLATES[hole]:
            drawn = random.Random(inner).choice(outers).replace(f"{{{hole}}}", "{}", 1)
            for outer in [*readers, drawn]:
                yield outer, _inside(outer, inner)
        for outer in outers:
            inner = random.Random(outer).choice(ROW_TEMPLATES[hole])
            yield outer, _inside(outer.replace(f"{{{hole}}}", "{}", 1), inner)


def _inside(outer, inner):
    return next(_usual(outer)).replace("{}", f"({next(_usual(inner))})")
