"""The SQL of quality rules. The standard has a whole query where we have a condition, so two shapes are understood:

    SELECT COUNT(*) FROM {object} WHERE <condition>
    SELECT <aggregate> FROM {object}

A document may come from outside, so its SQL may only compute with the table's own columns.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from pyspark.sql import functions as F
from sqlglot import exp
from sqlglot.errors import SqlglotError

from medallion_quality.errors import DefinitionError
from medallion_quality.plan_text import TEXT_OR_COMMENT
from medallion_quality.spelling import identifier
from medallion_quality.sqlglot_internals import parse

_OBJECT = r"\$?\{(?:object|table|model)\}"
_PROPERTY = r"\$?\{(?:property|column|field)\}"
_QUOTED = f"{TEXT_OR_COMMENT}|`[^`]*`"
_COUNT = r"count\s*\(\s*[*1]\s*\)"
# Spark's functions that reach beyond the row: into Java, other functions by name, or the session.
_REACHES_OUT = re.compile(r"(?i)\b((try_)?reflect|java_method|identifier|call_\w+)\b[`\s]*(\(|/\*|--)")
# The functions of Spark SQL that PySpark has under another name, or not at all.
_ONLY_IN_SQL = """
    if iff mod date timestamp string int bigint smallint tinyint double float decimal boolean binary len any every
    random decode approx_percentile regexp_like timestampdiff timestampadd
""".split()


@dataclass(frozen=True)
class Query:
    """What a query computes: an `aggregate` of the table. If that counts some rows, the others meet `passes`."""

    aggregate: str
    passes: str | None = None


def query_for_rows(condition: str) -> str:
    """The query that counts the rows for which a condition is FALSE or NULL."""
    return f"SELECT COUNT(*) FROM {{object}} WHERE NOT COALESCE({_closed(condition)}, FALSE)"


def query_for_table(condition: str) -> str:
    """The query that gives 0 if a condition on aggregates holds, and otherwise 1."""
    return f"SELECT CASE WHEN {_closed(condition)} THEN 0 ELSE 1 END FROM {{object}}"


def read_query(text: str, table_names: Collection[str], column: str | None) -> Query:
    """Understand a query on the table that has one of these names. `column` is what `{property}` stands for."""

    def filled_in(found: re.Match[str]) -> str:
        if found["property"] and column is None:
            raise DefinitionError(f"Its query has {found[0]}, and it is not the rule of a property.")
        return identifier(column) if found["property"] and column else found[0]

    text = re.sub(f"{_QUOTED}|(?P<property>{_PROPERTY})", filled_in, text).strip().removesuffix(";").strip()
    table = "|".join([_OBJECT, *(f"`?{re.escape(name)}`?" for name in table_names)])
    if counting := re.fullmatch(rf"(?is)select\s+{_COUNT}\s+from\s+(?:{table})\s+where\b(.*)", text):
        where = counting[1].strip()
        require_safe(where)
        negated = re.fullmatch(r"(?is)not coalesce\((.*), false\)", where)
        passes = negated[1] if negated and _parsed(negated[1]) else f"NOT COALESCE({_closed(where)}, FALSE)"
        return Query(f"count(CASE WHEN {_closed(where)} THEN 1 END)", passes)
    if aggregating := re.fullmatch(rf"(?is)select\s+(.*)\sfrom\s+(?:{table})", text):
        require_safe(aggregating[1])
        return Query(f"({_closed(aggregating[1].strip())})")
    raise DefinitionError(
        "Its query must be SELECT COUNT(*) FROM {object} WHERE …, or SELECT one aggregate FROM {object}."
    )


def require_safe(sql: str) -> None:
    """Refuse SQL that is not one expression of Spark's own functions on the table's columns."""
    if "${" in sql:
        raise DefinitionError("Its SQL has ${, which Spark would replace with a setting.")
    if reaching := _REACHES_OUT.search(sql):
        raise DefinitionError(f"Its SQL calls {reaching[1]}(), which a document may not.")
    tree = _parsed(sql)
    if tree is None:
        raise DefinitionError(f"{sql!r} is not one expression in Spark SQL.")
    if tree.find(exp.Query, exp.Table, exp.Window):
        raise DefinitionError("Its SQL has a subquery or a window. Use a relationship, or duplicateValues.")
    for call in tree.find_all(exp.Anonymous):
        if call.name.lower() not in _ONLY_IN_SQL and not hasattr(F, call.name.lower()):
            raise DefinitionError(f"Its SQL calls {call.name}(), which is not a function of Spark SQL.")


def _parsed(sql: str) -> exp.Expr | None:
    """The tree of one whole expression, or None if the text is anything else."""
    if ";" in re.sub(_QUOTED, "", sql):
        return None
    try:
        tree, enclosed = parse(sql), parse(f"({sql}\n)")
    except SqlglotError:
        return None
    return None if isinstance(tree, exp.Alias) or not isinstance(enclosed, exp.Paren | exp.Subquery) else tree


def _closed(sql: str) -> str:
    """The SQL with a line break after it, if a comment could otherwise swallow what follows."""
    return f"{sql}\n" if "--" in sql else sql
