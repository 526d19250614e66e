"""Parsing a list of columns and constraints, as in CREATE TABLE or in `schema="id INT NOT NULL, name STRING"`."""

from dataclasses import dataclass, field, replace

from pyspark.sql import types as T

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.contracts.contract import Column, Contract, unconverted
from medallion_quality.conversion.options import Options
from medallion_quality.rules.conditions import require_text
from medallion_quality.rules.expectations import Expectation
from medallion_quality.rules.rule import Action, Rule
from medallion_quality.rules.unique import Unique
from medallion_quality.spelling import identifier

_SIMPLE_TYPES: dict[str, T.DataType] = {
    name: kind
    for names, kind in [
        ("STRING", T.StringType()),
        ("BOOLEAN", T.BooleanType()),
        ("TINYINT BYTE", T.ByteType()),
        ("SMALLINT SHORT", T.ShortType()),
        ("INT INTEGER", T.IntegerType()),
        ("BIGINT LONG", T.LongType()),
        ("FLOAT REAL", T.FloatType()),
        ("DOUBLE", T.DoubleType()),
        ("DATE", T.DateType()),
        ("TIMESTAMP TIMESTAMP_LTZ", T.TimestampType()),
        ("TIMESTAMP_NTZ", T.TimestampNTZType()),
        ("BINARY", T.BinaryType()),
    ]
    for name in names.split()
}
_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "CHECK (", "EXPECT (")
# Options of a primary or a foreign key, which are accepted and have no effect.
_KEY_OPTIONS = (
    "NOT ENFORCED",
    "RELY",
    "NORELY",
    "DEFERRABLE",
    "INITIALLY DEFERRED",
    "MATCH FULL",
    "ON UPDATE NO ACTION",
    "ON DELETE NO ACTION",
)


@dataclass(frozen=True)
class ForeignKey:
    """A FOREIGN KEY: these `columns` refer to the columns `to` of another table, or to its primary key if none.

    `table` has the parts of the other table's name, as they were written.
    """

    name: str
    columns: tuple[str, ...]
    table: tuple[str, ...]
    to: tuple[str, ...]
    location: SourceLocation


@dataclass
class ColumnList:
    """The columns and constraints of one list.

    `checks` has the condition of each CHECK constraint, by its name. `lengths` has the limit of each VARCHAR and CHAR
    column, since those are stored as STRING.
    """

    columns: list[Column] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    primary_key: Unique | None = None
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    checks: dict[str, str] = field(default_factory=dict)
    lengths: dict[str, int] = field(default_factory=dict)

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules that the list declares. A primary key only warns, as it is informational in Lakeflow."""
        limits = [
            Expectation(
                name=f"{name}_length", action="fail", text=f"length({name}) <= {n}", condition=length_limit(name, n)
            )
            for name, n in self.lengths.items()
        ]
        return (*limits, *self.expectations, *filter(None, [self.primary_key]))

    @property
    def schema(self) -> T.StructType:
        schema = T.StructType()
        for column in self.columns:
            metadata = {"comment": column.comment} if column.comment else {}
            schema.add(column.name, column.kind or T.StringType(), column.nullable, metadata)
        return schema

    def contract(self, action: Action, location: SourceLocation, by_name: bool = False) -> Contract | None:
        """Return the columns as a contract, or None if there are none. `action` is taken on a value of the wrong type.

        With `by_name`, as for INSERT … BY NAME, a nullable column that a flow does not give is filled with NULL.
        """
        columns = tuple(replace(column, required=not (by_name and column.nullable)) for column in self.columns)
        rules = tuple(
            column.type_rule(unconverted(position), action, str(location))
            for position, column in enumerate(columns)
            if column.kind not in (None, T.StringType())
        )
        return Contract(columns, rules, trim=False) if columns else None


def length_limit(column: str, limit: int) -> str:
    """Return the SQL condition that a column is NULL or has at most `limit` characters."""
    return f"coalesce(length({identifier(column)}), 0) <= {limit}"


def contract_of_ddl(text: str, action: Action, location: SourceLocation, by_name: bool = False) -> Contract:
    """Return the contract that the text of `schema="…"` declares, with the rules of its constraints."""
    tokens = Tokens.of(text, location)
    listed = read_columns(tokens)
    require_no_foreign_key(listed)
    contract = listed.contract(action, location, by_name)
    if contract is None or listed.checks:
        tokens.fail("schema= lists columns, like 'id INT NOT NULL, name STRING'. For a CHECK, use @ma.expect_or_fail")
    return replace(contract, rules=(*contract.rules, *listed.rules))


def read_type_or_columns(tokens: Tokens) -> T.DataType:
    """Read a type as PySpark would: either one such as `ARRAY<INT>`, or a struct's fields, as in `a INT, b STRING`."""
    if len(tokens) > 1 and tokens.word(1) not in ("<", "("):
        return read_columns(tokens).schema
    return read_type(tokens)


