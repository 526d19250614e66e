"""The functions and operators that are known to give Spark's answer on Sail, as they are or once corrected.

Any other function of Spark's is refused. A function that is added here needs a template in tests/slow/sail_comparison/,
which compares it on both engines.

In the SQL of a correction, OPERAND and `slot(n)` stand for the call's operands, and CALL for the call itself.
"""

import re
from collections.abc import Callable

from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.sail import arithmetic, arrays, casts, json_texts, patterns, texts, times
from medallion_quality.sail.calls import CALL, OPERAND, Call, Correction, Differs, fail_if, slot
from medallion_quality.sail.operands import cast_to_common_type, cast_to_signature
from medallion_quality.spelling import type_name

# Functions that agree once their operands are cast as Spark would cast them, listed by signature. A signature has a
# letter for each operand, such as T for text or I for a whole number: see `cast_to_signature`.
_AGREEING = {
    "A": (
        "and or not ! isnull isnotnull count count_if min_by max_by first last first_value last_value "
        "any_value bool_and bool_or every any some collect_list array_agg grouping grouping_id "
        "row_number rank dense_rank percent_rank cume_dist ntile nth_value & | ^ "
        "struct named_struct explode explode_outer posexplode posexplode_outer inline size cardinality array_size "
        "element_at try_element_at array_distinct array_compact sort_array array_sort array_max array_min "
        "flatten filter transform exists forall map_keys map_values map_entries sequence typeof hex unhex "
        "current_date current_timestamp now current_timezone rand random randn uuid monotonically_increasing_id "
        "raise_error pi e unix_micros unix_date array_position array_remove"
    ),
    "T": (
        "upper ucase lower lcase trim ltrim rtrim btrim replace translate instr contains startswith endswith like "
        "ilike ascii levenshtein soundex url_decode str_to_map unbase64"
    ),
    "B": "length len char_length character_length octet_length md5 sha1 sha crc32",
    "N": "abs positive stddev stddev_samp std variance var_samp corr",
    "F": "exp ln log2 log10 sin cos tan atan radians degrees",
    "I": "make_date",
    "TI": "repeat",
    "BI": "sha2",
    "TTI": "split_part substring_index",
    "D": "year quarter month day dayofmonth dayofweek dayofyear weekofyear last_day dayname monthname",
    "DI": "date_add date_sub add_months",
    "DT": "next_day",
    "C": "hour minute second",
}
_SIGNATURES = {name: letters for letters, names in _AGREEING.items() for name in names.split()}
_CAST_FUNCTIONS: dict[str, T.DataType] = {
    "tinyint": T.ByteType(), "smallint": T.ShortType(), "int": T.IntegerType(), "bigint": T.LongType(),
    "float": T.FloatType(), "double": T.DoubleType(), "decimal": T.DecimalType(), "boolean": T.BooleanType(),
    "string": T.StringType(), "date": T.DateType(), "timestamp": T.TimestampType(),
}  # fmt: skip
# Over a moving window frame, Sail subtracts each value that leaves the frame, where Spark adds up the frame again.
_RUNNING_TOTALS = "sum avg mean stddev stddev_samp std stddev_pop variance var_samp var_pop corr".split()
# What to suggest when one of these functions is refused.
_INSTEAD = {
    "approx_count_distinct": "Use count(DISTINCT …)",
    "approx_percentile": "Use percentile()",
    "percentile_approx": "Use percentile()",
    "timestampadd": "Add an INTERVAL",
    "dateadd": "Use date_add() or an INTERVAL",
    "format_string": "Use concat()",
}


def correction(call: Call) -> Correction:
    """The correction for a call, which may change nothing. Raises `Differs` if the call is refused."""
    is_moving_total = call.has_moving_frame and call.name in _RUNNING_TOTALS
    if is_moving_total and not all(isinstance(each.kind, T.IntegralType | T.DecimalType) for each in call.operands):
        raise Differs(f"{call.name}() of a DOUBLE or a FLOAT over a moving window frame", "Cast it to DECIMAL")
    if call.name in _CORRECTIONS:
        try:
            return _CORRECTIONS[call.name](call)
        except IndexError:
            return Correction()  # It has too few operands, which Sail will say.
    if call.name in _SIGNATURES:
        return Correction(cast_to_signature(call, _SIGNATURES[call.name]))
    if hasattr(F, call.name) or call.name in ("char", "iff", "timestampadd"):
        raise Differs(f"{call.name}()", _INSTEAD.get(call.name, ""))
    return Correction()  # A UDF, or a mistake that Sail will name.


def _cast(call: Call) -> Correction:
    """CAST, TRY_CAST, and the functions that are named after a type, such as int()."""
    target = call.target or _CAST_FUNCTIONS[call.name]
    verb = "TRY_CAST" if call.name == "try_cast" else "CAST"
    if call.target is None:  # Sail's timestamp() takes a time without a zone to be in UTC, unlike its cast.
        return Correction(replacement=casts.cast(slot(0), call.operands[0].kind, target, verb, call.zone))
    return Correction(replacement=casts.correction(slot(0), call.operands[0].kind, target, verb, call.zone) or CALL)


