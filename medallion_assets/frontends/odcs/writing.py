"""Writing a table's contract as an ODCS document.

The standard's own fields are used wherever they mean the same. The rest goes into a custom property of ours.
"""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml
from open_data_contract_standard.model import (
    DataQuality,
    OpenDataContractStandard,
    SchemaObject,
    SchemaProperty,
    ServiceLevelAgreementProperty,
)
from pyspark.sql import types as T

from medallion_assets.frontends.odcs import writing_rules
from medallion_assets.frontends.odcs.column_types import logical_type
from medallion_assets.frontends.odcs.parts import VENDOR
from medallion_assets.frontends.odcs.writing_rules import own_property
from medallion_assets.frontends.yaml_files import scalar
from medallion_assets.model.node import Node
from medallion_assets.model.tables import Freshness
from medallion_quality.contracts.contract import Column, Contract
from medallion_quality.conversion.nested import has_timestamp
from medallion_quality.conversion.options import ISO, Options
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Action, Rule
from medallion_quality.spelling import type_name


@dataclass(frozen=True)
class WrittenDocument:
    """A document as YAML `text`. Each sentence in `not_written` names something that it cannot enforce."""

    text: str
    not_written: list[str]


def write_document(
    node: Node, contract: Contract, sensitive: Container[str], files: Mapping[str, Any] | None = None
) -> WrittenDocument:
    """Write the table's `contract` and rules. `sensitive` has the names of its sensitive columns.

    `files` says how the table's files are read, which `medallion validate` needs.
    """
    table = node.table
    writer = _ObjectWriter(node, contract)
    document = OpenDataContractStandard(
        apiVersion="v3.1.0",
        kind="DataContract",
        id=node.name,
        name=node.name,
        version="1.0.0",
        status="active",
        schema=[writer.write(sensitive)],
        slaProperties=[_latency(table.freshness, writer.name)] if table.freshness else None,
        customProperties=own_property({"files": files}),
    )
    fields = document.model_dump(exclude_none=True, by_alias=True)
    text = yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    return WrittenDocument(text, writer.not_written)


