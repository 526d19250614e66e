"""Migrating a table's state from format 1, which stored its kind as a sentence, and its definition as one digest.

Format 2 has a digest for each part of a definition, and the old digest cannot be taken apart. So `recognise` digests
today's definition in the way of format 1. If the two are equal, the stored definition is known to be today's. Any other
stays as it is, and counts as an earlier definition.
"""

import dataclasses
import re
from typing import Any

from medallion_assets.catalog.layout.state_fields import Definition, State, StoredKind
from medallion_assets.frontends.python.code_fingerprint import of_function
from medallion_assets.model.definition import file_rule_as_digested
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.kinds import Keyed
from medallion_assets.model.node import Node
from medallion_assets.model.tables import FileTypes, Flow
from medallion_quality.changes.versions import Selection, Versions
from medallion_quality.contracts.contract import Column, Contract
from medallion_quality.conversion.options import Options
from medallion_quality.rules.expectations import ColumnRule, Expectation
from medallion_quality.rules.reference import Reference
from medallion_quality.rules.rule import Tolerance
from medallion_quality.rules.table_rules import TableRule
from medallion_quality.rules.unique import Unique

_KEYED = re.compile(r"keyed by (.*?) as SCD type ([12]) in order of (.*?)(?:, tracking (all but )?(.*))?", re.DOTALL)
# The keys that both formats have at their top level.
_COMMON = ("epoch", "data_version", "newest", "not_null", "results")
# For each old key: its new name within "loads" (of a bronze table), or within "progress" (of any other).
_LOADS = {
    "last_batch": "last_batch",
    "headers": "headers",
    "columns": "columns",
    "first_columns": "first_columns",
    "latest_columns": "latest_columns",
    "kinds": "given_types",
}
_PROGRESS = {
    "volatile": "volatile",
    "outside": "upstream_assets",
    "inputs": "inputs",
    "arrived": "inputs_newest",
    "streams": "streams",
    "backfilled": "backfilled",
    "shapes": "shapes",
    "file_types": "file_types",
}
# The digest was taken of Python's reprs. These are the names that each class and its fields had.
_REPRS: dict[type, str] = {
    Contract: "Contract columns rules trim",
    Column: "Column name kind nullable required options",
    Options: "Options on_violation formats source decimal thousands null_values true_values false_values",
    FileTypes: "FileTypes rule declared only_declared infer json frozen",
    Tolerance: "Tolerance limit",
    Expectation: "Expectation name action text tolerance condition",
    ColumnRule: "ColumnRule name action text tolerance condition column kind",
    Unique: "Unique name action text tolerance columns",
    Reference: "Reference name action text tolerance columns table to",
    TableRule: "TableRule name action text tolerance aggregate table other_aggregate",
    Versions: "Versions keys sequence_by scd_type delete_when stored tracked",
    Selection: "Selection names excluded",
}


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """A state of format 1 as the JSON of format 2."""
    state = {name: stored[name] for name in _COMMON if name in stored}
    state["kind"] = _parse_kind(stored["kind"])
    if stored["kind"] == "bronze":
        state["loads"] = {new: stored[old] for old, new in _LOADS.items() if old in stored}
        state["loads"] |= _deliveries(stored["deliveries"], stored.get("taken_back", []))
    else:
        state["progress"] = {new: stored[old] for old, new in _PROGRESS.items()} | {
            "definition": _one_part_definition(stored["fingerprint"]),
            "judged_by": [_one_part_definition(digest) for digest in stored["judged_by"]],
        }
    return state


def recognise(state: State, node: Node) -> State:
    """A migrated state, with today's kind and definition wherever it had those in their old form."""
    if not node.table.flows:
        return state
    today = _one_part_definition(_old_digest(node))
    if not node.table.kind.is_incremental:
        for flow in node.flows:
            if _old_query_fingerprint(flow).digest != flow.query.fingerprint().digest:
                return state  # The old digest missed a part of the code, so the table may be stale. Recompute it.

    def recognised(definition: Definition) -> Definition:
        return node.definition if definition == today else definition

    progress = dataclasses.replace(
        state.progress,
        definition=recognised(state.progress.definition),
        validated_by=[recognised(definition) for definition in state.progress.validated_by],
    )
    kind = StoredKind.of(node.table.kind)
    same_kind = state.kind is not None and _as_in_sentence(state.kind) == _as_in_sentence(kind)
    return dataclasses.replace(state, kind=kind if same_kind else state.kind, progress=progress)


