"""A query's rows, converted by the contract, with what quarantine will need to know about each."""

from collections import Counter
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_assets.analysis.plans import PlanEffects
from medallion_assets.analysis.source_rows import SourceRow
from medallion_assets.analysis.trace import FILE, LANDED, POSITION, TRACE
from medallion_quality.contracts.column_patterns import with_matching_columns
from medallion_quality.contracts.contract import Contract
from medallion_quality.errors import DefinitionError
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import INTERNAL, identifier, type_name, visible
from medallion_resources.delta.protocol.row_ids import ORIGIN

OUTPUT = "output"
BRANCH = f"{INTERNAL}branch"


@dataclass(frozen=True)
class Branch:
    """The rows that entered a flow at `source_key`, as they are at `output_key`: a view's read, or the flow's end."""

    number: int
    flow: str
    source_key: str | None
    output_key: str
    effects: PlanEffects
    is_static: bool = False
    source_row: SourceRow = field(default_factory=SourceRow)

    @property
    def traced(self) -> bool:
        return bool(self.source_row.fields)

    @property
    def carried(self) -> dict[str, str]:
        """The source row travels as loose columns: a struct would be built and copied for every row, bad or not."""
        return {name: f"{INTERNAL}raw_{self.number}_{n}" for n, name in enumerate(self.source_row.names)}

    @property
    def source(self) -> str:
        return f"{INTERNAL}source_{self.number}"

    @property
    def output(self) -> str:
        return f"{INTERNAL}output_{self.number}"

    @property
    def row_id(self) -> str:
        return f"{INTERNAL}id_{self.number}"

    @property
    def source_id(self) -> Column:
        return F.col(self.row_id).cast("string")

    @property
    def source_name(self) -> str:
        """The table or view that the rows entered from."""
        return (self.source_key or "").partition("#")[0]

    @property
    def holds_source(self) -> bool:
        return self.traced and self.source_key is not None and not self.effects.multiplies

    @property
    def may_hold_output(self) -> bool:
        """A join can make several rows of one, which is known only when they are counted."""
        return not self.holds_source or self.effects.joins


@dataclass(frozen=True)
class Part:
    """The rows of one branch, converted by `contract`."""

    frame: DataFrame
    branch: Branch
    contract: Contract | None


def prepare(
    frame: DataFrame,
    branch: Branch,
    contract: Contract | None,
    resolver: Resolver,
    keep_others: bool = False,
) -> Part:
    schema = frame.schema
    names = visible(schema.names)
    if repeated := [name for name, count in Counter(name.lower() for name in names).items() if count > 1]:
        raise DefinitionError(f"its query gives two columns named {repeated[0]!r}. Rename or drop one.")
    contract = with_matching_columns(contract, names) if contract else None
    labels = {LANDED: F.lit(0).cast("long"), POSITION: F.lit(None).cast("long"), FILE: F.lit(None).cast("string")}
    labels |= dict.fromkeys(ORIGIN, F.lit(None).cast("long"))
    if TRACE in schema.names:
        trace = F.col(TRACE)
        branch = replace(branch, source_row=SourceRow(tuple(frame.select(f"{TRACE}.source.*").schema)))
        labels = {branch.row_id: trace["id"], LANDED: trace["landed"], POSITION: trace["position"], FILE: trace["file"]}
        labels |= {name: trace[name] for name in ORIGIN}
        labels |= {carried: trace["source"][name] for name, carried in branch.carried.items()}
    labels[BRANCH] = F.lit(branch.number)
    if branch.may_hold_output:
        labels[branch.output] = F.struct(*[as_stored(schema[name]) for name in names])
    frame = contract.apply(frame, resolver, keep_others, labels) if contract else frame.withColumns(labels)
    return Part(frame, branch, contract)


def as_stored(field: T.StructField) -> Column:
    """A number needs no cast. Spark would merge one with the user's own, and then blame ours if that fails."""
    column = F.col(identifier(field.name))
    return (column if isinstance(field.dataType, T.NumericType) else column.cast(storable(field))).alias(field.name)


def storable(field: T.StructField) -> T.DataType:
    """The type that Delta stores a column as. A column of bare NULLs has none of its own."""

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
