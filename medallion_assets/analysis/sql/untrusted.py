"""Checking SQL that comes from outside the pipeline, such as a rule in a supplier's contract document."""

import re

from pyspark.sql import functions as F
from sqlglot import exp
from sqlglot.errors import SqlglotError

from medallion_quality.errors import DefinitionError
from medallion_quality.plan_text import TEXT_OR_COMMENT
from medallion_quality.sqlglot_internals import parse

# A pattern for a string, a comment or a name in backticks.
QUOTED = f"{TEXT_OR_COMMENT}|`[^`]*`"
# Spark's functions that reach beyond the row: into Java, other functions by name, or the session.
_REACHES_OUT = re.compile(r"(?i)\b((try_)?reflect|java_method|identifier|call_\w+)\b[`\s]*(\(|/\*|--)")
# The functions of Spark SQL that PySpark has under another name, or not at all.
_ONLY_IN_SQL = """
    if iff mod date timestamp string int bigint smallint tinyint double float decimal boolean binary len any every
    random decode approx_percentile regexp_like timestampdiff timestampadd
""".split()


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


def is_one_expression(sql: str) -> bool:
    return _parsed(sql) is not None


def _parsed(sql: str) -> exp.Expr | None:
    """The tree of one whole expression, or None if the text is anything else."""
    if ";" in re.sub(QUOTED, "", sql):
        return None
    try:
        tree, enclosed = parse(sql), parse(f"({sql}\n)")
    except SqlglotError:
        return None
    return None if isinstance(tree, exp.Alias) or not isinstance(enclosed, exp.Paren | exp.Subquery) else tree
