"""Building a `Table` from the arguments that a user gave. The Python and Lakeflow front ends both end here."""

import contextlib
import datetime as dt
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from medallion_assets.model.kinds import Appended, Keyed, Kind, Recomputed, Snapshotted
from medallion_assets.model.marks.declaring import marks_of_table
from medallion_assets.model.partitions import Partitioning
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import Flow, Freshness, Layer, Table, earlier_column_names_in, qualified
from medallion_quality.changes.versions import Versions
from medallion_quality.contracts.contract import Contract
from medallion_quality.contracts.renames import with_earlier_names
from medallion_quality.errors import DefinitionError, nearest
from medallion_quality.rules.rule import Rule, Tolerance
from medallion_quality.rules.stable import Stable

RESET_PROPERTY = "pipelines.reset.allowed"
# What `delete_tolerance=` is to a Lakeflow table.
DELETE_TOLERANCE_PROPERTY = "medallion.deleteTolerance"
# What `renamed_from=` is to a Lakeflow table. It may list several names, with commas between.
RENAMED_FROM_PROPERTY = "medallion.renamedFrom"
# The Delta table properties that take effect. `_property_name` says what happens to the others.
_APPLIED_PROPERTY = re.compile(
    r"delta\.(appendOnly|enableChangeDataFeed|checkpointInterval|dataSkipping\w+|\w+RetentionDuration|targetFileSize)"
)


class TableArguments(TypedDict, total=False):
    """The keyword arguments that every kind of table takes.

        @ma.silver(inputs=[raw], tolerance="5%", sensitive=["email"], owners=["team:sales"])

    `owners`, `tags`, `group_name`, `metadata`, `kinds`, `code_version`, `automation_condition`, `freshness_policy`,
    `op_tags` and `pool` are passed on to the table's Dagster asset.

    Attributes:
        description: The table's comment. By default the function's docstring.
        properties: Delta table properties, such as `{"delta.enableChangeDataFeed": "true"}`.
        tolerance: Fail an update that quarantines more than this count (`100`) or share (`"5%"`) of its rows.
        freshness: The age at which the table counts as stale, such as `timedelta(hours=26)`.
        freshness_column: The column by whose newest value that age is measured.
        allow_full_refresh: `False` forbids rebuilding the table.
        partitions_def: Dagster partitions that match the table's `partition_by`.
        renamed_from: The table's earlier name, or several. The stored table is renamed, and keeps its rows and
            decisions.
        sensitive: The columns that hold personal data. Their values are masked wherever rows are shown.
        not_sensitive: The columns that are not to inherit that mark from the columns that they are made from.
        deps: Dagster assets or tables that come first without being inputs. A table here can be a gate.
        retry_policy: Dagster's `RetryPolicy`. A broken rule or a wrong definition is not retried.
    """

    description: str
    properties: Mapping[str, str]
    tolerance: int | float | str
    freshness: dt.timedelta
    freshness_column: str
    allow_full_refresh: bool
    partitions_def: Any
    renamed_from: str | Sequence[str]
    sensitive: str | Sequence[str]
    not_sensitive: str | Sequence[str]
    # Dagster's own, passed through.
    owners: Sequence[str]
    tags: Mapping[str, str]
    deps: Iterable[Any]
    group_name: str
    metadata: Mapping[str, Any]
    kinds: set[str]
    code_version: str
    automation_condition: Any
    freshness_policy: Any
    op_tags: Mapping[str, Any]
    retry_policy: Any
    pool: str


