"""Adding to each row the result of every rule that needs only that row, or a lookup in another table."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.branches import Part, storable
from medallion_assets.analysis.trace import TRACE
from medallion_assets.update.inputs.tables import Inputs
from medallion_assets.update.validation.changes import HAS_KEY_AND_SEQUENCE, as_changes, as_changes_by_flow
from medallion_assets.update.validation.validated_rows import ValidatedFrame
from medallion_quality.changes.versions import DELETED, Versions
from medallion_quality.contracts.column_patterns import on_matching_columns
from medallion_quality.errors import DefinitionError
from medallion_quality.rules import conditions
from medallion_quality.rules.lookups import without_lookup_columns
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.rule_results import RuleResults
from medallion_quality.spelling import visible
from medallion_resources.engines.frames import union


def apply_rules(
    parts: Sequence[Part],
    rules: Sequence[Rule],
    inputs: Inputs,
    versions: Versions | None = None,
    is_delete: Column | None = None,
) -> ValidatedFrame:
    """The rows of all `parts` as one DataFrame, with their rule results. Nothing is evaluated yet.

    Unique rules get their place among the results here, and `uniqueness.py` fills it in.

    The rows of a keyed table are changes, as its `versions` describe. In a view that feeds a keyed table, `is_delete`
    is true for the rows that are going to be deletes.
    """
    if contract := parts[0].contract:
        if any(part.contract and part.contract.names != contract.names for part in parts):
            raise DefinitionError(
                "its flows give different columns for a pattern in its contract. "
                "Make every flow return the same matching columns."
            )
        rules = [on_matching_columns(rule, contract) for rule in rules]
    frame = union([part.frame if len(parts) == 1 else part.frame.drop(TRACE) for part in parts])
    resolver, present = inputs.resolver, frame.columns
    names = contract.names if contract else visible(present)
    rules = [rule for rule in rules if rule.is_row_level]
    other_tables = {rule.other_table: inputs.all_rows(rule.other_table) for rule in rules if rule.other_table}
    rules = [rule.resolved(resolver, present, other_tables) for rule in rules]
    if versions:
        if any(part.versions for part in parts):
            changes = as_changes_by_flow(parts, versions, resolver)
        else:
            changes = as_changes(frame, versions, names, resolver)
        frame, versions = changes.frame, changes.versions
        names = [*changes.stored, *versions.marks]
        is_delete = F.col(DELETED) if versions.conditions else None
    rule_results = RuleResults(tuple(rules))
    schema = frame.schema
    frame = rule_results.record(frame, _conditions(frame, rules, versions, is_delete))
    for rule in rules:
        if lookup := rule.look_up(frame, other_tables):
            joined, condition = lookup
            frame = without_lookup_columns(rule_results.record(joined, {rule: condition}))
    fields = {each.name: each for each in schema}
    columns = T.StructType([T.StructField(name, storable(fields[name])) for name in names])
    branches = [part.branch for part in parts]
    return ValidatedFrame(frame, [*fields, *rule_results.columns], columns, rule_results, branches, contract, versions)


def _conditions(
    frame: DataFrame, rules: Sequence[Rule], versions: Versions | None, is_delete: Column | None
) -> dict[Rule, Column]:
    """Each rule's condition. A delete needs only its key, so a rule that is NULL for a delete does not stop it."""
    found = conditions.conditions_of(frame, rules)
    for rule in found:
        if versions and rule.name == versions.present.name and HAS_KEY_AND_SEQUENCE in frame.columns:
            found[rule] = F.col(HAS_KEY_AND_SEQUENCE)
        elif versions and rule.required_column and rule.required_column not in versions.keys:
            found[rule] = F.col(DELETED) | found[rule]
        elif is_delete is not None:
            # `least` passes over NULL, and evaluates a random condition once.
            found[rule] = F.least(found[rule], F.when(is_delete, True))
    return found
