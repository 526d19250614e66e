"""Finding the tables, streams and files that a Lakeflow query reads, and replacing each by a numbered placeholder.

`SELECT id FROM STREAM sales.orders` becomes `SELECT id FROM <placeholder 0> AS orders`, with one reference: to the
table sales.orders, as a stream. What is left is plain Spark SQL, which can be run on any DataFrames.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from medallion_assets.analysis.sql.syntax import parse_query
from medallion_assets.analysis.sql.tables import only_reads, schema_prefixes, table_names
from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_assets.frontends.lakeflow.project.declarations import FileRead, Reference
from medallion_assets.frontends.lakeflow.project.kafka_options import kafka_settings
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.project.table_options import stream_options
from medallion_assets.model.errors import ErrorAtLine
from medallion_assets.model.events.names import OF_TABLE, log_of_pipeline
from medallion_assets.model.source_location import SourceLocation
from medallion_quality.errors import DefinitionError
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.sources.kafka.settings import KafkaSettings

PLACEHOLDER = f"{INTERNAL}input_"
_FILE_FUNCTIONS = ("READ_FILES", "CLOUD_FILES")
_FILE_FORMATS = ("csv", "json", "parquet", "delta", "excel", "avro", "orc", "text", "xml", "binaryfile")
_UNSUPPORTED_SOURCE = re.compile(r"READ_\w+|CLOUD_FILES_STATE|IDENTIFIER")
_UNSUPPORTED_CLAUSES = ("VERSION AS OF", "TIMESTAMP AS OF", "SYSTEM_TIME AS OF")
# Before one of these, or at the end of the query, STREAM is the name of a table and no keyword.
_AFTER_A_TABLE = (None, ".", ",", ")", "AS", "WHERE", "JOIN", "ON", "GROUP", "ORDER", "LIMIT")
_STARTS_ANOTHER_LIST = ("SELECT", "BY", "VIEW", "WINDOW")
_TIME_UNIT = re.compile(r"(YEAR|MONTH|WEEK|DAY|HOUR|MINUTE|(MILLI|MICRO)?SECOND)S?")


@dataclass(frozen=True)
class Template:
    """The `text` of a query in which `PLACEHOLDER` and a number stand for the reference at that position.

    `name_ends` has, for each reference, the offset at which its name ends in the query as it was written.
    """

    text: str
    references: list[Reference]
    location: SourceLocation
    name_ends: Sequence[int] = field(default=(), repr=False, compare=False)


def find_references(text: str, location: SourceLocation, naming: Naming) -> Template:
    """Return the query with a placeholder for each of its reads. `naming` completes the names of tables."""
    tokens = Tokens.of(text, location)
    streams_and_files, spark_sql = _LakeflowSyntax(tokens.part(0), naming).take_out()
    query = parse_query(spark_sql, location)
    if not only_reads(query):
        tokens.unexpected("a query")
    tables = table_names(query)
    references: list[Reference] = []
    edits = []
    for table in tables:
        reference = streams_and_files.pop(table.start, Reference(False, tokens.location_at(table.start)))
        if not (reference.files or reference.kafka or reference.name):
            reference = _named(reference, table.parts, naming)
        # The query's columns may be qualified by the table's name, so that name stays as an alias.
        alias = f" AS {identifier(table.parts[-1])}" if table.can_take_alias else ""
        edits.append((table.start, table.end, f"{PLACEHOLDER}{len(references)}{alias}"))
        references.append(reference)
    if streams_and_files:  # What is left named no table.
        place = tokens.location_at(min(streams_and_files))
        raise ErrorAtLine(place, "STREAM of a CTE is not supported. Put STREAM inside the CTE.")
    # The alias has no schema, so `sales.orders.id` has to become `orders.id`.
    edits += [(start, end, "") for start, end in schema_prefixes(query, tables)]
    return Template(splice(spark_sql, edits), references, location, [table.end for table in tables])


def _named(reference: Reference, parts: list[str], naming: Naming) -> Reference:
    """Return the reference with what these parts name: a table, or else files, as in json.`/landing/orders`."""
    if len(parts) == 2 and parts[0].lower() in _FILE_FORMATS and re.search(r"[/.]", parts[1]):
        return replace(reference, files=FileRead(parts[1], (("format", parts[0]),), "spark"))
    return replace(reference, name=naming.resolve(parts, reference.source_location), bare=len(parts) == 1)


class _LakeflowSyntax:
    """Takes out of a query what Spark cannot parse: STREAM, watermarks, and the arguments of some functions.

    Those are overwritten with spaces, so that every other character keeps its offset.
    """

    def __init__(self, tokens: Tokens, naming: Naming) -> None:
        self._tokens = tokens
        self._naming = naming
        self._references: dict[int, Reference] = {}
        self._edits: list[tuple[int, int, str]] = []

    def take_out(self) -> tuple[dict[int, Reference], str]:
        """Return the reads of streams and files, by the offset of the name that is left of each, and the new text."""
        tokens = self._tokens
        while tokens:
            if clause := next(filter(tokens.sees, _UNSUPPORTED_CLAUSES), None):
                tokens.unsupported(clause)
            if tokens.sees("WATERMARK") and (length := _watermark_length(tokens.part(tokens.at))):
                self._blank(tokens.at, tokens.at + length)
            word = tokens.next().word
            if word in ("FROM", "JOIN") or (word == "," and self._is_in_from_clause()):
                self._read_relation()
        return self._references, splice(tokens.source, self._edits)

    def _is_in_from_clause(self) -> bool:
        """Whether the comma that was just passed separates two relations, as in `FROM days, STREAM orders`."""
        if self._tokens.word() not in ("STREAM", "EVENT_LOG", "READ_KAFKA", *_FILE_FUNCTIONS):
            return False
        depth = 0
        words = [token.word for token in self._tokens.tokens[: self._tokens.at]]
        for before, word in reversed(list(itertools.pairwise([None, *words]))):
            depth += (word == ")") - (word == "(")
            if depth < 0 or (depth == 0 and word in _STARTS_ANOTHER_LIST):
                return False
            if depth == 0 and word == "FROM" and before != "DISTINCT":
                return True
        return False

    def _read_relation(self) -> None:
        """Pass the next relation if it is a stream, a read of a source or an event log, and note its reference."""
        tokens = self._tokens
        first = tokens.at
        is_stream = tokens.word(1) not in _AFTER_A_TABLE and bool(tokens.take("STREAM"))
        has_brackets = is_stream and bool(tokens.take("("))
        name_at = tokens.at
        function = tokens.word() if tokens.word(1) == "(" else None
        if function in _FILE_FUNCTIONS:
            tokens.next()
            tokens.bracketed()
            call = tokens.part(name_at, tokens.at)
            reference = Reference(is_stream or function == "CLOUD_FILES", call.source_location, files=_file_read(call))
            self._blank(name_at + 1, tokens.at)  # The function's name stays, and is parsed as that of a table.
        elif function == "READ_KAFKA":
            location = tokens.source_location
            tokens.next()
            reference = Reference(is_stream, location, kafka=_kafka_read(tokens.bracketed(), is_stream, location))
            self._blank(name_at + 1, tokens.at)
        elif function == "EVENT_LOG":
            location = tokens.source_location
            tokens.next()
            reference = Reference(is_stream, location, _event_log_name(tokens.bracketed(), self._naming))
            self._blank(name_at + 1, tokens.at)
        elif function == "TABLE_CHANGES":
            tokens.unsupported("table_changes()", "In a streaming table, read STREAM t WITH (readChangeFeed = true).")
        elif function and _UNSUPPORTED_SOURCE.fullmatch(function):
            tokens.unsupported(f"{function.lower()}()")
        elif is_stream:
            if function or tokens.word() in ("SELECT", "WITH"):
                tokens.unsupported("STREAM of a query or function", "Put STREAM before the table's name.")
            reference = Reference(True, tokens.source_location)
            tokens.dotted_name()
        else:
            return
        self._references[tokens.tokens[name_at].start] = reference
        self._blank(first, name_at)
        if has_brackets:
            tokens.expect(")")
            self._blank(tokens.at - 1, tokens.at)
        options_at = tokens.at
        if tokens.sees("WITH ("):
            if reference.is_landed:
                tokens.unsupported("WITH (…) after a read of files", "Give the options to read_files.")
            if reference.kafka:
                tokens.unsupported("WITH (…) after read_kafka", "Give the options to read_kafka.")
            tokens.next()
            options = stream_options(dict(map(_table_option, tokens.bracketed().split())), reference.stream)
            self._references[tokens.tokens[name_at].start] = replace(reference, options=options)
            self._blank(options_at, tokens.at)

    def _blank(self, first: int, stop: int) -> None:
        """Overwrite the tokens from the index `first` up to, but without, the index `stop`. Line breaks stay."""
        if blanked := self._tokens.tokens[first:stop]:
            start, end = blanked[0].start, blanked[-1].end
            self._edits.append((start, end, re.sub(r"[^\n]", " ", self._tokens.source[start:end])))


def _event_log_name(argument: Tokens, naming: Naming) -> str:
    """The name that stands for `event_log(TABLE(t))` or `event_log('<pipeline id>')`, given what is in the brackets."""
    if argument.take("TABLE"):
        table = argument.bracketed() if argument.sees("(") else argument
        name = naming.resolve(table.dotted_name(), argument.source_location) + OF_TABLE
        table.finish()
    elif argument.sees_string():
        name = log_of_pipeline(argument.string())
    else:
        argument.unexpected("TABLE(name), or a pipeline's id in quotes")
    argument.finish()
    return name


def _watermark_length(tokens: Tokens) -> int:
    """Count the tokens of a clause such as `WATERMARK at DELAY OF INTERVAL 1 HOUR`. 0 if no such clause starts here."""
    if tokens.word(1) in (None, ",", ")", "FROM", "AS"):
        return 0
    tokens.until("DELAY OF INTERVAL", "FROM", "JOIN", ",")
    if not tokens.take("DELAY OF INTERVAL"):
        return 0
    tokens.next()
    while _TIME_UNIT.fullmatch(tokens.word() or "") or (tokens.word() or "").isdigit():
        tokens.next()
    return tokens.at


def _file_read(call: Tokens) -> FileRead:
    """The path and the options of `read_files(…)` or `cloud_files(…)`."""
    is_auto_loader = call.next().word == "CLOUD_FILES"
    arguments = call.bracketed().split() or call.unexpected("a path")
    path = arguments[0].string()
    arguments[0].finish()
    options: list[tuple[str, str]] = []
    for argument in arguments[1:]:
        if argument.take("MAP"):
            values = [_value(part) for part in argument.bracketed().split()]
            if len(values) % 2:
                argument.fail("map(…) needs a value for each option")
            options += zip(values[::2], values[1::2], strict=True)
        elif argument.sees_string():
            options.append(("format", _value(argument)))
        else:
            key = ".".join(argument.dotted_name())
            argument.expect("=>")
            options.append((key, _value(argument)))
    return FileRead(path, tuple(options), "auto_loader" if is_auto_loader else "read_files")


def _kafka_read(arguments: Tokens, is_stream: bool, location: SourceLocation) -> KafkaSettings:
    """The source of `read_kafka(…)`, given what is in the brackets. An error quotes no value, which may be secret."""
    options = []
    for argument in arguments.split():
        place = argument.source_location
        try:
            key = ".".join(argument.dotted_name())
            argument.expect("=>")
            options.append((key, _value(argument)))
        except DefinitionError:
            raise ErrorAtLine(place, "each argument of read_kafka has to be name => 'a constant'.") from None
    try:
        return kafka_settings(options, is_stream)
    except DefinitionError as error:
        raise ErrorAtLine(location, str(error)) from None


def _table_option(tokens: Tokens) -> tuple[str, str]:
    """One option in `WITH (…)`: a name and a value, or a name alone for true."""
    key = tokens.next().value
    tokens.take("=")
    return key, _value(tokens) if tokens else "true"


def _value(tokens: Tokens) -> str:
    value = tokens.string() if tokens.sees_string() else tokens.next().value
    tokens.finish()
    return value