def build_table(
    name: str,
    layer: Layer,
    source_location: SourceLocation,
    kind: Kind,
    arguments: Mapping[str, Any],
    *,
    flows: Sequence[Flow] = (),
    contract: Contract | None = None,
    rules: Sequence[Rule] = (),
    partition_by: Sequence[str] = (),
    needs: Sequence[Table] = (),
    loads_for: str | None = None,
    spark_settings: Mapping[str, str] | None = None,
    cleans_names: bool = False,
) -> Table:
    """Check the user's `arguments`, which are `TableArguments`, and make the table.

    A name without a schema gets the layer as its schema: `orders` becomes `silver.orders`.
    """
    given = dict(arguments)
    for unknown in given.keys() - TableArguments.__annotations__.keys():
        raise DefinitionError(f"there is no argument {unknown!r}. {nearest(unknown, TableArguments.__annotations__)}")
    max_age, column = given.pop("freshness", None), given.pop("freshness_column", None)
    if (max_age is not None or column) and not isinstance(max_age, dt.timedelta):
        raise DefinitionError("freshness= takes a datetime.timedelta, such as timedelta(hours=26).")
    properties = stored_properties(given.pop("properties", {}))
    forbids_full_refresh = properties.get(RESET_PROPERTY, "").lower() == "false"
    given["deps"] = list(given.get("deps", ()))
    partitions_def = given.pop("partitions_def", None)
    name = qualified(name, layer)
    renamed_from = former_names(name, given.pop("renamed_from", properties.get(RENAMED_FROM_PROPERTY, ())))
    contract = contract and with_earlier_names(contract, earlier_column_names_in(properties))
    sensitive, not_sensitive = given.pop("sensitive", ()), given.pop("not_sensitive", ())
    declared_stable = [rule for rule in rules if isinstance(rule, Stable)]
    return Table(
        name=name,
        layer=layer,
        source_location=source_location,
        kind=kind,
        flows=tuple(flows),
        contract=contract,
        marks=marks_of_table(contract, sensitive, not_sensitive, properties, has_keys=isinstance(kind, Keyed)),
        rules=tuple(rule for rule in rules if rule not in declared_stable),
        stable=only_stable(*declared_stable, Stable.from_properties(properties, str(source_location))),
        partition_by=tuple(partition_by),
        partitioning=None if partitions_def is None else Partitioning.of(partitions_def, partition_by),
        description=given.pop("description", None),
        properties=properties,
        tolerance=Tolerance.parse(given.pop("tolerance", None)),
        freshness=None if max_age is None else Freshness(max_age, column),
        allow_full_refresh=given.pop("allow_full_refresh", True) and not forbids_full_refresh,
        asset_arguments=given,
        needs=(*needs, *[dep for dep in given["deps"] if isinstance(dep, Table)]),
        loads_for=loads_for,
        renamed_from=renamed_from,
        spark_settings=spark_settings or {},
        cleans_names=cleans_names,
    )


def only_stable(*declared: Stable | None) -> Stable | None:
    """The one declaration of the check `no_anomalies` among these, if there is any."""
    found = [each for each in declared if each]
    if len(found) > 1:
        raise DefinitionError(f"expect_stable is given twice ({found[0].where} and {found[1].where}). Keep one.")
    return found[0] if found else None


def former_names(name: str, given: object) -> tuple[str, ...]:
    """The names in the `renamed_from=` of the table `name`. One without a schema is in that table's schema."""
    listed = [each.strip() for each in given.split(",")] if isinstance(given, str) else given
    if not isinstance(listed, list | tuple):
        raise DefinitionError("renamed_from= takes the table's old name as text, or a list of its old names.")
    names = dict.fromkeys(qualified(each, name.split(".")[-2]) for each in listed)
    return tuple(each for each in names if each != name)


def kind_of_flows(incremental: bool, versions: Versions | None) -> Kind:
    """The kind of a table that has queries. `versions` describes its keys, if it has any."""
    if versions and not incremental:
        raise DefinitionError("it has keys, so it must be incremental.")
    if versions:
        return Snapshotted(versions) if versions.takes_snapshots else Keyed(versions)
    return Appended() if incremental else Recomputed()


def stored_properties(given: Mapping[str, object]) -> dict[str, str]:
    """The user's table properties, under the names and as the texts that are stored."""
    return {_property_name(key): str(value) for key, value in given.items()}


@contextlib.contextmanager
def blaming(name: str, source_location: SourceLocation) -> Iterator[None]:
    """Start the message of any `DefinitionError` in this block with the definition's name and source location."""
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"{name} ({source_location}): {error}", table=name, has_location=True) from error


def _property_name(key: str) -> str:
    """The name to store a table property under.

    A Delta property that we do not apply would change how files are written, and not which rows they have. It is stored
    with the prefix `medallion.unapplied.`, where it has no effect.
    """
    if key.startswith("delta.constraints."):
        raise DefinitionError(f"add the constraint {key} with: medallion sql 'ALTER TABLE … ADD CONSTRAINT …'.")
    applied = not key.startswith("delta.") or (_APPLIED_PROPERTY.fullmatch(key) and "Transaction" not in key)
    return key if applied else f"medallion.unapplied.{key}"
