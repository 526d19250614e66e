"""Telling a pure rename of a table or its inputs from an edit, so that nothing is recomputed or warned of.

A state has only digests of a table's definitions. So today's definition is spelled with the old names, and digested. A
part that then has the stored digest has changed in nothing but those names. Python cannot be respelled, so a function
counts as unchanged if it builds the same plan as before.
"""

from collections.abc import Mapping
from typing import Any

from medallion_assets.catalog.layout.state_fields import CODE, Definition, State
from medallion_assets.model.definition import fingerprint_of, spelled_parts, transform_fingerprint
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_assets.update.planning.code_versions import versions_with_same_plans, with_code_versions


def restated_definitions(
    run: Run, node: Node, state: State, inputs: Mapping[str, str], flows: Mapping[str, str]
) -> list[Definition]:
    """The state's definition and then those that validated its rows, with today's digest for each unedited part.

    `inputs` and `flows` have today's names by the old ones.
    """
    old_inputs, old_flows = _inverted(inputs), _inverted(flows)
    today = spelled_parts(node.table, node.views, node.timezone)
    old_aliases = {new.rpartition(".")[2]: old.rpartition(".")[2] for old, new in inputs.items()}
    queries = {flow: flow.query.with_aliases(old_aliases) for flow in node.flows}
    as_before = {
        "inputs": fingerprint_of(_with_names(today["inputs"], {"name": old_inputs, "flow": old_flows})),
        "rules": fingerprint_of(_with_names(today["rules"], {"table": old_inputs})),
        "transform": transform_fingerprint(node.table, [queries[flow] for flow in node.flows]),
    }
    state, code = with_code_versions(run.lake, node, state)
    same_code = versions_with_same_plans(run, node, queries)

    definitions = []
    for earlier in (state.progress.definition, *state.progress.validated_by):
        same = [part for part, fingerprint in as_before.items() if earlier.get(part) == fingerprint.digest]
        restated = earlier | {part: node.definition[part] for part in same}
        if earlier.get(CODE) in same_code:
            restated |= code | {"transform": node.definition["transform"]}
        definitions.append(restated)
    return definitions


def _inverted(names: Mapping[str, str]) -> dict[str, str]:
    return {new: old for old, new in names.items()}


def _with_names(value: Any, names: Mapping[str, Mapping[str, str]], key: str = "") -> Any:
    """A copy of a JSON value, in which a text under one of the keys of `names` is replaced as that key's names say."""
    if isinstance(value, dict):
        return {inner_key: _with_names(inner, names, inner_key) for inner_key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_with_names(item, names, key) for item in value]
    return names[key].get(value, value) if key in names else value
