"""A table's rules as Dagster asset checks.

A check shows the table as it stands, and not only the last run. For example, the check of a drop rule keeps failing
for as long as the quarantine holds a row that broke the rule.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import dagster as dg

from medallion_assets.catalog.profiles.anomalies import describe_anomalies
from medallion_assets.catalog.state import state_of
from medallion_assets.ingest.files.checks import files_loaded
from medallion_assets.model.builtin_checks import FILES_LOADED, FRESH
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import AnomalousDelivery, Outcome
from medallion_assets.orchestration.runtime.names import dagster_name
from medallion_assets.orchestration.runtime.page_links import link_metadata
from medallion_assets.service import freshness
from medallion_assets.service.masking.results import masked_result
from medallion_assets.service.status import RuleStatus, TableStatus
from medallion_assets.update.validation import counts
from medallion_quality.masking import Mask
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.stable import NO_ANOMALIES
from medallion_resources.delta.table_version import TableVersion

# A key in the metadata of the check `no_anomalies`, which alerts read. By the id of each of the newest deliveries with
# anomalies, it has a sentence that quotes no row.
ANOMALOUS_DELIVERIES = "deliveries"
_MOST_ALERTED = 40


def check_names(node: Node) -> dict[str, str]:
    """For each rule's name, the name of its check, which may have only ASCII letters, digits and _.

    If two rules would get the same check name, a rule whose name had to be changed gets a short hash after it.
    """
    names = {name: dagster_name(name) for name in node.checks}
    uses = Counter(names.values())
    for name, check_name in names.items():
        if check_name != name and uses[check_name] > 1:
            names[name] = f"{check_name}_{Fingerprint.of(name).digest[:6]}"
    return names


def check_specs(node: Node) -> list[dg.AssetCheckSpec]:
    specs = []
    for name, check_name in check_names(node).items():
        rule = node.checks[name]
        effect = {"warn": "Warns", "drop": "Quarantines rows", "fail": "Fails the update"}[rule.action]
        limit = f", and fails the update above {rule.tolerance}," if rule.tolerance else ""
        description = f"{effect}{limit} unless {_markdown_code(rule.text)}"
        metadata = {"rule": name, "action": rule.action, **link_metadata(node.name, rule.action == "drop")}
        specs.append(
            dg.AssetCheckSpec(
                check_name, asset=node.table.key, description=description, blocking=rule.can_stop, metadata=metadata
            )
        )
    return specs


def evaluations(
    node: Node, stored: TableVersion | None, status: TableStatus, outcome: Outcome, samples: bool, mask: Mask
) -> list[dg.AssetCheckEvaluation]:
    """Evaluate every check of the table as it stands now.

    A check's counts of passed and failed rows are those of the new rows that `outcome` has validated. A replay or a fix
    validates rows that were counted before, so it gives no such counts. Without `samples`, any text that may quote a
    row or a file is left out. The examples are those that `status` was read with.
    """
    in_this_run = {} if outcome.validated_held_rows else {each.name: each for each in outcome.results if each.rows}
    # Rows that passed a rule clear its check only if they were committed, and are not just those of some partitions.
    may_clear = outcome.status != "failed" and outcome.operation != "backfill"
    newer = [each for each in in_this_run.values() if each.failed or may_clear]
    if outcome.status == "failed":  # Its rows are not in the lake, so only the rules that have stopped it count.
        newer = [each for each in newer if each.stops or not _is_about_rows(node, each.name)]
    earlier = [masked_result(result, mask) for result in state_of(stored).results]
    latest = {each.name: each for each in counts.latest(earlier, newer)}
    if status.failure:
        latest |= {each.name: each for each in status.failure.stopped_by}
    if fresh := freshness.check_age(node, stored):
        latest[FRESH] = in_this_run[FRESH] = fresh
    if FILES_LOADED in node.checks:
        latest[FILES_LOADED] = files_loaded(node, 0, status.held_back_files)
    if not samples:
        latest = {name: each.without_values() for name, each in latest.items()}
    return [
        _anomalies_evaluation(node, status.anomalies, samples)
        if name == NO_ANOMALIES and node.stable
        else _evaluation(
            dg.AssetCheckKey(node.table.key, check_name),
            node.checks[name],
            status,
            latest.get(name),
            in_this_run.get(name),
            is_committed=outcome.status != "failed",
        )
        for name, check_name in check_names(node).items()
    ]


def freshness_evaluation(node: Node, result: CheckResult) -> dg.AssetCheckEvaluation:
    key = dg.AssetCheckKey(node.table.key, FRESH)
    return _evaluation(key, node.checks[FRESH], TableStatus(node.name), result, result)


def _is_about_rows(node: Node, name: str) -> bool:
    return name in node.checks and node.checks[name].is_about_data


def _anomalies_evaluation(
    node: Node, deliveries: Sequence[AnomalousDelivery], samples: bool
) -> dg.AssetCheckEvaluation:
    """The check `no_anomalies`, which fails while there are `deliveries` with anomalies that nobody has accepted.

    As a fail rule it blocks the assets downstream only for a delivery that it has kept out of the table.
    """
    action = node.checks[NO_ANOMALIES].action
    metadata: dict[str, Any] = {"rule": dg.MetadataValue.text(NO_ANOMALIES), "action": action}
    metadata |= {"failed": len(deliveries), **link_metadata(node.name)}
    description = None
    if deliveries:
        metadata["note"] = dg.MetadataValue.text("\n".join(describe_anomalies(node, deliveries, with_values=samples)))
        for_alerts = {each.id: each.summary(with_values=False) for each in deliveries[-_MOST_ALERTED:]}
        metadata[ANOMALOUS_DELIVERIES] = dg.MetadataValue.json(for_alerts)
        description = _markdown_code(deliveries[-1].summary(with_values=samples))
    is_serious = action == "fail" and not (deliveries and all(each.is_published for each in deliveries))
    return dg.AssetCheckEvaluation(
        node.table.key,
        NO_ANOMALIES,
        passed=not deliveries,
        metadata=metadata,
        severity=dg.AssetCheckSeverity.ERROR if is_serious else dg.AssetCheckSeverity.WARN,
        description=description,
    )


def _evaluation(
    key: dg.AssetCheckKey,
    rule: Rule,
    table: TableStatus,
    latest: CheckResult | None,
    in_this_run: CheckResult | None,
    is_committed: bool = True,
) -> dg.AssetCheckEvaluation:
    """One rule's check. `latest` is the rule's last result in any run, and `in_this_run` its result in this run.

    The rows of this run are in the lake only if it `is_committed`.
    """
    latest, status = latest or CheckResult(rule.name, rule.action), table.of_rule(rule.name)
    # Whether the stored rows say which of them broke the rule. If not, the last result is all that is known.
    is_counted = rule.action == "drop" or (rule.name in table.validated and not table.uncounted(rule.name))
    is_broken = bool(latest.failed)
    if rule.action == "drop" and not latest.stops:
        has_closed_rows = bool(status.released or status.dismissed)
        is_broken = bool(status.held or (latest.failed and not has_closed_rows))
    elif is_counted and not latest.stops:
        is_broken = bool(latest.failed and (status.warned or status.held))
    is_serious = latest.stops or rule.name == FILES_LOADED or (rule.action == "fail" and not is_broken)

    metadata: dict[str, Any] = {"rule": dg.MetadataValue.text(rule.name), "action": rule.action}
    metadata |= link_metadata(table.name, to_quarantine=rule.action == "drop")
    if in_this_run:
        metadata |= {"passed": in_this_run.passed, "failed": in_this_run.failed, "null": in_this_run.null}
        metadata["failed_share"] = in_this_run.share
    if rule.action == "drop":
        metadata |= {"held": status.held, "released": status.released, "dismissed": status.dismissed}
    if rule.name in table.validated:
        metadata["held"] = status.held
        if is_counted:
            metadata["warned"] = status.warned
        else:
            metadata |= {"warned_at_least": status.warned, "uncounted": table.uncounted(rule.name)}
    if rule.can_stop:
        metadata["blocked"] = status.blocked
    if is_broken:
        texts = {"note": latest.note, "hint": latest.hint}
        metadata |= {key: dg.MetadataValue.text(text) for key, text in texts.items() if text}
    examples = table.examples.get(rule.name)
    if latest.stops or (is_broken and not is_counted and not status.warned):
        examples = latest.samples
    if examples:
        metadata["offending_rows"] = dg.MetadataValue.json(examples)
    return dg.AssetCheckEvaluation(
        key.asset_key,
        key.name,
        passed=not is_broken,
        metadata=metadata,
        severity=dg.AssetCheckSeverity.ERROR if is_serious else dg.AssetCheckSeverity.WARN,
        description=_describe(rule, status, latest, in_this_run, is_committed) if is_broken else None,
    )


def _describe(
    rule: Rule, status: RuleStatus, latest: CheckResult, in_this_run: CheckResult | None, is_committed: bool
) -> str:
    """Say why a check has failed, so that a failure from an earlier run is not taken for a new one."""
    if latest.stops:
        return (
            "It stopped this update."
            if in_this_run
            else "It stopped an earlier update, and the table is still blocked."
        )
    if not rule.is_about_data:
        return "See the note." if in_this_run else "No change since an earlier run. See the note."
    stored_now = in_this_run if is_committed else None
    if rule.action == "drop":
        new = min(stored_now.failed, status.held) if stored_now else 0
        return f"Rows held in quarantine: {status.held:,}, of which new: {new:,}."
    return f"Rows that broke it in {'this' if stored_now else 'the last'} update: {latest.failed:,}."


def _markdown_code(text: str) -> str:
    """The text as a Markdown code span, since Dagster shows descriptions as Markdown."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"
