"""Reading one schema object of an ODCS document as the terms of a table."""

import datetime as dt
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from medallion_assets.frontends.odcs.limits import DESCRIPTIVE_OF_PROPERTY, Shape, read_shape
from medallion_assets.frontends.odcs.parts import Part
from medallion_assets.frontends.odcs.quality import Subject, not_null_rule, read_quality
from medallion_assets.frontends.odcs.relationships import read_relationships
from medallion_assets.frontends.odcs.terms import Terms
from medallion_assets.frontends.yaml_files import Section
from medallion_quality.contracts.contract import Column, Contract, unconverted
from medallion_quality.contracts.pandera_contract import with_unique_names
from medallion_quality.conversion import options
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Action, Rule, Tolerance, require_action
from medallion_quality.rules.unique import Unique
from medallion_quality.spelling import INTERNAL, identifier

_DESCRIPTIVE_OF_DOCUMENT = """
    version name tenant status servers dataProduct domain support price team roles context contractCreatedTs
""".split()
_DESCRIPTIVE_OF_OBJECT = """
    logicalType physicalType businessName deprecated synonyms dataGranularityDescription context
""".split()
# A document can mark a column by its classification, and cannot clear a mark.
_SETTINGS_OF_COLUMN = [name for name in inspect.signature(options.column).parameters if name != "sensitive"]
_SECONDS_IN = {
    unit: seconds
    for units, seconds in [
        ("s sec second seconds", 1),
        ("m min minute minutes", 60),
        ("h hr hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 7 * 86400),
        ("y yr year years", 365 * 86400),
    ]
    for unit in units.split()
}


def read_terms(
    document: Part, name: str | None, action: Action, keys: Sequence[str], tables: Mapping[str, str]
) -> Terms:
    """Read the schema object `name`, or the only one, for a table that has these `keys`.

    `action` is what happens to a bad row unless the document says otherwise. Refusals go to the document's findings.
    """
    version, kind = document.get("apiVersion"), document.get("kind")
    if not str(version).lstrip("v").startswith("3.") or kind not in (None, "DataContract"):
        raise DefinitionError(
            f"{document.where('apiVersion')}: only version 3 of the Open Data Contract Standard can be read. "
            "Such a document has kind: DataContract, and an apiVersion such as v3.1.0.",
            has_location=True,
        )
    objects = document.parts("schema", is_named_by_key=False)
    chosen = _chosen_object(document, objects, name)
    settings, arguments = chosen.own_settings(), {}
    with settings.refusing("on_violation"):
        require_action(settings.get("on_violation") or action)
        action = settings.get("on_violation") or action
    with settings.refusing("tolerance"):
        if Tolerance.parse(settings.get("tolerance")):
            arguments["tolerance"] = settings.get("tolerance")
    properties = _usable_properties(chosen)
    primary_key = _primary_key(properties)
    # A table with the same keys keeps them unique itself, by taking a later row as a change.
    if settings.get("primary_key_is_descriptive", bool) or set(primary_key) == set(keys):
        primary_key = ()
    read = [_Property(prop, action, prop.get("name") in primary_key) for prop in properties]
    names = [each for each in (chosen.get("name", str), chosen.get("physicalName", str)) if each]
    table = Subject(names, [each.column for each in read], action, tables)
    all_objects = [each.fields for each in objects]
    rules = [rule for each in read for rule in each.rules(table, all_objects)]
    if primary_key:
        text = f"{', '.join(primary_key)} is unique"
        rules.append(Unique(name="primary_key", action=action, text=text, columns=primary_key, where=chosen.where()))
    rules += [*read_quality(chosen, table), *read_relationships(chosen, table, all_objects)]
    arguments |= _read_freshness(document, table, all_objects)
    trim, description = settings.get("trim", bool) is not False, chosen.get("description", str)
    settings.finish()
    chosen.finish(_DESCRIPTIVE_OF_OBJECT)
    document.finish(_DESCRIPTIVE_OF_DOCUMENT)
    rules = list(with_unique_names(rules))
    of_columns = tuple(rule for rule in rules if isinstance(rule, ColumnRule))
    contract = Contract(tuple(table.columns), of_columns, trim, description=description)
    return Terms(contract, tuple(rule for rule in rules if not isinstance(rule, ColumnRule)), arguments=arguments)


def _chosen_object(document: Part, objects: Sequence[Part], name: str | None) -> Part:
    names = [each.name for each in objects]
    if name in names or (name is None and len(names) == 1):
        chosen = objects[names.index(name) if name else 0]
        if chosen.fields.get("properties"):
            return chosen
        problem = f"{chosen.name} has no properties, so it gives a table no columns."
    elif not names:
        problem = "the document has no schema, so it gives a table no columns."
    elif name is None:
        problem = f"choose one of its {len(names)} schema objects, as in load_contract(path, {names[0]!r})."
    else:
        problem = f"there is no schema object {name!r}. {nearest(name, names)}"
    raise DefinitionError(f"{document.where('schema')}: {problem}", has_location=True)


def _usable_properties(chosen: Part) -> list[Part]:
    by_name: dict[str, Part] = {}
    for prop in chosen.parts("properties"):
        name = (prop.get("name", str) or "").lower()
        if not name or name in by_name or name.startswith(INTERNAL):
            prop.refuse(None, f"It needs a name of its own, which does not start with {INTERNAL}.")
        else:
            by_name[name] = prop
    return list(by_name.values())


def _primary_key(properties: Sequence[Part]) -> tuple[str, ...]:
    in_key = [prop for prop in properties if prop.get("primaryKey", bool)]
    return tuple(prop.get("name") for prop in sorted(in_key, key=lambda prop: prop.get("primaryKeyPosition", int) or 0))


class _Property:
    """One property of the schema object: first its column, and once all columns are known, its rules."""

    def __init__(self, prop: Part, action: Action, is_key: bool) -> None:
        self._prop = prop
        name, settings = prop.get("name"), prop.own_settings()
        self._shape: Shape = read_shape(prop, identifier(name), is_untyped=bool(settings.get("untyped", bool)))
        self._is_required = bool(prop.get("required", bool)) or is_key
        # As NOT NULL in a list of columns: a constraint that fails the update, and no rule.
        self._is_constraint = bool(settings.get("not_null_is_constraint", bool))
        may_be_absent = bool(settings.get("optional", bool))
        self.column = Column(name, self._shape.kind, required=not may_be_absent, comment=prop.get("description", str))
        own = {key: settings.get(key) for key in _SETTINGS_OF_COLUMN}
        with settings.refusing():
            self.column = replace(self.column, options=self._options(own))
        settings.finish()
        self._action = self.column.options.on_violation or action
        rejects_null = self._is_required and (self._is_constraint or not (may_be_absent or self._action == "warn"))
        self.column = replace(self.column, nullable=not rejects_null)

    def _options(self, own: Mapping[str, Any]) -> options.Options:
        """The column's options: those of `ma.column` in our `own` custom property, and those of standard fields."""
        name, physical_name = self._prop.get("name"), self._prop.get("physicalName", str)
        standard = {
            "formats": self._shape.formats,
            "timezone": self._shape.timezone,
            "sensitive": self._shape.is_sensitive or None,
            "source": (physical_name, name) if physical_name not in (None, name) else (),
        }
        given: dict[str, Any] = standard | {key: value for key, value in own.items() if value is not None}
        try:
            return options.column(**given)[options.METADATA_KEY]
        except TypeError:
            raise DefinitionError("One of its settings has a kind of value that ma.column does not take.") from None

    def rules(self, table: Subject, objects: Sequence[Section]) -> list[Rule]:
        prop, column, action = self._prop, self.column, self._action
        subject = replace(table, action=action, column=column)
        rules: list[Rule] = [column.type_rule(unconverted(table.columns.index(column)), action, prop.where())]
        if self._is_required and not self._is_constraint:
            name, on_null = f"{column.name}_not_null", action if column.required else "warn"
            rules.append(not_null_rule(subject, column, name=name, action=on_null, where=prop.where("required")))
        for limit in self._shape.limits:
            rule = ColumnRule(
                name=f"{column.name}_{limit.name}",
                action=action,
                text=f"{column.name}: {limit.text}",
                condition=f"{identifier(column.name)} IS NULL OR ({limit.condition})",
                column=column.name,
                kind="value",
                check=limit.check,
                where=limit.where,
            )
            rules.append(rule)
        if prop.get("unique", bool):
            name, text = f"{column.name}_unique", f"{column.name} is unique"
            rules.append(
                Unique(name=name, action=action, text=text, columns=(column.name,), where=prop.where("unique"))
            )
        rules += [*read_quality(prop, subject), *read_relationships(prop, subject, objects)]
        prop.finish(DESCRIPTIVE_OF_PROPERTY)
        return rules


def _read_freshness(document: Part, table: Subject, objects: Sequence[Section]) -> dict[str, Any]:
    """The table's arguments for a service level on latency. The other service levels are promises that no row shows."""
    arguments: dict[str, Any] = {}
    usual_element = document.get("slaDefaultElement", str)
    others = {str(each.get(key)) for each in objects for key in ("name", "physicalName")} - set(table.names)
    for level in document.parts("slaProperties"):
        if str(level.get("property")).lower() not in ("latency", "ly", "freshness"):
            continue
        elements = [each.strip() for each in (level.get("element", str) or usual_element or "").split(",")]
        elements = [each for each in elements if each.partition(".")[0] not in others]
        if not elements:
            continue
        with level.refusing():
            amount, unit = level.get("value"), level.get("unit", str)
            if type(amount) not in (int, float) or unit not in _SECONDS_IN or not 0 < amount * _SECONDS_IN[unit] < 1e11:
                raise DefinitionError("It needs a positive number, and one of the units s, m, h, d, w and y.")
            if arguments or elements[1:]:
                raise DefinitionError("A table has one latency, on one element.")
            owner, _, name = elements[0].rpartition(".")
            if owner and owner not in table.names:
                raise DefinitionError(f"The document has no schema object {owner!r}.")
            if owner or (name and name not in table.names):
                sources = {source: column.name for column in table.columns for source in column.options.source}
                is_own_name = any(column.name == name for column in table.columns)
                arguments["freshness_column"] = table.column_named(name if is_own_name else sources.get(name, name))
            arguments["freshness"] = dt.timedelta(seconds=amount * _SECONDS_IN[unit])
            level.finish(("driver", "schedule", "scheduler"))
    return arguments