def _deliveries(loaded: list[dict[str, Any]], withdrawn: list[dict[str, Any]]) -> dict[str, Any]:
    """A bronze table's loaded and withdrawn files in format 2.

    Format 1 did not store whether a later file replaced one at the same path, nor the prefix that paths are shown with.
    Both are worked out from the list of files.
    """
    in_order = sorted([*loaded, *withdrawn], key=lambda delivery: delivery["batch"])
    latest = {delivery["key"]: delivery["batch"] for delivery in in_order}
    prefixes = [each["shown"].removesuffix(each["key"]) for each in in_order if each["shown"].endswith(each["key"])]
    return {
        "deliveries": [each | {"replaced": latest[each["key"]] != each["batch"]} for each in loaded],
        "withdrawn": [each | {"replaced": latest[each["key"]] != each["batch"]} for each in withdrawn],
        "path_prefix": prefixes[-1] if prefixes else None,
    }


def _one_part_definition(digest: str) -> Definition:
    return {"transform or rules": digest}


def _parse_kind(sentence: str) -> dict[str, Any]:
    keyed = _KEYED.fullmatch(sentence)
    if keyed is None:
        return {"name": sentence}
    keys, scd_type, sequence_by, all_but, tracked = keyed.groups()
    kind = {"name": "keyed", "keys": [keys], "sequence_by": [sequence_by], "scd_type": int(scd_type)}
    if tracked:
        kind["untracked" if all_but else "tracked"] = [tracked]
    return kind


def _as_in_sentence(kind: StoredKind) -> list[object]:
    """A kind with each list of names joined by commas, so that it can be compared with a parsed sentence.

    The lists in a sentence cannot be split again, because a name or an expression may have a comma itself.
    """
    lists = (kind.keys, kind.sequence_by, kind.tracked, kind.untracked)
    return [kind.name, kind.scd_type, *(", ".join(names) for names in lists)]


def _old_digest(node: Node) -> str:
    """The digest that format 1 would have stored for today's definition."""
    table = node.table
    versions = table.kind.versions if isinstance(table.kind, Keyed) else None
    parts: list[str | Fingerprint] = [
        node.timezone,
        str(table.asset_arguments.get("code_version")),
        "None",
        repr((table.kind.is_incremental, table.partition_by)),
        _old_repr((table.contract, table.rules, table.tolerance, versions)),
    ]
    for flow in node.flows:
        parts += [flow.name, repr([(each.name, each.stream) for each in flow.inputs]), _old_query_fingerprint(flow)]
    parts += [_old_repr((view.contract, view.rules)) for view in node.views]
    return Fingerprint.of(*parts, "").digest


def _old_query_fingerprint(flow: Flow) -> Fingerprint:
    return of_function(flow.function, deep=False) if flow.function else flow.query.fingerprint()


def _as_in_format_1(types: FileTypes) -> FileTypes:
    """The types of a read of files, without what every such read does today and none did then."""
    rescued_in = None if types.rescues_by_default else types.rescued_in
    rule = file_rule_as_digested(types)
    return dataclasses.replace(
        types, rule=rule, rescued_in=rescued_in, infers_from_all_loads=False, types_folder_columns=False
    )


def _old_repr(value: Any) -> str:
    """The `repr` that a value had in the release that wrote format 1."""
    if isinstance(value, tuple):
        items = ", ".join(map(_old_repr, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, Contract):
        value = value.with_32_bit_floats(value.bare_floats)
    if isinstance(value, FileTypes):
        value = _as_in_format_1(value)
    if type(value) not in _REPRS:
        return repr(value)
    name, *fields = _REPRS[type(value)].split()
    # A setting that format 1 did not have makes it another definition, once it is used.
    for field in dataclasses.fields(value):
        if field.compare and field.name not in (*fields, "reader") and getattr(value, field.name) != field.default:
            fields.append(field.name)
    return f"{name}({', '.join(f'{field}={_old_repr(getattr(value, field))}' for field in fields)})"
