"""Reading `relationships` as rules that a row's key is found in another table."""

from collections.abc import Sequence

from medallion_assets.frontends.odcs.parts import Part
from medallion_assets.frontends.odcs.quality import Subject, read_enforcement
from medallion_assets.frontends.yaml_files import Section, as_list
from medallion_assets.model.tables import qualified
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.reference import Reference
from medallion_quality.rules.rule import Rule


def read_relationships(holder: Part, subject: Subject, objects: Sequence[Section]) -> list[Rule]:
    """The rules in the `relationships` of a schema object or a property. `objects` are all those of the document."""
    rules: list[Rule] = []
    for entry in holder.parts("relationships"):
        with entry.refusing():
            rules.append(_read_relationship(entry, subject, objects))
    return rules


def _read_relationship(entry: Part, subject: Subject, objects: Sequence[Section]) -> Reference:
    if entry.get("type", str) not in (None, "foreignKey"):
        raise DefinitionError("Only the type foreignKey can be enforced.")
    targets = [_object_and_property(each, objects) for each in as_list(entry.get("to"))]
    if subject.column:
        columns = [subject.column.name]
    else:
        sources = [_object_and_property(each, objects) for each in as_list(entry.get("from"))]
        if any(name not in subject.names for name, _ in sources):
            raise DefinitionError("It must lead from this schema object.")
        columns = [subject.column_named(column) for _, column in sources]
    if len(columns) != len(targets) or len({name for name, _ in targets}) != 1:
        raise DefinitionError("It must lead to as many properties as it leads from, all in one schema object.")
    settings, other = entry.own_settings(), targets[0][0]
    written = settings.get("table", str)
    table = subject.tables.get(other) or (written and (subject.tables.get(written) or qualified(written, "default")))
    if not table:
        raise DefinitionError(f"Say which table {other!r} is, with tables={{{other!r}: your_table}}.")
    to = tuple(column for _, column in targets)
    rule = Reference(
        name=settings.get("name", str) or entry.get("id", str) or f"{'_'.join(columns)}_in_{other}",
        text=f"{', '.join(columns)} exists in {table} ({', '.join(to)})",
        columns=tuple(columns),
        table=table,
        to=to,
        where=entry.where(),
        **read_enforcement(settings, subject.action),
    )
    settings.finish()
    entry.finish()
    return rule


def _object_and_property(reference: object, objects: Sequence[Section]) -> tuple[str, str]:
    """The names in a reference: either `customers.id`, or by ids, as in `schema/customers_tbl/properties/id_col`."""
    in_file = str(reference).rpartition("#")[2]
    if "/" not in in_file and in_file.count(".") == 1:
        name, _, column = in_file.partition(".")
        return name, column
    if "#" not in str(reference).lstrip("#"):
        for each in objects:
            for prop in as_list(each.get("properties")):
                path = f"schema/{each.get('id')}/properties/{prop.get('id')}" if isinstance(prop, dict) else None
                if path == in_file.lstrip("/"):
                    return str(each.get("name")), str(prop.get("name"))
    raise DefinitionError(f"{reference!r} must be object.property, or the ids of a whole column in this document.")
