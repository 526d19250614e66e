"""Any check of a table in words, built-in checks included: what it asks, and what happens when it is broken."""

from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.node import Node
from medallion_assets.service.suppliers.report import Problem
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.wording import CONSEQUENCES, Wording, consequence_of

_BUILT_IN = {
    checks.WELL_FORMED: "Each row must be readable, and have as many values as there are columns",
    checks.RECORDS_INTACT: "Each row should be readable, and have as many values as there are columns",
    checks.COLUMNS_UNCHANGED: "A file must have the same columns as the files before it",
    checks.UNMATCHED: "Each row must have a match in the tables that it is joined with",
}


def problem_of(node: Node, rule: Rule, wording: Wording | None = None) -> Problem:
    """The check in words. `wording` has the types of the table's columns, and the names that the reader knows."""
    if rule.name == checks.WITHIN_TOLERANCE:
        return refusal(node, rule.name, f"At most {rule.tolerance} of a delivery may be set aside")
    words = (wording or Wording()).of(rule)
    if not rule.is_row_level:
        words = _BUILT_IN.get(rule.name, words)
    return Problem(node.name, rule.name, rule.action, words, consequence_of(rule))


def refusal(node: Node, name: str, words: str) -> Problem:
    """A problem for which the table refuses the whole file."""
    return Problem(node.name, name, "fail", words, CONSEQUENCES["fail"])
