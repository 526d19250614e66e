"""The functions and operators that are known to give Spark's answer on Sail, as they are or once corrected.

Any other function of Spark's is refused. Before adding one, compare the engines in tests/lineage/test_sail_values.py.
"""

import re
from collections.abc import Callable, Iterable

from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.sail import arithmetic, casts, patterns, times
from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, slot, unless
from medallion_quality.spelling import literal, type_name

# These agree once their operands have the types that Spark would give them. Each letter is an operand, and the last
# one repeats: Text, Number, Integer, Date, Stamp with a zone, Clock time with or without one, or Anything.
_AGREEING = {
    "A": (
        "and or not ! isnull isnotnull count count_if min max min_by max_by first last first_value last_value "
        "any_value bool_and bool_or every any some collect_list collect_set array_agg mode grouping grouping_id "
        "row_number rank dense_rank percent_rank cume_dist ntile nth_value & | ^ ~ shiftleft shiftright "
        "struct named_struct explode explode_outer posexplode posexplode_outer inline size cardinality array_size "
        "element_at try_element_at get array_distinct array_compact sort_array array_sort array_max array_min slice "
        "flatten filter transform exists forall map_keys map_values map_entries sequence reverse typeof hex unhex "
        "current_date current_timestamp now current_timezone rand random randn uuid monotonically_increasing_id "
        "raise_error assert_true broadcast pi e unix_micros unix_millis unix_seconds unix_date convert_timezone "
        "input_file_name array_position array_remove make_timestamp"
    ),
    "T": (
        "upper ucase lower lcase length len char_length character_length octet_length trim ltrim rtrim btrim replace "
        "translate instr contains startswith endswith like ilike ascii levenshtein soundex md5 sha1 sha crc32 mask "
        "parse_url url_decode str_to_map to_number unbase64 concat_ws"
    ),
    "N": (
        "abs negative positive sign signum floor ceil ceiling sqrt exp ln log log2 log10 pow power sin cos tan asin "
        "acos atan atan2 radians degrees isnan stddev stddev_samp stddev_pop std variance var_samp var_pop corr median"
    ),
    "NA": "percentile",
    "I": "make_date timestamp_seconds timestamp_millis timestamp_micros",
    "TI": "repeat sha2",
    "TIT": "lpad rpad",
    "TTI": "split_part substring_index locate position overlay",
    "D": "year quarter month day dayofmonth dayofweek dayofyear weekofyear last_day dayname monthname",
    "DI": "date_add date_sub add_months",
    "DT": "next_day",
    "C": "hour minute second",
    "CCA": "months_between",
    "ST": "from_utc_timestamp to_utc_timestamp",
    "TS": "date_trunc",
}
_SIGNATURES = {name: letters for letters, names in _AGREEING.items() for name in names.split()}
# For each letter, the types that stay as they are, and the type that the others are cast to.
_OPERANDS: dict[str, tuple[tuple[type[T.DataType], ...], T.DataType]] = {
    "T": ((*casts.TEXTS, T.BinaryType, T.ArrayType), T.StringType()),
    "N": ((T.NumericType,), T.DoubleType()),
    "I": ((T.IntegralType,), T.LongType()),
    "D": (casts.TIMES, T.DateType()),
    "C": (casts.TIMES, T.TimestampType()),
    "S": ((T.TimestampType,), T.TimestampType()),
}
_CAST_FUNCTIONS: dict[str, T.DataType] = {
    "tinyint": T.ByteType(), "smallint": T.ShortType(), "int": T.IntegerType(), "bigint": T.LongType(),
    "float": T.FloatType(), "double": T.DoubleType(), "decimal": T.DecimalType(), "boolean": T.BooleanType(),
    "string": T.StringType(), "date": T.DateType(), "timestamp": T.TimestampType(),
}  # fmt: skip
_INSTEAD = {
    "approx_count_distinct": "Use count(DISTINCT …)",
    "approx_percentile": "Use percentile()",
    "percentile_approx": "Use percentile()",
    "timestampadd": "Add an INTERVAL",
    "dateadd": "Use date_add() or an INTERVAL",
    "format_string": "Use concat()",
}


def correction(call: Call) -> Correction:
    """Raises `Differs` for a call that cannot be trusted."""
    if call.name in _CORRECTIONS:
        try:
            return _CORRECTIONS[call.name](call)
        except IndexError:
            return Correction()  # It has too few operands, which Sail will say.
    if call.name in _SIGNATURES:
        return Correction(_converted(call, _SIGNATURES[call.name]))
    if hasattr(F, call.name) or call.name in ("char", "iff", "timestampadd"):
        raise Differs(f"{call.name}()", _INSTEAD.get(call.name, ""))
    return Correction()  # A UDF, or a mistake that Sail will name.


