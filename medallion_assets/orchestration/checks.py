"""Rules as Dagster asset checks."""

import re
from collections import Counter
from typing import Any

import dagster as dg

from medallion_assets.model.builtin_checks import FILES_LOADED
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.graph import Node
from medallion_assets.orchestration.project import dagster_name
from medallion_quality.rules import Result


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


def severity(result: Result) -> dg.AssetCheckSeverity:
    serious = result.stops or (result.action == "fail" and not result.failed) or result.name == FILES_LOADED
    return dg.AssetCheckSeverity.ERROR if serious else dg.AssetCheckSeverity.WARN


def metadata(result: Result, operation: str) -> dict[str, Any]:
    """What Dagster shows of a result. `operation` is `earlier` for one that an unchanged table repeats."""
    texts = {
        "rule": result.name,
        "action": result.action,
        "operation": operation,
        "note": result.note,
        "hint": result.hint,
    }
    counts = {"passed": result.passed, "failed": result.failed, "null": result.null, "failed_share": result.share}
    samples = {"offending_rows": dg.MetadataValue.json(result.samples)} if result.samples else {}
    return counts | samples | {key: dg.MetadataValue.text(text) for key, text in texts.items() if text}


def _code(text: str) -> str:
    """The text as a Markdown code span, since Dagster shows descriptions as Markdown."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"