def _of_one_type(call: Call) -> Correction:
    return Correction(cast_to_common_type(call))


def _greatest_or_least(call: Call) -> Correction:
    """greatest() and least(). Of 0.0 and -0.0, which are equal, Spark gives the one that comes first."""
    _require_not_nested(call)
    if not isinstance(casts.common_type([each.kind for each in call.operands], call.name.upper()), casts.FLOATS):
        return Correction(cast_to_common_type(call))
    first_zero = " ".join(f"WHEN {slot(n)} = 0D THEN {slot(n)}" for n in range(len(call.operands)))
    return Correction(cast_to_common_type(call), f"CASE WHEN {CALL} = 0D THEN CASE {first_zero} END ELSE {CALL} END")


def _min_or_max(call: Call) -> Correction:
    """min() and max(). Sail does not treat NaN as the greatest value, so one fails the query."""
    _require_not_nested(call)
    if isinstance(call.operands[0].kind, casts.FLOATS):
        return Correction({0: fail_if(f"isnan({OPERAND})", f"{call.name}() of NaN", OPERAND)})
    return Correction()


def _require_not_nested(call: Call) -> None:
    """Refuse to order arrays or structs: a NULL inside one comes first in Spark, and last on Sail."""
    if any(isinstance(operand.kind, T.ArrayType | T.StructType) for operand in call.operands):
        raise Differs(f"{call.name}() of an array or a struct", "Use min_by(), max_by() or row_number()")


def _of_distinct_values(call: Call) -> Correction:
    """collect_set() and mode(), in which Spark counts -0.0 as 0.0."""
    return Correction({0: _without_negative_zero(OPERAND)} if isinstance(call.operands[0].kind, casts.FLOATS) else {})


def _without_negative_zero(number: str) -> str:
    """SQL: a DOUBLE or a FLOAT, with 0.0 for -0.0. Adding zero does that."""
    return f"({number} + CAST(0 AS FLOAT))"


def _reverse(call: Call) -> Correction:
    if isinstance(call.operands[0].kind, T.NullType):
        raise Differs("reverse() of a NULL that has no type", "Cast the NULL")
    return Correction()


def _between(call: Call) -> Correction:
    """BETWEEN. Spark makes two comparisons, and may read a text as a date for one and as a timestamp for the other."""
    kinds = [operand.kind for operand in call.operands]
    time_types = {type(kind) for kind in kinds if isinstance(kind, casts.TIMES)}
    if len(time_types) > 1 and any(isinstance(kind, casts.TEXTS) for kind in kinds):
        raise Differs("BETWEEN with text and two types of time", "Cast them to one type")
    return _comparison(call)


def _comparison(call: Call) -> Correction:
    if all(isinstance(each.kind, T.IntegralType | T.DecimalType | T.StructType | T.NullType) for each in call.operands):
        return Correction()
    return Correction(cast_to_common_type(call))


def _in_list(call: Call) -> Correction:
    """IN. Sail looks a value up in a long list by its bits, and would miss -0.0."""
    operands = dict(_comparison(call).operands)
    # A list of one is a plain comparison, and may be a subquery.
    for position, operand in enumerate(call.operands if len(call.operands) > 2 else call.operands[:1]):
        if isinstance(operand.kind, casts.FLOATS):
            operands[position] = _without_negative_zero(operands.get(position, OPERAND))
    return Correction(operands)


def _case(call: Call) -> Correction:
    """CASE. Sail gives it the type of its first branch, which could cut 9.99 to 9, so all results are cast first."""
    count = len(call.operands)
    results = {*range(1, count, 2), count - 1}  # The operands are condition, result, condition, result, …, ELSE.
    return Correction(cast_to_common_type(call, results))


def _if_or_nvl2(call: Call) -> Correction:
    """if() and nvl2()."""
    operands = cast_to_common_type(call, [1, 2])
    if call.name == "if":
        return Correction(operands)
    return Correction(operands, f"if(isnotnull({slot(0)}), {slot(1)}, {slot(2)})")


def _nvl(call: Call) -> Correction:
    return Correction(cast_to_common_type(call, [0, 1]), f"coalesce({slot(0)}, {slot(1)})")


def _nullif(call: Call) -> Correction:
    operands = cast_to_common_type(call)
    # Sail's own nullif() tells -0.0 from 0.0, and makes text of a NULL that has no type.
    if 0 not in operands and not isinstance(call.operands[0].kind, (*casts.FLOATS, T.NullType)):
        return Correction(operands)
    equal = " = ".join(operands.get(n, OPERAND).replace(OPERAND, slot(n)) for n in (0, 1))
    return Correction(replacement=f"CASE WHEN NOT coalesce({equal}, FALSE) THEN {slot(0)} END")


def _map(call: Call) -> Correction:
    """map(), whose keys are cast to one type and whose values to another."""
    count = len(call.operands)
    if any(isinstance(key.kind, casts.FLOATS) for key in call.operands[::2]):
        raise Differs("map() with keys of DOUBLE or FLOAT", "Cast them to DECIMAL")
    values = [operand.kind for operand in call.operands[1::2]]
    if any(isinstance(kind, casts.TEXTS) for kind in values) and any(isinstance(kind, casts.TIMES) for kind in values):
        raise Differs("map() with both text and times as values", "Cast them to one type")
    return Correction(cast_to_common_type(call, range(0, count, 2)) | cast_to_common_type(call, range(1, count, 2)))