def read_type(tokens: Tokens) -> T.DataType:
    """Read all the tokens as one type, such as `ARRAY<INT>`."""
    kind = _type(tokens)
    tokens.finish()
    return kind


def read_columns(tokens: Tokens) -> ColumnList:
    """Read all the tokens as columns and constraints."""
    listed = ColumnList()
    while tokens:
        if any(map(tokens.sees, _CONSTRAINTS)):
            read_constraint(tokens, listed)
        else:
            _column(tokens, listed)
        if tokens and not tokens.take(",") and not tokens.sees("CONSTRAINT"):
            tokens.finish()
    return listed


def read_schema_hints(tokens: Tokens) -> list[tuple[tuple[str, ...], T.DataType]]:
    """Read a list such as `id INT, who.born DATE`. Return the path and the type of each column or field in it."""
    hints = []
    while tokens:
        path = tuple(tokens.dotted_name())
        tokens.take(":")
        hints.append((path, _type(tokens)))
        tokens.take("NOT NULL")
        if tokens.take("COMMENT"):
            tokens.string()
        if not tokens.take(","):
            tokens.finish()
    return hints


def read_constraint(tokens: Tokens, listed: ColumnList, column: str | None = None) -> None:
    """Read one constraint, and add it to `listed`. `column` is the column in whose definition it stands, if any."""
    where = str(tokens.source_location)
    name = tokens.name() if tokens.take("CONSTRAINT") else None
    if tokens.take("PRIMARY KEY"):
        key = (column,) if column and not tokens.sees("(") else tokens.bracketed().names()
        while tokens.take(*_KEY_OPTIONS):
            pass
        if listed.primary_key:
            tokens.fail("a table has one PRIMARY KEY. For several columns, write PRIMARY KEY (a, b)")
        text = f"{', '.join(key)} is unique"
        listed.primary_key = Unique(name=name or "primary_key", action="warn", text=text, columns=key, where=where)
    elif tokens.sees("FOREIGN KEY") or tokens.sees("REFERENCES"):
        listed.foreign_keys.append(_foreign_key(tokens, name, column))
    elif name is None:
        tokens.fail("a constraint needs a name: CONSTRAINT name EXPECT (…)")
    elif tokens.expect("EXPECT", "CHECK", "PRIMARY KEY") == "CHECK":
        listed.checks[name.lower()] = tokens.bracketed().text
        require_text(f"The constraint {name!r} ({where})", listed.checks[name.lower()])
    else:
        condition = tokens.bracketed().text
        require_text(f"The expectation {name!r} ({where})", condition)
        action: Action = "warn"
        if tokens.take("ON VIOLATION"):
            action = "drop" if tokens.expect("DROP ROW", "FAIL UPDATE") == "DROP ROW" else "fail"
        listed.expectations.append(
            Expectation(name=name, action=action, text=condition, condition=condition, where=where)
        )