def _converted(call: Call, letters: str) -> dict[int, str]:
    operands = {}
    for position, operand in enumerate(call.operands):
        letter = letters[min(position, len(letters) - 1)]
        if letter == "A" or isinstance(operand.kind, (T.NullType, *_OPERANDS[letter][0])):
            continue
        if letter == "I" and call.name.startswith("timestamp_") and isinstance(operand.kind, T.FractionalType):
            raise Differs(f"{call.name}() of a fraction", "Use timestamp_micros() of a BIGINT")
        operands[position] = casts.cast(OPERAND, operand.kind, _OPERANDS[letter][1])
    return operands


def _cast(call: Call) -> Correction:
    target = call.target or _CAST_FUNCTIONS[call.name]
    verb = "TRY_CAST" if call.name == "try_cast" else "CAST"
    return Correction(whole=casts.correction(slot(0), call.operands[0].kind, target, verb) or CALL)


def _widened(call: Call, positions: Iterable[int] | None = None) -> dict[int, str]:
    """Casts of these operands, or of all, to the type that Spark would find for them."""
    kinds = {n: call.operands[n].kind for n in positions or range(len(call.operands))}
    wider = casts.wider(list(kinds.values()), call.name.upper())
    return {n: casts.cast(OPERAND, kind, wider) for n, kind in kinds.items() if not casts.alike(kind, wider)}


def _of_one_type(call: Call) -> Correction:
    return Correction(_widened(call))


def _comparison(call: Call) -> Correction:
    if all(isinstance(each.kind, T.IntegralType | T.DecimalType | T.StructType | T.NullType) for each in call.operands):
        return Correction()
    return Correction(_widened(call))


def _case(call: Call) -> Correction:
    """Sail says that a CASE has the type of its first branch, which would cut 9.99 to 9."""
    count = len(call.operands)
    return Correction(_widened(call, {*range(1, count, 2), count - 1}))


def _either(call: Call) -> Correction:
    """if() and nvl2()."""
    test = slot(0) if call.name == "if" else f"isnotnull({slot(0)})"
    return Correction(_widened(call, [1, 2]), CALL if call.name == "if" else f"if({test}, {slot(1)}, {slot(2)})")


def _nullif(call: Call) -> Correction:
    widened = _widened(call)
    if 0 not in widened:
        return Correction(widened)
    equal = " = ".join(widened.get(n, OPERAND).replace(OPERAND, slot(n)) for n in (0, 1))
    return Correction(whole=f"CASE WHEN NOT coalesce({equal}, FALSE) THEN {slot(0)} END")


def _map(call: Call) -> Correction:
    count = len(call.operands)
    return Correction(_widened(call, range(0, count, 2)) | _widened(call, range(1, count, 2)))


def _neighbour(call: Call) -> Correction:
    """The default of lag() and lead() takes the type of the value."""
    value, default = call.operands[0], call.operands[2:]
    if default and casts.correction(OPERAND, default[0].kind, value.kind):
        raise Differs(f"{call.name}() with a default of another type", "Cast the default")
    return Correction()


def _concat(call: Call) -> Correction:
    if all(isinstance(operand.kind, T.ArrayType) for operand in call.operands):
        return _of_one_type(call)
    return Correction(_converted(call, "T"))


def _substring(call: Call) -> Correction:
    """Spark counts a length from where a negative start would be, also before the text."""
    operands, start = _converted(call, "TI"), call.operands[1].constant
    if len(call.operands) < 3 or (isinstance(start, int) and start >= 0):
        return Correction(operands)
    text, first, length = map(slot, range(3))
    shorter = f"CASE WHEN {first} < 0 THEN {length} + least(0, length({text}) + {first}) ELSE {length} END"
    return Correction(operands, f"substring({text}, {first}, {_not_negative(shorter)})")


def _not_negative(number: str) -> str:
    return f"CASE WHEN {number} < 0 THEN 0L ELSE CAST({number} AS BIGINT) END"


def _end(call: Call) -> Correction:
    """left() and right() give nothing for a negative length."""
    return Correction({**_converted(call, "TA"), 1: _not_negative(OPERAND)})


def _initcap(call: Call) -> Correction:
    """In Spark, only a space starts a word."""
    capital = "word -> concat(upper(substring(word, 1, 1)), lower(substring(word, 2)))"
    return Correction(_converted(call, "T"), f"array_join(transform(split({slot(0)}, ' '), {capital}), ' ')")


def _array_contains(call: Call) -> Correction:
    """An array that holds a NULL may contain anything."""
    is_full = f"size(array_compact({slot(0)})) = size({slot(0)})"
    return Correction(whole=f"CASE WHEN {CALL} OR {is_full} THEN {CALL} END")


def _weekday(call: Call) -> Correction:
    """Sail gives -1 for Sunday."""
    return Correction(_converted(call, "D"), f"pmod({CALL}, 7)")