def _lag_or_lead(call: Call) -> Correction:
    """lag() and lead(). Their default is cast to the value's type, which is refused if that cast needs correcting."""
    value, default = call.operands[0], call.operands[2:]
    if default and casts.correction(OPERAND, default[0].kind, value.kind, zone=call.zone):
        raise Differs(f"{call.name}() with a default of another type", "Cast the default")
    return Correction()


def _concat(call: Call) -> Correction:
    if all(isinstance(operand.kind, T.ArrayType) for operand in call.operands):
        return _of_one_type(call)
    return Correction(cast_to_signature(call, "T"))


def _of_plain_values(call: Call) -> Correction:
    """Functions that print or hash their operands. They are refused for types that Sail treats differently."""
    for operand in call.operands:
        kinds = re.sub("`[^`]*`", "", type_name(operand.kind))
        if differing_type := re.search("DOUBLE|FLOAT|DECIMAL|TIMESTAMP|INTERVAL|BINARY", kinds):
            raise Differs(f"{call.name}() of a {differing_type[0]}", "Cast it to STRING first")
    return Correction()


def _named(names: str, correct: Callable[[Call], Correction]) -> dict[str, Callable[[Call], Correction]]:
    """Entries for `_CORRECTIONS`: the same function for each of the names, which are separated by spaces."""
    return dict.fromkeys(names.split(), correct)


# For each call that needs more than casts of its operands: the function that gives its correction.
_CORRECTIONS = {
    **_named(f"cast try_cast {' '.join(_CAST_FUNCTIONS)}", _cast),
    **_named("+ - * / % div mod pmod", arithmetic.operator),
    **_named("try_add try_subtract try_multiply try_divide", arithmetic.try_operator),
    **_named("sum", arithmetic.total),
    **_named("avg mean", arithmetic.average),
    **_named("round", arithmetic.rounded),
    **_named("negative", arithmetic.negative),
    **_named("~", arithmetic.complement),
    **_named("pow power", arithmetic.power),
    **_named("sqrt asin acos", arithmetic.with_a_domain),
    **_named("log", arithmetic.logarithm),
    **_named("atan2", arithmetic.atan2),
    **_named("isnan", arithmetic.is_nan),
    **_named("stddev_pop var_pop percentile median", arithmetic.of_finite_numbers),
    **_named("sign signum", arithmetic.sign),
    **_named("floor ceil ceiling", arithmetic.floor_or_ceiling),
    **_named("= == != < <= > >= <=> equal_null", _comparison),
    **_named("between", _between),
    **_named("min max", _min_or_max),
    **_named("collect_set mode", _of_distinct_values),
    **_named("reverse", _reverse),
    **_named("in", _in_list),
    **_named("coalesce array", _of_one_type),
    **_named("greatest least", _greatest_or_least),
    **_named("array_union array_intersect array_except", arrays.as_sets),
    **_named("nvl ifnull", _nvl),
    **_named("when", _case),
    **_named("if nvl2", _if_or_nvl2),
    **_named("nullif", _nullif),
    **_named("map", _map),
    **_named("lag lead", _lag_or_lead),
    **_named("concat", _concat),
    **_named("concat_ws", texts.concat_ws),
    **_named("substring substr", texts.substring),
    **_named("left right lpad rpad", texts.of_a_length),
    **_named("locate position", texts.position),
    **_named("overlay", texts.overlay),
    **_named("initcap", texts.initcap),
    **_named("rlike regexp regexp_like regexp_replace regexp_extract regexp_extract_all", patterns.correction),
    **_named("regexp_count regexp_substr regexp_instr split", patterns.correction),
    **_named("datediff date_diff timestampdiff", times.difference),
    **_named("date_part datepart extract", times.extract),
    **_named("to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz", times.parsed),
    **_named("unix_timestamp to_unix_timestamp", times.parsed),
    **_named("months_between", times.months_between),
    **_named("weekday", times.weekday),
    **_named("trunc", times.truncated_date),
    **_named("date_trunc", times.truncated_timestamp),
    **_named("timestamp_seconds timestamp_millis timestamp_micros", times.from_number),
    **_named("unix_seconds unix_millis", times.to_number),
    **_named("make_timestamp", times.from_parts),
    **_named("from_utc_timestamp to_utc_timestamp", times.moved_from_utc),
    **_named("convert_timezone", times.moved_between_zones),
    **_named("date_format from_unixtime", times.formatted),
    **_named("[]", arrays.subscript),
    **_named("get slice", arrays.from_a_position),
    **_named("array_contains", arrays.contains),
    **_named("get_json_object", json_texts.get_json_object),
    **_named("from_json", json_texts.from_json),
    **_named("to_json hash xxhash64 array_join", _of_plain_values),
}
ALLOWED = frozenset({*_SIGNATURES, *_CORRECTIONS})
