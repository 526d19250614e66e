"""Telling a pure rename of columns from an edit, so that `definition_unchanged` does not warn of it.

A table's state has only digests of its earlier definitions. So today's definition is spelled with the old column names,
and digested. A part that then has the stored digest has changed in nothing but those names.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from medallion_assets.catalog.layout.state_fields import Definition
from medallion_assets.model.definition import fingerprint_of, fingerprints, spelled_parts, with_texts_changed
from medallion_assets.model.node import Node
from medallion_assets.model.tables import Table
from medallion_quality.contracts.renames import renamed_in_sql

# The keys under which a spelled definition has the table's own columns: as their names, and inside SQL.
_KEYS_OF_NAMES = ("partitions", "keys", "only", "except", "unique", "columns")
_KEYS_OF_SQL = ("condition", "own", "sequence_by", "delete_when", "truncate_when")


def after_renames(earlier: Definition, node: Node, renamed: Mapping[str, str]) -> Definition:
    """An earlier definition, with today's digest for each part that differs from today's only by `renamed` columns."""
    old_names = {new: old for old, new in renamed.items()}
    today = spelled_parts(node.table, node.views, node.timezone)
    restated = dict(earlier)
    for part in ("kind", "partitions", "contract", "rules"):
        spelled = _with_names(today[part], part, old_names)
        if part == "contract" and spelled:
            _restore_contract_names(spelled, node, old_names)
        if earlier.get(part) == fingerprint_of(spelled).digest:
            restated[part] = node.definition[part]
    for table in _with_old_aliases(node.table, renamed):
        if earlier.get("transform") == fingerprints(table, node.views, node.timezone)["transform"].digest:
            restated["transform"] = node.definition["transform"]
    return restated


def _with_old_aliases(table: Table, renamed: Mapping[str, str]) -> Iterator[Table]:
    """The table with its SQL queries as they may have been before: `n AS total` was `n`, or else `n AS n`."""
    from medallion_assets.frontends.lakeflow.sql.query import SqlQuery  # Most commands do without sqlglot.

    for drops_repeated_alias in (True, False):
        flows = []
        for flow in table.flows:
            if isinstance(flow.query, SqlQuery):
                text = flow.query.text
                for old, new in renamed.items():
                    alias = rf"\s+AS\s+{re.escape(new)}\b"
                    if drops_repeated_alias:
                        text = re.sub(rf"\b({re.escape(old)}){alias}", r"\1", text, flags=re.IGNORECASE)
                    text = re.sub(alias, f" AS {old if old.isidentifier() else new}", text, flags=re.IGNORECASE)
                flow = replace(flow, query=replace(flow.query, text=text))
            flows.append(flow)
        yield replace(table, flows=tuple(flows))


def _with_names(spelled: Any, part: str, names: Mapping[str, str]) -> Any:
    """A copy of this spelled `part` of a definition, with other `names` for the table's columns."""

    def renamed(key: str, text: str) -> str:
        if key in _KEYS_OF_NAMES:
            return names.get(text, text)
        return renamed_in_sql(text, names) if key in _KEYS_OF_SQL else text

    return with_texts_changed(spelled, renamed, part)


def _restore_contract_names(spelled: dict[str, Any], node: Node, old_names: Mapping[str, str]) -> None:
    """Put the old names into a spelled contract's columns, and into the names of their rules, such as `amount_type`."""
    assert node.table.contract
    for column in spelled["columns"]:
        column["name"] = old_names.get(column["name"], column["name"])
    for rule, spelled_rule in zip(node.table.contract.rules, spelled["rules"], strict=True):
        for new, old in old_names.items():
            if re.search(rf"(?<!\w){re.escape(new)}(?!\w)", rule.text):
                # With an underscore in front, the column is also found at the start of the rule's name.
                padded = "_" + spelled_rule["name"]
                spelled_rule["name"] = padded.replace(f"_{new}_", f"_{old}_", 1).removeprefix("_")
