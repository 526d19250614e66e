"""Running a SQL query on DataFrames.

The user's text reaches Spark as it was written, except for the names of its inputs and of some columns, and for the
trace: the hidden column that ties each row of the result to its source row.
"""

import contextlib
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from medallion_assets.analysis.plan_effects import effects_of
from medallion_assets.analysis.sql import probes
from medallion_assets.analysis.sql.select_lists import select_lists_reading
from medallion_assets.analysis.sql.syntax import ParsedQuery, parse_query, with_ctes_that_read
from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_assets.analysis.sql.tracing import with_trace
from medallion_assets.analysis.trace import TRACE
from medallion_assets.frontends.lakeflow.sql.file_metadata import as_files
from medallion_assets.frontends.lakeflow.sql.json_paths import had_json_path
from medallion_assets.frontends.lakeflow.sql.references import PLACEHOLDER
from medallion_assets.model.fingerprint import CLOCK_DEPENDENCY, Code, Fingerprint
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import Derived, Probe
from medallion_quality import sail
from medallion_quality.errors import DefinitionError
from medallion_quality.plan_text import reads_clock
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.engines.session_changes import temporary_view

_METADATA = f"{INTERNAL}metadata"


class Functions(Protocol):
    """The functions that a project's Python files register for its SQL."""

    def fingerprints(self, text: str) -> list[Fingerprint]:
        """Return a fingerprint for each registered function that the SQL text calls."""

    def code_called_by(self, text: str) -> Code | None:
        """Return the code of the registered functions that the SQL text calls, or None if it calls none."""

    def register(self, spark: SparkSession) -> None:
        """Make the functions known to this session."""


