"""Running a SQL query on DataFrames. The user's text reaches Spark as written, but for the names of its inputs."""

import contextlib
import itertools
import re
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from medallion_assets.lakeflow import probes
from medallion_assets.lakeflow.references import PLACEHOLDER
from medallion_assets.lakeflow.selects import common_tables, mentions, selects, star
from medallion_assets.lakeflow.tokens import Tokens, splice
from medallion_assets.lineage.plans import effects_of
from medallion_assets.lineage.trace import TRACE
from medallion_assets.model.builtin_checks import UNMATCHED
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.origin import Origin
from medallion_assets.model.tables import Derived, Probe
from medallion_quality.plan_text import reads_clock
from medallion_quality.resolver import Resolver
from medallion_quality.rules import Rule
from medallion_quality.spelling import INTERNAL, identifier
from medallion_resources.landing.names import FILE_MODIFIED_AT, FILE_PATH, PROVENANCE

METADATA_FIELDS = ("file_path", "file_name", "file_modification_time")
_METADATA, _RESCUED = f"{INTERNAL}metadata", "_rescued_data"


@dataclass(frozen=True)
class SqlQuery:
    """`files` are the positions of the `read_files` inputs. With `rescued`, they have `_rescued_data`."""

    text: str
    origin: Origin
    files: Collection[int] = ()
    rescued: bool = False

    @property
    def checks(self) -> Sequence[Rule]:
        casts = probes.lenient_casts(Tokens.of(self.text, self.origin))
        return [
            Rule(name=c.check, action="warn", text=f"{c.call} turns no value into NULL", where=str(self.origin))
            for c in casts
        ]

    def fingerprint(self) -> Fingerprint:
        words = [token.word or self.text[token.start : token.end] for token in Tokens.of(self.text, self.origin).tokens]
        return Fingerprint.of(
            *words, Fingerprint("", reads_clock(" ".join(word for word in words if word[0] not in "'\"")))
        )

    def run(self, spark: SparkSession, inputs: Sequence[DataFrame], resolver: Resolver) -> Derived:
        written = Tokens.of(self.text, self.origin)
        wants_metadata = any(token.value.lower() == "_metadata" for token in written.tokens)
        frames = [self._as_files(frame, wants_metadata) if n in self.files else frame for n, frame in enumerate(inputs)]
        columns = {name.lower() for frame in frames for name in frame.columns}
        query = Tokens.of(splice(self.text, self._respellings(written, columns, resolver)), self.origin)
        run_plain = _runner(spark, [frame.drop(TRACE) for frame in frames])
        plain = run_plain(query.source).drop(_METADATA)
        followed = {f"{PLACEHOLDER}{n}" for n, frame in enumerate(frames) if TRACE in frame.columns}
        for name, body in common_tables(query):
            followed |= {name} if mentions(body, followed) else set()

        found = []
        sides = [(cast.check, cast.query) for cast in probes.lenient_casts(query)]
        for check, sql in [*sides, *((UNMATCHED, sql) for sql in probes.unmatched_rows(query, followed))]:
            with contextlib.suppress(PySparkException):  # It stands in a correlated subquery, or holds an aggregate.
                found.append(Probe(check, run_plain(sql)))
        if followed and (text := _with_trace(query, followed)) and not effects_of(plain).batch_dependent:
            with contextlib.suppress(
                PySparkException
            ):  # The extra column does not fit this query, which is left untraced.
                first = [
                    f.select(TRACE, *map(identifier, f.drop(TRACE).columns)) if TRACE in f.columns else f
                    for f in frames
                ]
                traced = _runner(spark, first)(text).drop(_METADATA)
                if traced.columns.count(TRACE) == 1 and traced.drop(TRACE).columns == plain.columns:
                    return Derived(traced, found)
        return Derived(plain, found)

    def _as_files(self, frame: DataFrame, wants_metadata: bool) -> DataFrame:
        """The file's own columns. A row that does not fit them is quarantined, so none has rescued data."""
        if wants_metadata:
            values = (F.col(FILE_PATH), F.substring_index(FILE_PATH, "/", -1), F.col(FILE_MODIFIED_AT))
            frame = frame.withColumn(
                _METADATA, F.struct(*[v.alias(n) for v, n in zip(values, METADATA_FIELDS, strict=True)])
            )
        frame = frame.withColumn(_RESCUED, F.lit(None).cast("string")) if self.rescued else frame
        return frame.drop(*PROVENANCE)

    def _respellings(self, query: Tokens, columns: set[str], resolver: Resolver) -> Iterator[tuple[int, int, str]]:
        """Edits that turn `_metadata`, and headers as the files spell them, into the columns that hold them."""
        words = ["", *(token.word for token in query.tokens), ""]
        aliases = {token.value.lower() for token, before in zip(query.tokens, words, strict=False) if before == "AS"}
        direct = [
            select for select in selects(query) if any(t.value.startswith(PLACEHOLDER) for t in select.source.tokens)
        ]
        in_direct_list = {token for select in direct for item in select.items for token in item.tokens}
        whole_items = {
            item.tokens[-1] for select in direct for item in select.items if len(item) == 1 or item.word(1) == "."
        }
        for token, before, after in zip(query.tokens, words, words[2:], strict=False):
            name = token.value.lower()
            if not token.is_name or before == "AS" or after == "(" or name in columns or name.startswith(INTERNAL):
                continue
            if name == "_metadata" and _METADATA in columns:
                if after == "." or token in whole_items:
                    yield token.start, token.end, _METADATA + (" AS _metadata" if after != "." else "")
                elif token in in_direct_list:
                    yield token.start, token.end, _METADATA
            elif (not token.word or "_" in name) and (name not in aliases or token in in_direct_list):
                column = resolver.find(token.value, columns)
                yield from [(token.start, token.end, identifier(column))] if column else []


def _runner(spark: SparkSession, frames: Sequence[DataFrame]) -> Callable[[str], DataFrame]:
    """Runs queries in which the placeholders stand for these frames."""
    prefix = f"{INTERNAL}{uuid.uuid4().hex}_"
    for n, frame in enumerate(frames):
        frame.createTempView(f"{prefix}{n}")

    def run(text: str) -> DataFrame:
        result = spark.sql(re.sub(rf"\b{PLACEHOLDER}(?=\d)", prefix, text))
        _ = result.schema  # Spark Connect would put off the analysis, and its errors.
        return result

    return run


def _with_trace(query: Tokens, followed: set[str]) -> str | None:
    """The query, with the trace first in each select list that the followed rows pass and that has no `*` for them."""
    nested_star = any(
        token.word == "*" and before.word in ("(", ",", ".") and token.depth > item.tokens[0].depth
        for select in selects(query)
        for item in select.items
        for before, token in itertools.pairwise(item.tokens)
    )
    relations = [joined.relation for select in selects(query) for joined in select.relations()]
    reads = Counter(relation.tokens[0].value.lower() for relation in relations if relation)
    if nested_star or any(reads[name] > 1 for name in followed):
        return None
    edits = []
    for select in selects(query):
        relations = [joined.relation for joined in select.relations() if mentions(joined.relation, followed)]
        covering = {"", *(relation.tokens[-1].value.lower() for relation in relations)}
        if relations and not any(star(item) in covering for item in select.items):
            edits.append((select.list_start, select.list_start, f"{TRACE}, "))
    return splice(query.source, edits)
