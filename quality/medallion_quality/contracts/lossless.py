"""Which input columns a contract stores without loss.

A contract can hide something of its input. It may leave a column out, cut a time of birth down to its date, or store
NULL for a text that does not convert. A column is *lossless* if the stored value tells all that the input value did,
apart from its spelling: the text ` 007` stored as the number 7 has lost nothing.
"""

from pyspark.sql import types as T

from medallion_quality.contracts.contract import Column, Contract
from medallion_quality.resolver import Resolver
from medallion_quality.spelling import type_name


def lossless_columns(contract: Contract, schema: T.StructType, resolver: Resolver) -> set[str]:
    """The names of the columns in `schema` that are known to be lossless in every row that the contract accepts."""
    only_warned_of = {rule.converted_column for rule in contract.rules if rule.action == "warn"}
    lossless = set()
    for column in contract.columns:
        sources = [resolver.find_source(name, schema.names) for name in column.source_names(schema.names, resolver)]
        # Only the first source is stored whenever it has a value.
        source = next(filter(None, sources), None)
        if source is None:
            continue
        source_type = schema[source].dataType
        rejects_bad_values = (column.matched_by or column.name) not in only_warned_of
        if _takes_every_value(column, source_type) or (rejects_bad_values and _converts_exactly(column, source_type)):
            lossless.add(source)
    return lossless


def _takes_every_value(column: Column, source_type: T.DataType) -> bool:
    """Whether the column stores each value as it is, or as text."""
    return column.kind in (None, T.StringType()) or type_name(column.kind) == type_name(source_type)


def _converts_exactly(column: Column, source_type: T.DataType) -> bool:
    """Whether a value that would have to be rounded or cut off does not convert at all."""
    is_text = source_type == T.StringType()
    match column.kind:
        case T.IntegralType() | T.BooleanType():
            return True
        case T.DecimalType():
            return is_text or isinstance(source_type, T.IntegralType)
        case T.DateType():
            return is_text and not column.options.formats  # A format may have a time of day.
        case T.TimestampType() | T.TimestampNTZType():
            return source_type == T.DateType()
    return False
