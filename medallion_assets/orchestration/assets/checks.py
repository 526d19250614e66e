"""Rules as Dagster asset checks. A check fails for as long as the table's status shows a cause."""

import re
from collections import Counter
from typing import Any

import dagster as dg

from medallion_assets.catalog.state import state_of
from medallion_assets.ingest.file_checks import files_loaded
from medallion_assets.model.builtin_checks import FILES_LOADED, FRESH
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.orchestration.runtime.names import dagster_name
from medallion_assets.service import freshness
from medallion_assets.service.status import RuleStatus, TableStatus
from medallion_assets.update.validation import counts
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Rule
from medallion_resources.delta.table_version import TableVersion


def check_names(node: Node) -> dict[str, str]:
    """Each rule's name as Dagster can take it. A name that needs no change always keeps it."""
    names = {name: dagster_name(name) for name in node.checks}
    uses = Counter(names.values())
    return {
        name: safe if safe == name or uses[safe] == 1 else f"{safe}_{Fingerprint.of(name).digest[:6]}"
        for name, safe in names.items()
    }


def check_specs(node: Node) -> list[dg.AssetCheckSpec]:
    specs = []
    for name, safe in check_names(node).items():
        rule = node.checks[name]
        effect = {"warn": "Warns", "drop": "Quarantines rows", "fail": "Fails the update"}[rule.action]
        limit = f", and fails the update above {rule.tolerance}," if rule.tolerance else ""
        description = f"{effect}{limit} unless {_code(rule.text)}"
        metadata = {"rule": name, "action": rule.action}
        specs.append(
            dg.AssetCheckSpec(
                safe, asset=node.table.key, description=description, blocking=rule.can_stop, metadata=metadata
            )
        )
    return specs


def evaluations(
    node: Node, stored: TableVersion | None, status: TableStatus, outcome: Outcome, samples: bool
) -> list[dg.AssetCheckEvaluation]:
    """Every check of the table as it stands now. Only the rows that `outcome` has judged are counted as failed.

    Without `samples`, what may quote a row or a file is left out.
    """
    judged = {} if outcome.validated_held_rows else {each.name: each for each in outcome.results if each.rows}
    # Rows that were not committed clear no check, and nor do those of some partitions alone.
    may_clear = outcome.status != "failed" and outcome.operation != "backfill"
    telling = [each for each in judged.values() if each.failed or may_clear]
    latest = {each.name: each for each in counts.latest(state_of(stored).results, telling)}
    if status.failure:
        latest |= {each.name: each for each in status.failure.stopped_by}
    if fresh := freshness.check_age(node, stored):
        latest[FRESH] = judged[FRESH] = fresh
    if FILES_LOADED in node.checks:
        latest[FILES_LOADED] = files_loaded(node, 0, status.held_files)
    if not samples:
        latest = {name: each.without_values() for name, each in latest.items()}
    return [
        _evaluation(
            dg.AssetCheckKey(node.table.key, safe),
            node.checks[name],
            status.of_rule(name),
            latest.get(name),
            judged.get(name),
        )
        for name, safe in check_names(node).items()
    ]


def of_freshness(node: Node, result: CheckResult) -> dg.AssetCheckEvaluation:
    return _evaluation(dg.AssetCheckKey(node.table.key, FRESH), node.checks[FRESH], RuleStatus(), result, result)


def _evaluation(
    key: dg.AssetCheckKey, rule: Rule, status: RuleStatus, latest: CheckResult | None, judged: CheckResult | None
) -> dg.AssetCheckEvaluation:
    """`latest` is the rule's last result, and `judged` the one of this run."""
    latest = latest or CheckResult(rule.name, rule.action)
    is_broken = bool(latest.failed)
    if rule.action == "drop" and not latest.stops:
        is_broken = bool(status.held or (latest.failed and not status.released and not status.dismissed))
    is_serious = latest.stops or rule.name == FILES_LOADED or (rule.action == "fail" and not is_broken)

    metadata: dict[str, Any] = {"rule": dg.MetadataValue.text(rule.name), "action": rule.action}
    if judged:
        metadata |= {"passed": judged.passed, "failed": judged.failed, "null": judged.null}
        metadata["failed_share"] = judged.share
    if rule.action == "drop":
        metadata |= {"held": status.held, "released": status.released, "dismissed": status.dismissed}
    if rule.can_stop:
        metadata["blocked"] = status.blocked
    if is_broken:
        texts = {"note": latest.note, "hint": latest.hint}
        metadata |= {key: dg.MetadataValue.text(text) for key, text in texts.items() if text}
        if latest.samples:
            metadata["offending_rows"] = dg.MetadataValue.json(latest.samples)
    return dg.AssetCheckEvaluation(
        key.asset_key,
        key.name,
        passed=not is_broken,
        metadata=metadata,
        severity=dg.AssetCheckSeverity.ERROR if is_serious else dg.AssetCheckSeverity.WARN,
        description=_describe(rule, status, latest, judged) if is_broken else None,
    )


def _describe(rule: Rule, status: RuleStatus, latest: CheckResult, judged: CheckResult | None) -> str:
    """Why a check is failed, so that one that still stands is not taken for a new failure."""
    if latest.stops:
        return "It stopped this update." if judged else "It stopped an earlier update, and the table is still blocked."
    if not rule.is_about_data:
        return "See the note." if judged else "No change since an earlier run. See the note."
    if rule.action == "drop":
        return f"Rows held in quarantine: {status.held:,}, of which new: {judged.failed if judged else 0:,}."
    return f"Rows that broke it in {'this' if judged else 'the last'} update: {latest.failed:,}."


def _code(text: str) -> str:
    """The text as a Markdown code span, since Dagster shows descriptions as Markdown."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"
