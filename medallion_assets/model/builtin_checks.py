"""The built-in checks, which tables get without declaring them: their names, and the rules behind some of them."""

import datetime as dt

from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Notice, Rule, Tolerance
from medallion_quality.rules.wording import Wording

WELL_FORMED = "well_formed"
FILES_LOADED = "files_loaded"
FILES_DISTINCT = "files_distinct"
FILES_USUAL_SIZE = "files_usual_size"
RECORDS_INTACT = "records_intact"
HEADER_MATCHES = "header_matches_schema"
COLUMNS_UNCHANGED = "columns_unchanged"
DEFINITION_UNCHANGED = "definition_unchanged"
WITHIN_TOLERANCE = "within_tolerance"
FRESH = "fresh"
UNMATCHED = "join_matched"
FEW_DELETIONS = "deletions_within_tolerance"
# Unless a table sets `delete_tolerance`, a snapshot may delete half of its keys. With at most this many keys, it may
# delete all.
FEW_KEYS = 10
_WORDS = {
    WELL_FORMED: "Each row must be readable, and have as many values as there are columns",
    RECORDS_INTACT: "Each row should be readable, and have as many values as there are columns",
    COLUMNS_UNCHANGED: "A file must have the same columns as the files before it",
    UNMATCHED: "Each row must have a match in the tables that it is joined with",
}


def in_words(rule: Rule, wording: Wording) -> str:
    """What any check asks, be it built in or a user's, for a reader who is no programmer."""
    if rule.name == WITHIN_TOLERANCE:
        return f"At most {rule.tolerance} of a delivery may be set aside"
    return _WORDS[rule.name] if rule.name in _WORDS and not rule.is_row_level else wording.of(rule)


def quote_in_note(result: CheckResult) -> str:
    """The part of a check's note that may quote a landed file: all that follows the file's name."""
    is_about_content = result.name in (HEADER_MATCHES, FILES_LOADED)
    return result.note.partition(": ")[2].removesuffix(".") if is_about_content else ""


def tolerance_check(tolerance: Tolerance, where: str) -> Rule:
    text = f"at most {tolerance} of an update are quarantined"
    return Rule(name=WITHIN_TOLERANCE, action="warn", text=text, tolerance=tolerance, where=where)


def deletions_check(tolerance: Tolerance | None) -> Rule:
    limit = f"{tolerance} of the keys" if tolerance else f"half of the keys, if there are over {FEW_KEYS}"
    return Rule(name=FEW_DELETIONS, action="fail", text=f"no snapshot deletes more than {limit}")


def freshness_check(max_age: dt.timedelta) -> Rule:
    return Notice(name=FRESH, action="warn", text=f"the newest data is at most {max_age} old")


def within_tolerance(rule: Rule, rows: int, quarantined: int) -> CheckResult:
    """The result of the check that at most a table's `tolerance` of the `rows` of an update are quarantined.

    Within the tolerance it reports no failed rows, because the rules that those rows broke count them already.
    """
    result = CheckResult.of(rule, rows, quarantined)
    return result if result.stops else CheckResult.of(rule, rows, 0)
