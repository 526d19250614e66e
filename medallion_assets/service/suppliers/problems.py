"""Any check of a table in words, built-in checks included: what it asks, and what happens when it is broken."""

from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.node import Node
from medallion_assets.service.suppliers.report import Problem
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.wording import CONSEQUENCES, Wording, consequence_of


def problem_of(node: Node, rule: Rule, wording: Wording | None = None) -> Problem:
    """The check in words. `wording` has the types of the table's columns, and the names that the reader knows."""
    words = checks.in_words(rule, wording or Wording())
    if rule.name == checks.WITHIN_TOLERANCE:
        return refusal(node, rule.name, words)
    return Problem(node.name, rule.name, rule.action, words, consequence_of(rule))


def refusal(node: Node, name: str, words: str) -> Problem:
    """A problem for which the table refuses the whole file."""
    return Problem(node.name, name, "fail", words, CONSEQUENCES["fail"])
