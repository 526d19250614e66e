"""What a table names in `deps=`: tables of its own pipeline, gates among them, and other Dagster assets."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import dagster as dg

from medallion_assets.model.tables import Table, schema_of
from medallion_quality.errors import DefinitionError, nearest


@dataclass(frozen=True)
class Gate:
    """A table that a rule can stop, and that another table has to run after.

    `triggering_inputs` has an entry for the gate and for each table upstream of it: the inputs whose every change makes
    that table run again. These are the paths by which rows reach the gate's rules.
    """

    name: str
    triggering_inputs: Mapping[str, Sequence[str]]


def asset_deps(table: Table) -> list[dg.AssetDep]:
    """The table's `deps` in one form, whether each was given as a table, a key, a spec, an asset or an `AssetDep`."""
    given = [dep.key if isinstance(dep, Table) else dep for dep in table.asset_arguments.get("deps", ())]
    return [converted for dep in given for converted in dg.AssetSpec("any", deps=[dep]).deps]


def table_named_by(dep: dg.AssetDep, names: Collection[str]) -> str | None:
    """Which of these tables a dependency names, if any.

    Dagster takes the text "silver/gate" or "silver.gate" for the key of an unknown asset. Its author means the table.
    """
    written = dep.asset_key.to_user_string().lower().replace("/", ".")
    if written in names:
        return written
    schemas = {*map(schema_of, names)}
    leading_parts = dep.asset_key.path[0].lower().split(".")[:-1]
    if schemas.intersection(leading_parts[:2]):  # It would stand for an asset that nothing updates, and so for no gate.
        raise DefinitionError(
            f"deps names {written!r}, which is no table of this pipeline. {nearest(written, names)} "
            "Name a table of another pipeline by its asset key."
        )
    return None