@dataclass(frozen=True)
class SqlQuery:
    """A flow's query in SQL. In its `text`, numbered placeholders stand for the flow's inputs.

    `files` are the positions of the inputs that are reads of files. Those at `rescued` have `_rescued_data`.
    """

    text: str
    location: SourceLocation
    files: Collection[int] = ()
    rescued: Collection[int] = ()
    functions: Functions | None = None

    @property
    def checks(self) -> Sequence[Rule]:
        """A warning for each try_cast in a select list, since such a cast can lose values without an error."""
        return [
            Rule(name=cast.check, action="warn", text=f"{cast.call} turns no value into NULL", where=str(self.location))
            for cast in probes.lenient_casts(parse_query(self.text, self.location))
        ]

    def fingerprint(self) -> Fingerprint:
        """A digest of the query that does not change with its layout, its comments or the case of its words."""
        tokens = Tokens.of(self.text, self.location).tokens
        words = [token.word or self.text[token.start : token.end] for token in tokens]
        called = self.functions.fingerprints(self.text) if self.functions else []
        return Fingerprint.of(*words, Fingerprint("", CLOCK_DEPENDENCY if reads_clock(self.text) else None), *called)

    def code(self) -> Code | None:
        return self.functions.code_called_by(self.text) if self.functions else None

    def with_aliases(self, aliases: Mapping[str, str]) -> "SqlQuery":
        """The text has an input's name as the alias of its placeholder, and maybe before its columns."""
        tokens, edits = Tokens.of(self.text, self.location).tokens, []
        for n, token in enumerate(tokens):
            if not (token.is_name and token.value.lower() in aliases):
                continue
            is_alias = n >= 2 and tokens[n - 2].value.startswith(PLACEHOLDER) and tokens[n - 1].word == "AS"
            is_before_column = n + 1 < len(tokens) and tokens[n + 1].word == "."
            if is_alias or is_before_column:
                spelled = self.text[token.start : token.end].replace(token.value, aliases[token.value.lower()])
                edits.append((token.start, token.end, spelled))
        return replace(self, text=splice(self.text, edits))

    def frame(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> DataFrame:
        """Return only the query's rows, with no trace."""
        text, frames = self._bind(inputs, resolver)
        return _runner(spark, [frame.drop(TRACE) for frame in frames])(text)

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        """Return the query's rows, with the trace if it can be passed on, and the side queries for what it loses."""
        if self.functions and self.functions.fingerprints(self.text):
            self.functions.register(spark)
        text, frames = self._bind(inputs, resolver)
        run_untraced = _runner(spark, [frame.drop(TRACE) for frame in frames])
        untraced = run_untraced(text)
        query = parse_query(text, self.location)

        cast_probes = []
        for cast in probes.lenient_casts(query):
            # The probe cannot be run if the cast stands in a correlated subquery, or holds an aggregate.
            with contextlib.suppress(PySparkException):
                cast_probes.append(Probe(cast.check, run_untraced(cast.query)))

        traced_inputs = [f"{PLACEHOLDER}{n}" for n, frame in enumerate(frames) if TRACE in frame.columns]
        traced_names = with_ctes_that_read(query, traced_inputs)
        traced_text = with_trace(query, traced_names) if traced_names else None
        if not traced_text or effects_of(untraced).batch_dependent:
            return Derived(untraced, cast_probes)
        run_traced = _runner(spark, [_trace_first(frame) for frame in frames])
        try:
            traced = run_traced(traced_text)
        except PySparkException:  # A query that the extra column does not fit is left untraced.
            return Derived(untraced, cast_probes)
        if traced.columns.count(TRACE) != 1 or traced.drop(TRACE).columns != untraced.columns:
            return Derived(untraced, cast_probes)

        unmatched = []
        for sql in probes.unmatched_rows(parse_query(traced_text, self.location), traced_names):
            with contextlib.suppress(PySparkException):
                unmatched.append(run_traced(sql))
        return Derived(traced, cast_probes, unmatched)

    def _bind(self, inputs: Sequence[DataFrame], resolver: Resolver) -> tuple[str, list[DataFrame]]:
        """Return the text to run, and the frame for each placeholder in it."""
        query = parse_query(self.text, self.location)
        wants_metadata = any(token.value.lower() == "_metadata" for token in query.tokens.tokens)
        frames = list(inputs)
        for position in self.files:
            frames[position] = as_files(
                frames[position], _METADATA if wants_metadata else None, position in self.rescued
            )
        return splice(self.text, _column_edits(query, frames, resolver)), frames


def _column_edits(query: ParsedQuery, frames: list[DataFrame], resolver: Resolver) -> Iterator[tuple[int, int, str]]:
    """Yield the edits that give `_metadata` and the files' headers the names of the columns that hold them.

    For example, a query may name the header `Unit Price`, which bronze stores as the column unit_price.
    """
    columns = {name.lower() for frame in frames for name in frame.columns}
    input_lists = select_lists_reading(query, [f"{PLACEHOLDER}{n}" for n in range(len(frames))])
    tokens = query.tokens.tokens
    words = ["", *(token.word for token in tokens), ""]
    aliases = {token.value.lower() for token, before in zip(tokens, words, strict=False) if before == "AS"}
    for token, before, after in zip(tokens, words, words[2:], strict=False):
        name = token.value.lower()
        may_be_column = token.is_name and before != "AS" and after != "("
        if not may_be_column or name in columns or name.startswith(INTERNAL):
            continue
        # In the list of a SELECT that reads an input, a name is the input's column even if an alias is spelled so too.
        in_input_list = any(each.start < token.start < each.end for each in input_lists)
        may_be_header = not token.word or "_" in name  # A name in backticks has no word.
        if name == "_metadata" and _METADATA in columns:
            if any(token.start in each.plain_columns for each in input_lists):
                yield token.start, token.end, f"{_METADATA} AS _metadata"
            elif after == "." or in_input_list:
                yield token.start, token.end, _METADATA
        elif may_be_header and (in_input_list or name not in aliases):
            column = resolver.find(token.value, columns)
            if column:
                yield token.start, token.end, identifier(column)


def _trace_first(frame: DataFrame) -> DataFrame:
    """Move the trace to the front, where `with_trace` puts it in a select list, so that the sides of a union agree."""
    if TRACE not in frame.columns:
        return frame
    return frame.select(TRACE, *map(identifier, frame.drop(TRACE).columns))


def _runner(spark: SparkSession, frames: Sequence[DataFrame]) -> Callable[[str], DataFrame]:
    """Return a function that runs a query in which the placeholders stand for these frames."""
    prefix = f"{INTERNAL}{uuid.uuid4().hex}_"
    for n, frame in enumerate(frames):
        temporary_view(frame, f"{prefix}{n}")

    def run(text: str) -> DataFrame:
        if had_json_path(text) and sail.is_sail(spark):
            raise DefinitionError("Sail cannot read JSON by column:field. Use get_json_object, or --engine spark.")
        result = spark.sql(sail.query(spark, re.sub(rf"\b{PLACEHOLDER}(?=\d)", prefix, text)))
        _ = result.schema  # Spark Connect would put off the analysis, and its errors.
        return result.drop(_METADATA)

    return run