class _ObjectWriter:
    """Writes one table as a schema object, and collects the sentences on what is `not_written`."""

    def __init__(self, node: Node, contract: Contract) -> None:
        self.name = node.name.rpartition(".")[2]
        self.not_written: list[str] = []
        self._node, self._contract = node, contract
        self._rules = [*contract.rules, *node.table.rules]
        self._column_rules = [rule for rule in self._rules if isinstance(rule, ColumnRule)]
        self._type_actions = {rule.column: rule.action for rule in self._column_rules if rule.kind == "type"}
        of_layer: Action = "fail" if node.table.layer == "gold" else "drop"
        own = {column.name for column in contract.columns if column.options.on_violation}
        usual = Counter(action for name, action in self._type_actions.items() if name not in own)
        # What happens to a row that does not fit, unless its column or its rule says otherwise.
        self._action: Action = usual.most_common(1)[0][0] if usual else of_layer
        self._quality: list[DataQuality] = []

    def write(self, sensitive: Container[str]) -> SchemaObject:
        table = self._node.table
        properties = {each.name: self._property(each, each.name in sensitive) for each in self._contract.columns}
        written = SchemaObject(name=self.name, logicalType="object", physicalType="table", description=table.comment)
        for rule in self._rules:
            if not isinstance(rule, ColumnRule):
                self._add_rule(rule, written, properties)
        for pattern in self._contract.patterns:
            self._cannot_write(f"The columns that match {pattern.name!r}, and their rules: each property needs a name.")
        for sentence in self._parts_of_pipeline():
            self.not_written.append(sentence)
            self._quality.append(DataQuality.model_validate({"type": "text", "description": sentence}))
        primary_key = self._primary_key()
        for position, name in enumerate(primary_key, start=1):
            properties[name].primaryKey, properties[name].primaryKeyPosition = True, position
        for position, name in enumerate(self._own_names(table.partition_by), start=1):
            properties[name].partitioned, properties[name].partitionKeyPosition = True, position
        settings = {
            "on_violation": self._action,
            "tolerance": writing_rules.written_tolerance(table.tolerance),
            "trim": None if self._contract.trim else False,
            # Such a key has its own quality entry, which says how it is enforced.
            "primary_key_is_descriptive": True if primary_key and not self._node.versions else None,
        }
        written.properties, written.quality = [*properties.values()], self._quality or None
        written.customProperties = own_property(settings)
        return written

    def _property(self, column: Column, is_sensitive: bool) -> SchemaProperty:
        action = self._type_actions.get(column.name, self._action)
        column = self._with_zone(column)
        prop = _typed_property(column.kind, column.name)
        prop.description, prop.classification = column.comment, "sensitive" if is_sensitive else None
        prop.required = None if column.nullable else True
        type_options, settings = _conversion(column)
        quality, has_null_rule = [], False
        for rule in self._column_rules:
            if rule.column != column.name or rule.kind == "type":
                continue
            # A plain field states a fact about the table, which a rule that only warns does not guarantee.
            is_plain = rule.action == action != "warn" and not rule.tolerance
            options = writing_rules.type_options(rule.check, column) if rule.check and is_plain else None
            if rule.kind == "not_null" and is_plain and prop.required:
                has_null_rule = True
            elif options and not options.keys() & type_options.keys():
                type_options |= options
            else:
                quality.append(writing_rules.column_quality(rule, column, action))
        settings["on_violation"] = None if action == self._action else action
        settings["untyped"] = None if column.kind else True
        settings["optional"] = None if column.required else True
        settings["not_null_is_constraint"] = True if prop.required and not has_null_rule else None
        prop.logicalTypeOptions = {**(prop.logicalTypeOptions or {}), **type_options} or None
        prop.quality, prop.customProperties = quality or None, own_property(settings)
        return prop

    def _with_zone(self, column: Column) -> Column:
        """The column with the pipeline's time zone as its own, since the standard's default is UTC."""
        zone = self._node.timezone
        if zone == "UTC" or column.options.timezone or not has_timestamp(column.kind):
            return column
        with contextlib.suppress(DefinitionError):
            return replace(column, options=replace(column.options, timezone=zone))
        self._cannot_write(f"The time zone {zone}, in which the times in {column.name} are read.")
        return column

    def _add_rule(self, rule: Rule, written: SchemaObject, properties: dict[str, SchemaProperty]) -> None:
        key = [*(rule.unique_columns or rule.referenced_columns.values())]
        columns = self._own_names(key)
        is_plain = len(columns) == 1 and rule.action == self._type_actions.get(columns[0], self._action) != "warn"
        if len(columns) != len(key):
            self._cannot_write(f"The rule {rule.name} ({rule.text}): it uses a column that the contract does not list.")
        elif rule.referenced_columns and (link := writing_rules.relationship(rule, self.name, columns, self._action)):
            written.relationships = [*(written.relationships or []), link]
        elif is_plain and rule.unique_columns and rule.name == f"{columns[0]}_unique" and not rule.tolerance:
            properties[columns[0]].unique = True
        elif entry := writing_rules.table_quality(rule, self._action):
            if rule.unique_columns:
                entry.arguments = {"properties": columns}
            self._quality.append(entry)
        else:
            self._cannot_write(f"The rule {rule.name} ({rule.text}): the standard has no way to say it.")

    def _cannot_write(self, sentence: str) -> None:
        """Name a part of the contract that the document lacks. The entry makes `load_contract` refuse the document."""
        self.not_written.append(sentence)
        entry = {"type": "custom", "engine": VENDOR, "implementation": {"written": False}}
        self._quality.append(DataQuality.model_validate(entry | {"description": f"Not written. {sentence}"}))

    def _parts_of_pipeline(self) -> Iterator[str]:
        """What decides the table's rows too, and is declared outside its `schema=` and its rules."""
        if versions := self._node.versions:
            yield (
                f"Rows are changes to the key ({', '.join(versions.keys)}), in the order of "
                f"{', '.join(versions.sequence_by)}. Neither may be NULL. The pipeline says how they are applied."
            )
        if stable := self._node.table.stable:
            yield f"The pipeline compares each delivery with earlier ones ({stable.name}; {stable.action})."
        if cleared := self._node.table.marks.cleared:
            yield f"The pipeline declares {', '.join(cleared)} as not sensitive, which a document cannot."
        for view, rules in self._node.view_rules.items():
            for rule in rules:
                yield f"The rule {rule.name} ({rule.text}; {rule.action}) belongs to the view {view.name}."

    def _primary_key(self) -> list[str]:
        versions = self._node.versions
        if versions:
            key = versions.keys if versions.scd_type == 1 else ()  # With history, a key has several rows.
        else:
            key = next((rule.unique_columns for rule in self._rules if rule.name == "primary_key"), ())
        names = self._own_names(key)
        return names if len(names) == len(key) else []

    def _own_names(self, names: tuple[str, ...] | list[str]) -> list[str]:
        """Those of the names that the contract lists, as it spells them."""
        spelled = {name.lower(): name for name in self._contract.names}
        return [spelled[name.lower()] for name in names if name.lower() in spelled]


