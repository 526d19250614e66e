"""Running a SQL query on DataFrames. The user's text reaches Spark as written, but for the names of its inputs."""

import contextlib
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from sqlglot import exp

from medallion_assets.analysis.plans import effects_of
from medallion_assets.analysis.sql import probes
from medallion_assets.analysis.sql.syntax import ParsedQuery, parse_query, reads, relations, start, with_ctes_that_read
from medallion_assets.analysis.sql.tokens import Tokens, splice
from medallion_assets.analysis.sql.tracing import with_trace
from medallion_assets.analysis.trace import TRACE
from medallion_assets.frontends.lakeflow.sql.file_metadata import as_files
from medallion_assets.frontends.lakeflow.sql.references import PLACEHOLDER
from medallion_assets.model.fingerprint import CLOCK_DOUBT, Code, Fingerprint
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import Derived, Probe
from medallion_quality import sail
from medallion_quality.plan_text import reads_clock
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_quality.spelling import INTERNAL, identifier

_METADATA = f"{INTERNAL}metadata"


class Functions(Protocol):
    """The functions that a project's Python files register for its SQL."""

    def fingerprints(self, text: str) -> list[Fingerprint]:
        """One for each that the text calls."""

    def code_called_by(self, text: str) -> Code | None:
        """The code of those that the text calls, or None if it calls none."""

    def register(self, spark: SparkSession) -> None: ...


@dataclass(frozen=True)
class SqlQuery:
    """`files` are the positions of the `read_files` inputs. With `rescued`, they have `_rescued_data`."""

    text: str
    origin: SourceLocation
    files: Collection[int] = ()
    rescued: bool = False
    functions: Functions | None = None

    @property
    def checks(self) -> Sequence[Rule]:
        casts, at = probes.lenient_casts(parse_query(self.text, self.origin)), str(self.origin)
        return [Rule(name=c.check, action="warn", text=f"{c.call} turns no value into NULL", where=at) for c in casts]

    def fingerprint(self) -> Fingerprint:
        words = [token.word or self.text[token.start : token.end] for token in Tokens.of(self.text, self.origin).tokens]
        called = self.functions.fingerprints(self.text) if self.functions else []
        return Fingerprint.of(*words, Fingerprint("", CLOCK_DOUBT if reads_clock(self.text) else None), *called)

    def code(self) -> Code | None:
        return self.functions.code_called_by(self.text) if self.functions else None

    def frame(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> DataFrame:
        """The query's rows alone, with no probes and no trace."""
        text, frames = self._bind(inputs, resolver)
        return _runner(spark, [frame.drop(TRACE) for frame in frames])(text)

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        if self.functions and self.functions.fingerprints(self.text):
            self.functions.register(spark)
        text, frames = self._bind(inputs, resolver)
        run_plain = _runner(spark, [frame.drop(TRACE) for frame in frames])
        plain, query = run_plain(text), parse_query(text, self.origin)
        traced_inputs = [f"{PLACEHOLDER}{n}" for n, frame in enumerate(frames) if TRACE in frame.columns]
        traced = with_ctes_that_read(query, traced_inputs)
        found = []
        for cast in probes.lenient_casts(query):
            with contextlib.suppress(PySparkException):  # It stands in a correlated subquery, or holds an aggregate.
                found.append(Probe(cast.check, run_plain(cast.query)))
        traced_text = with_trace(query, traced) if traced else None
        if not traced_text or effects_of(plain).batch_dependent:
            return Derived(plain, found)
        run_traced = _runner(spark, [_trace_first(frame) for frame in frames])
        try:
            result = run_traced(traced_text)
        except PySparkException:  # A query that the extra column does not fit is left untraced.
            return Derived(plain, found)
        if result.columns.count(TRACE) != 1 or result.drop(TRACE).columns != plain.columns:
            return Derived(plain, found)
        unmatched = []
        for sql in probes.unmatched_rows(parse_query(traced_text, self.origin), traced):
            with contextlib.suppress(PySparkException):
                unmatched.append(run_traced(sql))
        return Derived(result, found, unmatched)

    def _bind(self, inputs: Sequence[DataFrame], resolver: Resolver) -> tuple[str, list[DataFrame]]:
        """The text to run, and the frame for each placeholder in it."""
        query = parse_query(self.text, self.origin)
        wants_metadata = any(token.value.lower() == "_metadata" for token in query.tokens.tokens)
        frames = list(inputs)
        for position in self.files:
            frames[position] = as_files(frames[position], _METADATA if wants_metadata else None, self.rescued)
        return splice(self.text, _column_edits(query, frames, resolver)), frames


def _column_edits(query: ParsedQuery, frames: list[DataFrame], resolver: Resolver) -> Iterator[tuple[int, int, str]]:
    """Edits that turn `_metadata`, and headers as the files spell them, into the columns that hold them."""
    columns = {name.lower() for frame in frames for name in frame.columns}
    inputs = [f"{PLACEHOLDER}{n}" for n in range(len(frames))]
    # In the list of a SELECT that reads an input, a name is the input's column even if an alias is spelled the same.
    selects = [select for select in query.selects if any(reads(each, inputs) for each in relations(select))]
    bare_columns = {start(item.this) for each in selects for item in each.expressions if isinstance(item, exp.Column)}
    words = ["", *(token.word for token in query.tokens.tokens), ""]
    aliases = {token.value.lower() for token, before in zip(query.tokens.tokens, words, strict=False) if before == "AS"}
    for token, before, after in zip(query.tokens.tokens, words, words[2:], strict=False):
        name = token.value.lower()
        if not token.is_name or before == "AS" or after == "(" or name in columns or name.startswith(INTERNAL):
            continue
        in_list = any(start(select) < token.start < start(select.args["from_"]) for select in selects)
        if name == "_metadata" and _METADATA in columns:
            if token.start in bare_columns:
                yield token.start, token.end, f"{_METADATA} AS _metadata"
            elif after == "." or in_list:
                yield token.start, token.end, _METADATA
        elif (not token.word or "_" in name) and (name not in aliases or in_list):
            column = resolver.find(token.value, columns)
            if column:
                yield token.start, token.end, identifier(column)


def _trace_first(frame: DataFrame) -> DataFrame:
    return frame.select(TRACE, *map(identifier, frame.drop(TRACE).columns)) if TRACE in frame.columns else frame


def _runner(spark: SparkSession, frames: Sequence[DataFrame]) -> Callable[[str], DataFrame]:
    """Runs queries in which the placeholders stand for these frames."""
    prefix = f"{INTERNAL}{uuid.uuid4().hex}_"
    for n, frame in enumerate(frames):
        frame.createTempView(f"{prefix}{n}")

    def run(text: str) -> DataFrame:
        result = spark.sql(sail.query(spark, re.sub(rf"\b{PLACEHOLDER}(?=\d)", prefix, text)))
        _ = result.schema  # Spark Connect would put off the analysis, and its errors.
        return result.drop(_METADATA)

    return run
