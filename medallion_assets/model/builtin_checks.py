"""The checks that tables get without declaring them."""

import datetime as dt

from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Notice, Rule, Tolerance

WELL_FORMED = "well_formed"
FILES_LOADED = "files_loaded"
FILES_DISTINCT = "files_distinct"
FILES_USUAL_SIZE = "files_usual_size"
COLUMNS_UNCHANGED = "columns_unchanged"
DEFINITION_UNCHANGED = "definition_unchanged"
WITHIN_TOLERANCE = "within_tolerance"
FRESH = "fresh"
UNMATCHED = "join_matched"
FEW_DELETIONS = "deletions_within_tolerance"
# Without a tolerance, a snapshot may delete any share of this many keys, and half of more.
FEW_KEYS = 10


def tolerance_check(tolerance: Tolerance, where: str) -> Rule:
    text = f"at most {tolerance} of an update are quarantined"
    return Rule(name=WITHIN_TOLERANCE, action="warn", text=text, tolerance=tolerance, where=where)


def deletions_check(tolerance: Tolerance | None) -> Rule:
    limit = f"{tolerance} of the keys" if tolerance else f"half of the keys, if there are over {FEW_KEYS}"
    return Rule(name=FEW_DELETIONS, action="fail", text=f"no snapshot deletes more than {limit}")


def freshness_check(max_age: dt.timedelta) -> Rule:
    return Notice(name=FRESH, action="warn", text=f"the newest data is at most {max_age} old")


def within_tolerance(rule: Rule, rows: int, quarantined: int) -> CheckResult:
    """Rows within the tolerance are counted by the rules that they broke, and do not fail this check as well."""
    result = CheckResult.of(rule, rows, quarantined)
    return result if result.stops else CheckResult.of(rule, rows, 0)