def _typed_property(kind: T.DataType | None, name: str | None = None) -> SchemaProperty:
    """A property that has only its name and its type, with the members of that type."""
    if kind is None:  # The standard's JSON schema needs a type, and a column comes from a file as text.
        return SchemaProperty(name=name, logicalType="string")
    prop = SchemaProperty(name=name, logicalType=logical_type(kind), physicalType=type_name(kind))
    if isinstance(kind, T.StructType):
        prop.properties = [_typed_property(member.dataType, member.name) for member in kind]
    elif isinstance(kind, T.ArrayType):
        prop.items = _typed_property(kind.elementType)
    elif isinstance(kind, T.FloatType):
        prop.logicalTypeOptions = {"format": "f32"}
    elif isinstance(kind, T.BinaryType):
        prop.logicalTypeOptions = {"format": "byte"}
    elif isinstance(kind, T.TimestampNTZType):
        prop.logicalTypeOptions = {"timezone": False}
    return prop


def _conversion(column: Column) -> tuple[dict[str, Any], dict[str, Any]]:
    """A column's options: those that are `logicalTypeOptions`, and the others under their names in `ma.column`."""
    options, usual = dataclasses.asdict(column.options), dataclasses.asdict(Options())
    settings = {name: value for name, value in options.items() if value != usual[name] and name != "sensitive"}
    type_options = {}
    if len(column.options.formats) == 1 and column.options.formats != (ISO,):
        (type_options["format"],) = settings.pop("formats")
    if column.options.timezone:
        type_options["defaultTimezone"] = settings.pop("timezone")
    return type_options, settings


def _latency(freshness: Freshness, table: str) -> ServiceLevelAgreementProperty:
    seconds = freshness.max_age.total_seconds()
    unit, size = next((each for each in [("d", 86400), ("h", 3600), ("m", 60)] if seconds % each[1] == 0), ("s", 1))
    value = int(seconds // size) if seconds % size == 0 else seconds
    element = f"{table}.{freshness.column}" if freshness.column else None
    return ServiceLevelAgreementProperty(property="latency", value=value, unit=unit, element=element)


class _Dumper(yaml.SafeDumper):
    """Writes text so that YAML 1.1 and 1.2 both read it back as it is. PyYAML alone leaves `1e3` without quotes."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_plain = scalar(text) == text and text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if is_plain else '"')


_Dumper.add_representer(str, _Dumper.represent_text)
