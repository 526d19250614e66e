"""Gathering the marks that a table or a view declares: in its contract, its arguments and its table properties."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from medallion_assets.model.marks.columns import column_key
from medallion_quality.contracts.contract import Contract
from medallion_quality.errors import DefinitionError, nearest
from medallion_resources.delta.layout.marks import Marks

# What `sensitive=` and `not_sensitive=` are to a Lakeflow table. Each lists columns, with commas between.
SENSITIVE_PROPERTY, NOT_SENSITIVE_PROPERTY = "medallion.sensitive", "medallion.notSensitive"


def marks_of_contract(contract: Contract | None) -> Marks:
    """The marks that `ma.column(sensitive=…)` has made."""
    if contract is None:
        return Marks()
    marks = Marks(
        sensitive=[column.name for column in contract.columns if column.options.sensitive],
        cleared=[column.name for column in contract.columns if column.options.sensitive is False],
        patterns=[pattern.name for pattern in contract.patterns if pattern.options.sensitive],
    )
    return _with_other_names(marks, contract)


def marks_of_table(
    contract: Contract | None, sensitive: object, not_sensitive: object, properties: Mapping[str, str], has_keys: bool
) -> Marks:
    """All marks of a table. Raises `DefinitionError` for a column that its contract rules out."""
    of_contract = marks_of_contract(contract)
    marked = [*_listed("sensitive", sensitive), *_in_property(SENSITIVE_PROPERTY, properties)]
    cleared = [*_listed("not_sensitive", not_sensitive), *_in_property(NOT_SENSITIVE_PROPERTY, properties)]
    _require_known_properties(properties)
    if contract and not contract.patterns and not has_keys:  # A keyed table also has the columns that are not declared.
        for name in unmatched([*marked, *cleared], contract.names):
            raise DefinitionError(f"the marked column {name!r} is not in its schema. {nearest(name, contract.names)}")
    marks = replace(of_contract, sensitive=[*of_contract.sensitive, *marked], cleared=[*of_contract.cleared, *cleared])
    if both := set(map(column_key, marks.sensitive)) & set(map(column_key, marks.cleared)):
        raise DefinitionError(f"the column {min(both)!r} is marked both as sensitive and as not sensitive.")
    return _with_other_names(marks, contract) if contract else marks


def unmatched(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Those of `names` that mean none of the `columns`."""
    keys = set(map(column_key, columns))
    return [name for name in names if column_key(name) not in keys]


def _with_other_names(marks: Marks, contract: Contract) -> Marks:
    keys = set(map(column_key, marks.sensitive))
    options = [column.options for column in contract.columns if column_key(column.name) in keys]
    return replace(marks, other_names=[name for each in options for name in (*each.source, *each.renamed_from)])


def _listed(argument: str, given: object) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name.strip() for name in names):
        raise DefinitionError(f"{argument}={given!r} must be a list of columns, such as ['email', 'phone'].")
    return list(names)


def _in_property(wanted: str, properties: Mapping[str, str]) -> list[str]:
    """The columns that a property lists. A name with a comma is written in backticks."""
    listed = ",".join(value for key, value in properties.items() if key.lower() == wanted.lower())
    return [name.strip().strip("`") for name in re.findall(r"(?:`[^`]*`|[^,])+", listed) if name.strip()]


def _require_known_properties(properties: Mapping[str, str]) -> None:
    """Refuse a property that looks like a mark and is none, since its columns would be shown."""
    known = (SENSITIVE_PROPERTY.lower(), NOT_SENSITIVE_PROPERTY.lower())
    for key in properties:
        if re.match(r"medallion\.(not_?)?sens", key.lower()) and key.lower() not in known:
            raise DefinitionError(
                f"there is no table property {key!r}. List the columns in {SENSITIVE_PROPERTY!r} "
                f"or {NOT_SENSITIVE_PROPERTY!r}, with commas between."
            )
