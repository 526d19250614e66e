"""Preparing a query's rows for validation: converting them by the contract, and adding what quarantine will need.

The rows of one update may come from several flows, and enter a flow through several inputs. Each such way is a branch.
The rows of all branches are validated together, so every row is labelled with its branch in hidden columns.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.plan_effects import PlanEffects
from medallion_assets.analysis.source_rows import SourceRow
from medallion_assets.analysis.trace import FILE, LANDED, POSITION, TRACE
from medallion_quality.changes.versions import Versions
from medallion_quality.contracts.column_patterns import with_matching_columns
from medallion_quality.contracts.contract import Contract
from medallion_quality.contracts.renames import with_both_headers
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import INTERNAL, identifier, type_name, visible
from medallion_resources.delta.protocol.row_ids import SOURCE_ROW

# The key for the end of a flow, where any other key names one of its reads.
OUTPUT = "output"
# The hidden column with the number of a row's branch.
BRANCH = f"{INTERNAL}branch"


@dataclass(frozen=True)
class Branch:
    """The way of some rows through a flow, from where they entered to where they are validated.

    They entered at the read with the `source_key`, which is None if they have no source rows to go back to. They are
    validated at `output_key`: the read of a view that has rules, or `OUTPUT`. `effects` is what the queries on the way
    do to them. The branch `is_static` if its rows are those of a view that is read in full. `query_columns` are the
    columns that the last query gave, before any contract converted them.
    """

    number: int
    flow: str
    source_key: str | None
    output_key: str
    effects: PlanEffects
    is_static: bool = False
    source_row: SourceRow = field(default_factory=SourceRow)
    query_columns: tuple[str, ...] = ()

    @property
    def traced(self) -> bool:
        """Whether the trace has come through the queries, so that each row's source row is known."""
        return bool(self.source_row.fields)

    @property
    def carried(self) -> dict[str, str]:
        """The hidden column that carries each field of the source row, by the field's name.

        They are separate columns, because a struct would be built and copied for every row, valid or not.
        """
        return {name: f"{INTERNAL}raw_{self.number}_{n}" for n, name in enumerate(self.source_row.names)}

    @property
    def source(self) -> str:
        """The hidden column into which the source row is packed for staging."""
        return f"{INTERNAL}source_{self.number}"

    @property
    def output(self) -> str:
        """The hidden column with the row as the query returned it, before the contract converted it."""
        return f"{INTERNAL}output_{self.number}"

    @property
    def row_id(self) -> str:
        """The hidden column with the id of the source row."""
        return f"{INTERNAL}id_{self.number}"

    @property
    def source_id(self) -> Column:
        """The id of the source row, as text."""
        return F.col(self.row_id).cast("string")

    @property
    def source_name(self) -> str:
        """The table or view that the rows entered from."""
        return (self.source_key or "").partition("#")[0]

    @property
    def holds_source(self) -> bool:
        """Whether quarantine stores the source row of a rejected row.

        It does not if a step such as explode makes several rows of one: a replay would repeat those that were valid.
        """
        return self.traced and self.source_key is not None and not self.effects.multiplies

    @property
    def may_hold_output(self) -> bool:
        """Whether quarantine may have to store a rejected row as the query returned it, in place of its source row.

        That is possible after any join: whether the join made several rows of one is known only when they are counted.
        """
        return not self.holds_source or self.effects.joins


@dataclass(frozen=True)
class Part:
    """The rows of one branch, converted by `contract`. `versions` are those of its flow, if that has its own."""

    frame: DataFrame
    branch: Branch
    contract: Contract | None
    versions: Versions | None = None


def prepare(
    frame: DataFrame,
    branch: Branch,
    contract: Contract | None,
    resolver: Resolver,
    keep_others: bool = False,
) -> Part:
    """Return a query's rows converted by the contract, with the hidden columns of their branch.

    With `keep_others`, the columns that the contract does not list are kept too.
    """
    schema = frame.schema
    names = visible(schema.names)
    if repeated := [name for name, count in Counter(name.lower() for name in names).items() if count > 1]:
        raise DefinitionError(f"its query gives two columns named {repeated[0]!r}. Rename or drop one.")
    branch = replace(branch, query_columns=tuple(names))
    contract = with_matching_columns(contract, names) if contract else None
    labels = {LANDED: F.lit(0).cast("long"), POSITION: F.lit(None).cast("long"), FILE: F.lit(None).cast("string")}
    labels |= dict.fromkeys(SOURCE_ROW, F.lit(None).cast("long"))
    if TRACE in schema.names:
        trace = F.col(TRACE)
        branch = replace(branch, source_row=SourceRow(tuple(frame.select(f"{TRACE}.source.*").schema)))
        labels = {branch.row_id: trace["id"], LANDED: trace["landed"], POSITION: trace["position"], FILE: trace["file"]}
        labels |= {name: trace[name] for name in SOURCE_ROW}
        labels |= {carried: trace["source"][name] for name, carried in branch.carried.items()}
    if contract and branch.source_key:
        contract = with_both_headers(contract, branch.source_row.names, resolver)
    labels[BRANCH] = F.lit(branch.number)
    if branch.may_hold_output:
        labels[branch.output] = F.struct(*[as_stored(schema[name]) for name in names])
    frame = contract.apply(frame, resolver, keep_others, labels) if contract else frame.withColumns(labels)
    return Part(frame, branch, contract)


def as_stored(field: T.StructField) -> Column:
    """Return the column in the type that Delta stores it as.

    A number is not cast. It needs no cast, and Spark would merge ours with one of the user's and blame ours if it
    fails.
    """
    column = F.col(identifier(field.name))
    return (column if isinstance(field.dataType, T.NumericType) else column.cast(storable(field))).alias(field.name)


def storable(field: T.StructField) -> T.DataType:
    """Return the type that Delta stores a column as. A column of bare NULLs has no type, and is stored as text."""

    def stored(kind: T.DataType) -> T.DataType:
        match kind:
            case T.NullType() | T.StringType() | T.VarcharType() | T.CharType():
                return T.StringType()
            case T.ArrayType():
                return T.ArrayType(stored(kind.elementType))
            case T.MapType():
                return T.MapType(stored(kind.keyType), stored(kind.valueType))
            case T.StructType():
                return T.StructType([T.StructField(member.name, stored(member.dataType)) for member in kind])
            case (
                T.NumericType()
                | T.BooleanType()
                | T.BinaryType()
                | T.DateType()
                | T.TimestampType()
                | T.TimestampNTZType()
            ):
                return kind
        raise DefinitionError(f"its column {field.name!r} is {type_name(kind)}, which cannot be stored. Cast it.")

    return stored(field.dataType)
