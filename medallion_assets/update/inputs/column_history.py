"""Following the columns of a held row, or of a decision's row, through the renames that were made since."""

from collections.abc import Iterable, Sequence

from medallion_assets.catalog.layout.state_fields import AlteredColumns
from medallion_assets.catalog.state import state_of
from medallion_resources.delta.table_version import TableVersion


def alterations_of(tables: Iterable[TableVersion | None]) -> list[AlteredColumns]:
    """Each time that columns of one of these tables were renamed or widened, oldest first."""
    return sorted((each for table in tables for each in state_of(table).alterations), key=lambda each: each.update)


def names_today(earlier: Sequence[str], current: Sequence[str], alterations: Sequence[AlteredColumns]) -> list[str]:
    """The name that each of the `earlier` columns has among the `current` ones, or its own name if it is not there.

    A column keeps its place when it is renamed, and new columns come last. So the earlier columns are the first columns
    of their time, which tells which of the `alterations` came later, also if a name has been used again.
    """
    earlier = list(earlier)
    if list(current[: len(earlier)]) == earlier:
        return earlier
    times_with_these_names = [n for n, each in enumerate(alterations) if each.former_names[: len(earlier)] == earlier]
    names, today = earlier, earlier
    for altered in alterations[max(times_with_these_names, default=0) :]:
        renamed = {old: new for old, new in altered.renamed.items() if new not in names}
        names = [renamed.get(name, name) for name in names]
        # The last rename may have been made downstream of the `current` columns, so keep the last name that they have.
        today = [name if name in current else last for name, last in zip(names, today, strict=True)]
    return today


def present_names(
    earlier: Sequence[str], current: Sequence[str], alterations: Sequence[AlteredColumns]
) -> dict[str, str]:
    """By its old name, the new name of each of the `earlier` columns that has, or may have, been renamed.

    The `alterations` decide. A recomputed or a dropped table can get other names without one, so the columns that are
    gone even then are paired in order with the new ones. That is a guess, which a row's values have to bear out.
    """
    names = dict(zip(earlier, names_today(earlier, current, alterations), strict=True))
    gone = [old for old, new in names.items() if new not in current]
    names |= zip(gone, [name for name in current if name not in names.values()], strict=False)
    return {old: new for old, new in names.items() if old != new}
