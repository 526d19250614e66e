"""What decides a table's rows, spelled out as JSON to be fingerprinted.

Lakes store these fingerprints, so the spellings here are part of the stored format: one that changes makes every table
look edited. A setting at its default is left out, so that adding a setting changes no table that does not use it.
"""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.kinds import Keyed, Loaded
from medallion_assets.model.tables import FileTypes, Flow, Query, Table, View
from medallion_quality.changes.versions import Selection, Versions
from medallion_quality.contracts.contract import Column, Contract
from medallion_quality.conversion.options import Options
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.rule import Tolerance
from medallion_resources.delta.streams.options import StreamOptions


def fingerprints(table: Table, views: Sequence[View], timezone: str) -> dict[str, Fingerprint]:
    """Return a fingerprint for each part of the table's definition, under the name that messages give the part."""
    flows = [*table.flows, *(view.flow for view in views)]
    parts = {name: fingerprint_of(value) for name, value in spelled_parts(table, views, timezone).items()}
    return parts | {"transform": transform_fingerprint(table, [flow.query for flow in flows])}


def transform_fingerprint(table: Table, queries: Sequence[Query]) -> Fingerprint:
    """The fingerprint of the queries of the table's flows and views, with the settings that they run under."""
    settings = [json.dumps(dict(table.spark_settings), sort_keys=True)] if table.spark_settings else []
    return Fingerprint.of(*(query.fingerprint() for query in queries), *settings)


def fingerprint_of(spelled_part: Any) -> Fingerprint:
    return Fingerprint.of(json.dumps(spelled_part, sort_keys=True))


def spelled_parts(table: Table, views: Sequence[View], timezone: str) -> dict[str, Any]:
    """Return each part of the table's definition as JSON values, except for its queries."""
    kind, flows = table.kind, [*table.flows, *(view.flow for view in views)]
    return {
        "time zone": timezone,
        "code version": table.asset_arguments.get("code_version"),
        # Lakes store this part as "files", whatever the source is.
        "files": kind.source.definition() if isinstance(kind, Loaded) else None,
        "kind": {
            "incremental": kind.is_incremental,
            "keys": _versions(kind.versions) if isinstance(kind, Keyed) else None,
        },
        "partitions": table.partition_by,
        "contract": _contract(_as_digested(table.contract, table)),
        "rules": {"rules": [rule.definition() for rule in table.rules], "tolerance": _tolerance(table.tolerance)},
        "inputs": [_inputs(flow) for flow in flows],
        "views": [_view(view, table) for view in views],
    }


def _as_digested(contract: Contract | None, table: Table) -> Contract | None:
    """Return the contract as it is fingerprinted. In an incremental table, a bare `float` counts as 32 bits wide."""
    return contract.with_32_bit_floats(contract.bare_floats) if contract and table.kind.is_incremental else contract


def _settings(settings: Options) -> dict[str, Any]:
    """Return the settings that differ from their defaults. They have the documented names, which no release changes."""
    given = {}
    for field in dataclasses.fields(settings):
        if getattr(settings, field.name) != field.default:
            given[field.name] = getattr(settings, field.name)
    return given


def _inputs(flow: Flow) -> dict[str, Any]:
    own_clauses = {"changes": _versions(flow.versions)} if flow.versions else {}
    reads = [{"name": each.name, "stream": each.stream, **_stream_options(each.options)} for each in flow.inputs]
    return {"flow": flow.name, "reads": reads, **own_clauses}


def _stream_options(options: StreamOptions) -> dict[str, Any]:
    """`on_change` is left out. It decides whether a stream goes on, and is no reason to doubt the stored rows."""
    start = None if options.start is None else str(options.start)
    return {name: value for name, value in {"change_feed": options.change_feed, "start": start}.items() if value}


def _view(view: View, table: Table) -> dict[str, Any]:
    given = view.contract
    contract = _file_types(given) if isinstance(given, FileTypes) else _contract(_as_digested(given, table))
    return {"contract": contract, "rules": [rule.definition() for rule in view.rules]}


def _file_types(types: FileTypes) -> dict[str, Any]:
    optional = {
        "rescued_in": None if types.rescues_by_default else types.rescued_in,
        "details": types.details,
        "drops": types.rule.action == "drop",
        "date_format": types.reader.date_format,
        "timestamp_format": types.reader.timestamp_format,
        "timestamp_ntz_format": types.reader.timestamp_ntz_format,
        "field_hints": [{"path": path, "type": kind.jsonValue()} for path, kind in types.field_hints],
    }
    return {
        **{name: value for name, value in optional.items() if value},
        "rule": file_rule_as_digested(types).definition(),
        "declared": [{"name": field.name, "type": field.dataType.jsonValue()} for field in types.declared],
        "only_declared": types.only_declared,
        "infer": types.infer,
        "json": types.json,
        "frozen": types.frozen,
    }


def file_rule_as_digested(types: FileTypes) -> Expectation:
    """Return the rule on a read's types as it is fingerprinted, which is as a drop rule unless it fails the update."""
    return types.rule if types.rule.action == "fail" else dataclasses.replace(types.rule, action="drop")


def _contract(contract: Contract | None) -> dict[str, Any] | None:
    if contract is None:
        return None
    patterns = {"patterns": [_column(pattern) for pattern in contract.patterns]} if contract.patterns else {}
    return {
        **patterns,
        "columns": [_column(column) for column in contract.columns],
        "rules": [rule.definition() for rule in contract.rules],
        "trim": contract.trim,
    }


def _column(column: Column) -> dict[str, Any]:
    return {
        "name": column.name,
        "type": None if column.kind is None else column.kind.jsonValue(),
        "nullable": column.nullable,
        "required": column.required,
        # To add or remove a mark, or the declaration of a rename, is no edit.
        "settings": _settings(dataclasses.replace(column.options, renamed_from=(), sensitive=None)),
    }


def _tolerance(tolerance: Tolerance | None) -> int | float | None:
    return tolerance.limit if tolerance else None


def _versions(versions: Versions) -> dict[str, Any]:
    spelled: dict[str, Any] = {
        "keys": versions.keys,
        "sequence_by": versions.sequence_by,
        "scd_type": versions.scd_type,
        "delete_when": versions.delete_when,
        "stored": _selection(versions.stored),
        "tracked": _selection(versions.tracked),
    }
    if versions.truncate_when:
        spelled["truncate_when"] = versions.truncate_when
    if versions.takes_snapshots:
        spelled["snapshots"] = {"delete_tolerance": _tolerance(versions.delete_tolerance)}
    if versions.ignore_nulls:
        spelled["ignore_nulls"] = _selection(versions.ignore_nulls)
    return spelled


def _selection(selection: Selection) -> dict[str, Any]:
    return {"except" if selection.excluded else "only": selection.names}


def with_texts_changed(spelled: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """A copy of a spelled part of a definition, in which each text is replaced by `change(key, text)`.

    `key` is the nearest JSON key above the text: in `{"keys": ["id"]}`, the text `id` has the key `keys`.
    """
    if isinstance(spelled, dict):
        return {inner_key: with_texts_changed(inner, change, inner_key) for inner_key, inner in spelled.items()}
    if isinstance(spelled, list | tuple):
        return [with_texts_changed(item, change, key) for item in spelled]
    return change(key, spelled) if isinstance(spelled, str) else spelled
