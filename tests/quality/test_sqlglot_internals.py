"""The private parts of sqlglot's parser. A failure here means that an upgrade has changed one of them."""

import pytest
from sqlglot import exp

from medallion_quality.sqlglot_internals import UnknownSpan, parse, span

QUERY = "WITH w AS (SELECT 1) SELECT k FROM t JOIN u ON p LATERAL VIEW explode(a) x AS y GROUP BY k"


@pytest.mark.parametrize(
    ("sql", "kind", "text"),
    [
        ("1 + f( a , 2 )", exp.Anonymous, "f( a , 2 )"),
        ("f(t.`a b`)", exp.Column, "t.`a b`"),
        ("f('x')", exp.Literal, "'x'"),
        ("f(- a)", exp.Neg, "- a"),
        ("1 + a  * b", exp.Mul, "a  * b"),
        ("a + b - c", exp.Add, "a + b"),
        ("a & b = 1", exp.BitwiseAnd, "a & b"),
        ("p AND a IN (1, 2)", exp.In, "a IN (1, 2)"),
        ("p AND a < b", exp.LT, "a < b"),
        ("p AND a = b", exp.EQ, "a = b"),
        ("p OR q AND r", exp.And, "q AND r"),
        ("f(p OR q)", exp.Or, "p OR q"),
        ("1 + CAST(a AS DECIMAL(9, 2))", exp.DataType, "DECIMAL(9, 2)"),
        ("f(a, x -> x + 1)", exp.Lambda, "x -> x + 1"),
        ("SELECT a AS b FROM t", exp.Alias, "a AS b"),
        (QUERY, exp.With, "WITH w AS (SELECT 1)"),
        (QUERY, exp.CTE, "w AS (SELECT 1)"),
        (QUERY, exp.From, "FROM t"),
        (QUERY, exp.Join, "JOIN u ON p"),
        (QUERY, exp.Lateral, "LATERAL VIEW explode(a) x AS y"),
        (QUERY, exp.Group, "GROUP BY k"),
    ],
)
def test_a_node_knows_where_its_text_is(sql, kind, text):
    start, end = span(parse(sql).find(kind))
    assert sql[start:end] == text


def test_each_subscript_of_a_chain_has_a_span():
    assert span(parse("a[0][1]").this) == (0, len("a[0]"))


def test_a_node_that_was_not_parsed_has_no_span():
    with pytest.raises(UnknownSpan, match="NULL"):
        span(exp.Null())


@pytest.mark.parametrize("call", ["nvl(a, b)", "to_date(a)", "array(a, b)", "if(a, b, c)", "ceil(a)"])
def test_a_function_keeps_the_name_that_it_was_written_with(call):
    node = parse(call)
    assert type(node) is exp.Anonymous
    assert node.name == call.partition("(")[0]


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("CAST(a AS INT)", exp.Cast),
        ("TRY_CAST(a AS INT)", exp.TryCast),
        ("EXTRACT(YEAR FROM a)", exp.Extract),
        ("CASE WHEN a THEN b END", exp.Case),
        ("array(a, b)[0]", exp.Bracket),
    ],
)
def test_special_syntax_is_still_parsed(sql, kind):
    assert type(parse(sql)) is kind