def _trunc(call: Call) -> Correction:
    if str(call.operands[1].constant).lower() not in "year yyyy yy quarter month mon mm week".split():
        raise Differs("trunc() to anything but a year, quarter, month or week", "Use date_trunc()")
    return Correction(_converted(call, "DT"))


def _formatted_time(call: Call) -> Correction:
    """date_format() and from_unixtime()."""
    pattern = call.operands[1].constant if call.operands[1:] else ""
    if not isinstance(pattern, str) or re.search("[zvO]", re.sub("'[^']*'", "", pattern)):
        raise Differs(f"{call.name}() with a zone's name, or a format that is not a literal", "Use XXX or VV")
    if call.name == "from_unixtime":
        return Correction(_converted(call, "IT"))
    return Correction(_converted(call, "ST" if isinstance(call.operands[0].kind, T.DateType) else "CT"))


def _json_value(call: Call) -> Correction:
    """Spark prints a number or an object anew, and Sail gives it as it was written."""
    path = call.operands[1].constant
    if not isinstance(path, str) or "*" in path:
        raise Differs("get_json_object() with a path that has * or is not a literal", "Use from_json()")
    odd_number = r"[0-9](\.[0-9]+0|[eE][+-]?[0-9]+)\z|[0-9]{8}\.|\.[0-9]{16}|\A-?0\.000"
    odd = literal(rf"(?s){odd_number}|\A[\[{{].*([0-9][.eE][0-9+-]|[\[{{:,]\s|\s[\]}}:,]|\\)")
    is_string = f"""contains({slot(0)}, concat('"', {CALL}, '"'))"""
    is_json = literal(r"\A([\[{]|-?[0-9.eE+-]+\z)")
    doubt = f"rlike({CALL}, {is_json}) AND rlike({CALL}, {odd}) AND NOT {is_string}"
    return Correction(whole=unless(doubt, "get_json_object() of an object, or of a number such as 1.50"))


def _from_json(call: Call) -> Correction:
    schema = call.operands[1].constant
    if not isinstance(schema, str) or re.search(
        r"(?i)\b(int|integer|smallint|short|tinyint|byte|decimal|dec|numeric)\b", schema
    ):
        raise Differs("from_json() of a DECIMAL, an INT or a narrower type", "Use BIGINT or STRING in a literal schema")
    is_filled = literal(r"[^ \t\r\n]")  # Of a blank, Sail makes a struct of NULLs.
    return Correction(whole=f"CASE WHEN rlike({slot(0)}, {is_filled}) THEN {CALL} END")


def _of_plain_values(call: Call) -> Correction:
    """Functions that print or hash their operands agree on text, whole numbers and booleans."""
    for operand in call.operands:
        kinds = re.sub("`[^`]*`", "", type_name(operand.kind))
        if odd := re.search("DOUBLE|FLOAT|DECIMAL|TIMESTAMP|INTERVAL|BINARY", kinds):
            raise Differs(f"{call.name}() of a {odd[0]}", "Cast it to STRING first")
    return Correction()


def _named(names: str, correct: Callable[[Call], Correction]) -> dict[str, Callable[[Call], Correction]]:
    return dict.fromkeys(names.split(), correct)


_CORRECTIONS = {
    **_named(f"cast try_cast {' '.join(_CAST_FUNCTIONS)}", _cast),
    **_named("+ - * / % div mod pmod", arithmetic.operator),
    **_named("try_add try_subtract try_multiply try_divide", arithmetic.lenient),
    **_named("sum", arithmetic.total),
    **_named("avg mean", arithmetic.average),
    **_named("round", arithmetic.rounded),
    **_named("= == != < <= > >= <=> in between equal_null", _comparison),
    **_named("coalesce greatest least array array_union array_intersect array_except", _of_one_type),
    **_named("nvl ifnull", lambda call: Correction(_widened(call, [0, 1]), f"coalesce({slot(0)}, {slot(1)})")),
    **_named("when", _case),
    **_named("if nvl2", _either),
    **_named("nullif", _nullif),
    **_named("map", _map),
    **_named("lag lead", _neighbour),
    **_named("concat", _concat),
    **_named("substring substr", _substring),
    **_named("left right", _end),
    **_named("initcap", _initcap),
    **_named("rlike regexp regexp_like regexp_replace regexp_extract regexp_extract_all", patterns.correction),
    **_named("regexp_count regexp_substr regexp_instr split", patterns.correction),
    **_named("datediff date_diff timestampdiff", times.difference),
    **_named("date_part datepart extract", times.part),
    **_named("to_date try_to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz", times.parsed),
    **_named("unix_timestamp to_unix_timestamp", times.parsed),
    **_named("weekday", _weekday),
    **_named("trunc", _trunc),
    **_named("date_format from_unixtime", _formatted_time),
    **_named("array_contains", _array_contains),
    **_named("get_json_object", _json_value),
    **_named("from_json", _from_json),
    **_named("to_json hash xxhash64 array_join", _of_plain_values),
}