def _foreign_key(tokens: Tokens, name: str | None, column: str | None) -> ForeignKey:
    location = tokens.source_location
    tokens.take("FOREIGN KEY")
    columns = (column,) if column and not tokens.sees("(") else tokens.bracketed().names()
    tokens.expect("REFERENCES")
    table = tuple(tokens.dotted_name())
    to = tokens.bracketed().names() if tokens.sees("(") else ()
    while tokens.take(*_KEY_OPTIONS):
        pass
    return ForeignKey(name or f"{'_'.join(columns)}_foreign_key", columns, table, to, location)


def require_no_foreign_key(listed: ColumnList) -> None:
    if listed.foreign_keys:
        location = listed.foreign_keys[0].location
        raise ErrorAtLine(location, "FOREIGN KEY is not supported here. ma.expect_reference enforces one.")


def _column(tokens: Tokens, listed: ColumnList) -> None:
    """Read the definition of one column, and add the column and its constraints to `listed`."""
    name = tokens.name()
    tokens.take(":")
    if name.lower() in {column.name.lower() for column in listed.columns}:
        tokens.fail(f"the column {name!r} is listed twice")
    if tokens.word() in ("VARCHAR", "CHAR") and (tokens.word(2) or "").isdigit():
        listed.lengths[name] = int(tokens.word(2) or "")
    typeless = not tokens or tokens.word() in (",", "NOT", "COMMENT", "RENAMED", "PRIMARY", "CONSTRAINT")
    kind = None if typeless else _type(tokens)
    nullable, comment, earlier_names = True, None, []
    while tokens and not tokens.sees(","):
        if tokens.take("NOT NULL"):
            nullable = False
        elif tokens.take("COMMENT"):
            comment = tokens.string()
        elif tokens.take("RENAMED FROM"):
            earlier_names.append(tokens.name())
        elif any(map(tokens.sees, (*_CONSTRAINTS, "REFERENCES"))):
            read_constraint(tokens, listed, name)
        elif not tokens.take("NULL"):
            tokens.finish()
    options = Options(renamed_from=tuple(earlier_names))
    listed.columns.append(Column(name, kind, nullable, options=options, comment=comment))


def _type(tokens: Tokens) -> T.DataType:
    """Read a type. PySpark parses one only with a running session."""
    word = tokens.next().word
    if word in _SIMPLE_TYPES:
        return _SIMPLE_TYPES[word]
    if word in ("DECIMAL", "DEC", "NUMERIC", "VARCHAR", "CHAR"):
        sizes = [part.text for part in tokens.bracketed().split()] if tokens.sees("(") else []
        if not all(size.isdigit() for size in sizes) or len(sizes) > 2:
            tokens.fail(f"{word}({', '.join(sizes)}) is not a type")
        if word.endswith("CHAR"):
            return T.StringType()
        kind = T.DecimalType(*map(int, sizes))
        if not kind.scale <= kind.precision <= 38:
            tokens.fail(f"{kind.simpleString()} is not a type")
        return kind
    if word not in ("ARRAY", "MAP", "STRUCT"):
        tokens.at -= 1
        tokens.unsupported(f"The type {word}")
    tokens.expect("<")
    nested: T.DataType
    if word == "STRUCT":
        nested = T.StructType([_member(tokens)])
        while tokens.take(","):
            nested.add(_member(tokens))
    elif word == "MAP":
        key = _type(tokens)
        tokens.expect(",")
        nested = T.MapType(key, _type(tokens))
    else:
        nested = T.ArrayType(_type(tokens))
    tokens.expect(">")
    return nested


def _member(tokens: Tokens) -> T.StructField:
    """Read one field of a STRUCT<…>. Its comment is not kept."""
    name = tokens.name()
    tokens.take(":")
    member = T.StructField(name, _type(tokens))
    if tokens.take("COMMENT"):
        tokens.string()
    return member
