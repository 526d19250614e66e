"""Telling a pure rename of a table or its inputs from an edit, so that nothing is recomputed or warned of.

A state has only digests of a table's definitions. So today's definition is spelled with the old names, and digested. A
part that then has the stored digest has changed in nothing but those names. Names cannot be replaced in Python code,
so a function counts as unchanged if it builds the same plan as before.
"""

from collections.abc import Mapping
from typing import Any

from medallion_assets.catalog.layout.state_fields import CODE, Definition, State
from medallion_assets.model.definition import fingerprint_of, spelled_parts, transform_fingerprint, with_texts_changed
from medallion_assets.model.node import Node
from medallion_assets.model.run import Run
from medallion_assets.update.planning.code_versions import versions_with_same_plans, with_code_versions


def restated_definitions(
    run: Run, node: Node, state: State, inputs: Mapping[str, str], flows: Mapping[str, str]
) -> list[Definition]:
    """The state's stored definitions, in which each part that differs only by names has today's digest.

    The first is the table's latest definition. The others are the earlier ones that have validated some of its rows.
    `inputs` and `flows` map each old name to today's.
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


def _with_names(spelled: Any, names_by_key: Mapping[str, Mapping[str, str]]) -> Any:
    """A spelled part with other names. `{"flow": {"a": "b"}}` turns each `a` under the key `flow` into `b`."""
    return with_texts_changed(spelled, lambda key, text: names_by_key.get(key, {}).get(text, text))
