"""A table's columns and types, and the projection that makes a DataFrame follow them."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.contracts import local_time_rules
from medallion_quality.conversion.columns import Conversion, convert, trimmed
from medallion_quality.conversion.local_times import LocalTimes
from medallion_quality.conversion.nested import has_timestamp
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.scalars import SCALARS, TIMES
from medallion_quality.errors import ColumnMismatch, DefinitionError, nearest
from medallion_quality.resolver import Resolver
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Action, Rule
from medallion_quality.spelling import INTERNAL, identifier, type_name, visible


@dataclass(frozen=True)
class Column:
    """A column of a contract. `kind=None` keeps the type that it arrives with, and `nullable` is how it is stored."""

    name: str
    kind: T.DataType | None
    nullable: bool = True
    required: bool = True
    options: Options = field(default_factory=Options)
    comment: str | None = field(default=None, compare=False, repr=False)
    # The regular expression that declared it, if its own name did not.
    matched_by: str | None = field(default=None, compare=False, repr=False)
    # Whether it was declared as Python's `float`. That is a DOUBLE, but a table that stores it as FLOAT goes on so.
    is_bare_float: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        options = self.options
        counts_time = options.epoch or options.serial_dates
        with_digits = (T.NumericType, *TIMES) if counts_time else (T.NumericType,)
        applies: dict[str, tuple[object, tuple[type, ...]]] = {
            "formats": (options.formats, TIMES),
            "epoch": (options.epoch, (T.DateType, T.TimestampType)),
            "epoch='days'": (options.epoch == "days", (T.DateType,)),
            "serial_dates": (options.serial_dates, TIMES),
            "zone_names": (options.zone_names, (T.TimestampType,)),
            "timezone": (options.timezone, (T.TimestampType,)),
            "ambiguous": (options.ambiguous, (T.TimestampType,)),
            "decimal or thousands": (options.decimal != "." or options.thousands, with_digits),
            "trailing_minus": (options.trailing_minus, (T.NumericType,)),
            "parentheses": (options.parentheses, (T.NumericType,)),
            "currency": (options.currency, (T.NumericType,)),
            "percent": (options.percent, (T.NumericType,)),
            "percent='fraction'": (options.percent == "fraction", (T.FractionalType,)),
            "base64": (options.base64, (T.DecimalType,)),
            "true_values or false_values": (options.true_values + options.false_values, (T.BooleanType,)),
            "excel_text": (options.excel_text, (T.StringType, *SCALARS)),
        }
        for setting, (given, kinds) in applies.items():
            if given and not isinstance(self.kind, kinds):
                kind = type_name(self.kind) if self.kind else "untyped"
                raise DefinitionError(f"The column {self.name!r} is {kind}, so {setting} cannot apply to it.")

    def type_rule(self, unconverted_text: str, action: Action, where: str) -> ColumnRule:
        """`unconverted_text` is the hidden column that has the text of a value that did not convert."""
        return ColumnRule(
            name=f"{self.name}_type",
            action=action,
            text=f"{self.name} converts to {type_name(self.kind or T.StringType())}",
            condition=f"{unconverted_text} IS NULL",
            column=self.name,
            kind="type",
            where=where,
        )


@dataclass(frozen=True)
class Contract:
    """A table's columns, and the rules on them.

    With `trim`, text columns lose their surrounding white space, and blanks become NULL. The name of each of the
    `patterns` is a regular expression, which `column_patterns` turns into further columns.
    """

    columns: tuple[Column, ...]
    rules: tuple[Rule, ...] = ()
    trim: bool = True
    patterns: tuple[Column, ...] = ()
    description: str | None = field(default=None, compare=False, repr=False)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def bare_floats(self) -> list[str]:
        return [column.name for column in self.columns if column.is_bare_float]

    def with_32_bits(self, names: Collection[str]) -> "Contract":
        """The contract, with FLOAT as the type of those of its bare floats that are among these names."""
        narrowed = [name for name in self.bare_floats if name in names]
        columns = [replace(each, kind=T.FloatType()) if each.name in narrowed else each for each in self.columns]
        rules = []
        for rule in self.rules:
            is_narrowed = rule.converted_column in narrowed
            rules.append(replace(rule, text=rule.text.removesuffix("DOUBLE") + "FLOAT") if is_narrowed else rule)
        return replace(self, columns=tuple(columns), rules=tuple(rules))

    def local_time_rules(self, timezone: str) -> tuple[Rule, ...]:
        """The warnings that it has besides its `rules` in a pipeline with this time zone."""
        timestamps = [column for column in (*self.columns, *self.patterns) if has_timestamp(column.kind)]
        return local_time_rules.rules_for([column.options for column in timestamps], timezone)

    def sources(self, columns: Sequence[str], resolver: Resolver) -> set[str]:
        """Those of a frame's columns that the contract keeps, under whatever name."""
        wanted = [name for column in self.columns for name in column.options.source or (column.name,)]
        return {found for name in wanted if (found := resolver.find_source(name, columns))}

    def apply(
        self,
        frame: DataFrame,
        resolver: Resolver,
        keep_others: bool = False,
        added: Mapping[str, Expression] | None = None,
    ) -> DataFrame:
        """The contract's columns, the text of each value that did not convert, and the frame's internal columns.

        `added` are more internal columns. Sail plans them much sooner here than in a projection of their own.
        """
        schema = frame.schema
        fields = [schema[name] for name in visible(schema.names)]
        local = LocalTimes.of(frame.sparkSession)
        conversions, selected, findings = [], [], local_time_rules.Findings()
        for position, column in enumerate(self.columns):
            sources = _sources(column, fields, resolver)
            kind = column.kind or (sources[0].dataType if sources else T.StringType())
            spare = f"{INTERNAL}text_{position}"
            conversion = convert(sources, kind, column.options, self.trim, local, spare)
            conversions.append(conversion)
            # Used twice in one projection, a conversion is evaluated once and gets a method of its own in Spark's
            # generated code. All of them in one method would take the JVM seconds to compile.
            value, failed = F.expr(conversion.value), F.lit(None).cast("string")
            if conversion.text:
                zone = column.options.timezone or local.zone
                text = local_time_rules.with_cause(trimmed(conversion.text), conversion, column.options, zone)
                failed = F.when(value.isNull(), F.expr(text))
            findings.add(conversion, column.options)
            selected += [value.alias(column.name), failed.alias(unconverted(position))]
            selected += [] if column.required else [F.lit(not sources).alias(absent(position))]
        added = {**(added or {}), **findings.columns}
        own = {name.lower() for name in self.names}
        others = [n for n in schema.names if n.startswith(INTERNAL) or (keep_others and n.lower() not in own)]
        frame = _with_steps(frame, conversions)
        selected += [F.col(identifier(name)) for name in others if name not in added]
        return frame.select(*selected, *[value.alias(name) for name, value in added.items()])


def unconverted(position: int) -> str:
    return f"{INTERNAL}unconverted_{position}"


def absent(position: int) -> str:
    return f"{INTERNAL}absent_{position}"


def _with_steps(frame: DataFrame, conversions: Sequence[Conversion]) -> DataFrame:
    """The frame with the conversions' intermediate values: all first steps in one projection, then all second ones."""
    for steps in itertools.zip_longest(*(conversion.steps for conversion in conversions)):
        frame = frame.selectExpr("*", *[f"{sql} AS {name}" for step in steps if step for name, sql in step.items()])
    return frame


def _sources(column: Column, fields: Sequence[T.StructField], resolver: Resolver) -> list[T.StructField]:
    by_name = {field.name: field for field in fields}
    wanted = column.options.source or (column.name,)
    found = []
    for name in wanted:
        match = resolver.find_source(name, by_name)
        if match and by_name[match] not in found:
            found.append(by_name[match])
    if column.required and not found:
        named = " or ".join(map(repr, wanted))
        raise ColumnMismatch(
            f"its contract needs the column {named}, which the input lacks. "
            f"{nearest(wanted[0], [field.name for field in fields])} "
            "Name the input's column with ma.column(source=…), or mark this one Optional if it may be absent."
        )
    return found
