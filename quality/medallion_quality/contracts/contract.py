"""A contract: the columns, types and rules that a table declares, and how a DataFrame is converted to follow it."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from medallion_quality.contracts import local_time_rules
from medallion_quality.conversion.columns import convert
from medallion_quality.conversion.local_times import LocalTimes
from medallion_quality.conversion.nested import has_timestamp
from medallion_quality.conversion.options import Options
from medallion_quality.conversion.readers.columns import read
from medallion_quality.conversion.readers.reader import Reader
from medallion_quality.conversion.scalars import SCALARS, TIMES
from medallion_quality.conversion.steps import Conversion
from medallion_quality.conversion.text import first_of, trimmed
from medallion_quality.errors import ColumnMismatch, DefinitionError, nearest
from medallion_quality.resolver import Resolver
from medallion_quality.rules.expectations import ColumnRule
from medallion_quality.rules.rule import Action, Rule
from medallion_quality.spelling import INTERNAL, identifier, type_name, visible


@dataclass(frozen=True)
class Column:
    """A column of a contract.

    `kind` is its Spark type, or None to keep the type that it arrives with. `nullable` says whether the stored column
    allows NULL, and `required` whether the input must have the column. `options` say how its text is converted.
    """

    name: str
    kind: T.DataType | None
    nullable: bool = True
    required: bool = True
    options: Options = field(default_factory=Options)
    comment: str | None = field(default=None, compare=False, repr=False)
    # The regular expression that matched this column, if the contract does not name it in full.
    matched_by: str | None = field(default=None, compare=False, repr=False)
    # Whether the type was written as Python's `float`. That means DOUBLE, except in a table that already stores the
    # column as FLOAT: see `Contract.with_32_bit_floats`.
    is_bare_float: bool = field(default=False, compare=False, repr=False)
    # With a reader, text is converted as that file reader of Spark's would convert it, and `options` do not apply.
    reader: Reader | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        options = self.options
        reads_number_as_time = options.epoch or options.serial_dates
        types_read_from_digits = (T.NumericType, *TIMES) if reads_number_as_time else (T.NumericType,)
        # For each setting: its value, and the types of column that it can be used on.
        applies: dict[str, tuple[object, tuple[type, ...]]] = {
            "formats": (options.formats, TIMES),
            "epoch": (options.epoch, (T.DateType, T.TimestampType)),
            "epoch='days'": (options.epoch == "days", (T.DateType,)),
            "serial_dates": (options.serial_dates, TIMES),
            "zone_names": (options.zone_names, (T.TimestampType,)),
            "timezone": (options.timezone, (T.TimestampType,)),
            "ambiguous": (options.ambiguous, (T.TimestampType,)),
            "decimal or thousands": (options.decimal != "." or options.thousands, types_read_from_digits),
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

    def source_names(self, columns: Sequence[str], resolver: Resolver) -> tuple[str, ...]:
        """The names to look for among the input's `columns`. An earlier name counts if the input lacks today's."""
        if self.options.source:
            return self.options.source
        if self.options.renamed_from and not resolver.find_source(self.name, columns):
            return (self.name, *self.options.renamed_from)
        return (self.name,)

    def type_rule(self, unconverted_text: str, action: Action, where: str) -> ColumnRule:
        """The rule that this column's values convert to its type.

        `unconverted_text` names the internal column that holds the text of a value that did not convert.
        """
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

    With `trim`, text columns lose their surrounding white space, and blanks become NULL. `patterns` are columns whose
    name is a regular expression. column_patterns.py turns them into a column for each input column that matches.
    """

    columns: tuple[Column, ...]
    rules: tuple[Rule, ...] = ()
    trim: bool = True
    patterns: tuple[Column, ...] = ()
    description: str | None = field(default=None, compare=False, repr=False)
    # Whether its author can give a column options such as `formats=`. Hints suggest those only then.
    takes_options: bool = field(default=True, compare=False, repr=False)
    # The document that it was read from, if any.
    file: Path | None = field(default=None, compare=False, repr=False)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def bare_floats(self) -> list[str]:
        """The names of the columns whose type was written as Python's `float`."""
        return [column.name for column in self.columns if column.is_bare_float]

    def with_32_bit_floats(self, names: Collection[str]) -> "Contract":
        """The contract with FLOAT in place of DOUBLE for each of the `bare_floats` that is among `names`.

        This lets a table that already stores such a column as FLOAT keep its type.
        """
        narrowed = []
        for column in self.columns:
            if column.is_bare_float and any(name in names for name in (column.name, *column.options.renamed_from)):
                narrowed.append(column.name)
        columns = [replace(each, kind=T.FloatType()) if each.name in narrowed else each for each in self.columns]
        rules = []
        for rule in self.rules:
            is_narrowed = rule.converted_column in narrowed
            rules.append(replace(rule, text=rule.text.removesuffix("DOUBLE") + "FLOAT") if is_narrowed else rule)
        return replace(self, columns=tuple(columns), rules=tuple(rules))

    def local_time_rules(self, timezone: str) -> tuple[Rule, ...]:
        """The warnings about skipped and repeated local times that apply besides `rules` in this time zone."""
        timestamps = [column for column in (*self.columns, *self.patterns) if has_timestamp(column.kind)]
        return local_time_rules.rules_for([column.options for column in timestamps], timezone)

    def apply(
        self,
        frame: DataFrame,
        resolver: Resolver,
        keep_others: bool = False,
        added: Mapping[str, Expression] | None = None,
    ) -> DataFrame:
        """Convert the frame to the contract's columns and types. No row is dropped.

        A value that does not convert becomes NULL, and its text goes into the column `unconverted(position)`, where the
        type rule finds it. The frame's internal columns are kept. With `keep_others`, so are the columns that the
        contract does not declare.

        `added` are further internal columns to add. Sail plans them much faster here than in a projection of their own.
        """
        schema = frame.schema
        fields = [schema[name] for name in visible(schema.names)]
        local_times = LocalTimes.of(frame.sparkSession)
        conversions, selected, findings = [], [], local_time_rules.Findings()
        for position, column in enumerate(self.columns):
            sources = _sources(column, fields, resolver)
            kind = column.kind or (sources[0].dataType if sources else T.StringType())
            step_prefix = f"{INTERNAL}text_{position}"
            if column.reader and sources and isinstance(sources[0].dataType, T.StringType):
                source = first_of([identifier(each.name) for each in sources])
                conversion = read(source, kind, column.reader, local_times, step_prefix)
            else:
                conversion = convert(sources, kind, column.options, self.trim, local_times, step_prefix)
            conversions.append(conversion)
            # Used twice in one projection, a conversion is evaluated once and gets a method of its own in Spark's
            # generated code. All of them in one method would take the JVM seconds to compile.
            value, failed_text = F.expr(conversion.value), F.lit(None).cast("string")
            if conversion.lost:
                failed_text = F.expr(conversion.lost)
            elif conversion.text:
                zone = column.options.timezone or local_times.zone
                text = local_time_rules.with_cause(trimmed(conversion.text), conversion, column.options, zone)
                failed_text = F.when(value.isNull(), F.expr(text))
            findings.add(conversion, column.options)
            selected += [value.alias(column.name), failed_text.alias(unconverted(position))]
            if not column.required:
                selected.append(F.lit(not sources).alias(absent(position)))
        added = {**(added or {}), **findings.columns}
        declared = {name.lower() for name in self.names}
        others = [n for n in schema.names if n.startswith(INTERNAL) or (keep_others and n.lower() not in declared)]
        frame = _with_steps(frame, conversions)
        selected += [F.col(identifier(name)) for name in others if name not in added]
        return frame.select(*selected, *[value.alias(name) for name, value in added.items()])


def unconverted(position: int) -> str:
    """The internal column with the text that did not convert, for the contract's column at this position."""
    return f"{INTERNAL}unconverted_{position}"


def absent(position: int) -> str:
    """The internal column that is true if the input lacks the contract's optional column at this position."""
    return f"{INTERNAL}absent_{position}"


def _with_steps(frame: DataFrame, conversions: Sequence[Conversion]) -> DataFrame:
    """Add the conversions' intermediate values as columns: all first steps in one projection, then all second steps."""
    for steps in itertools.zip_longest(*(conversion.steps for conversion in conversions)):
        frame = frame.selectExpr("*", *[f"{sql} AS {name}" for step in steps if step for name, sql in step.items()])
    return frame


def _sources(column: Column, fields: Sequence[T.StructField], resolver: Resolver) -> list[T.StructField]:
    """The input columns that a contract's column is made from. Raises if a required column has none."""
    by_name = {field.name: field for field in fields}
    wanted = column.source_names(list(by_name), resolver)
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
