"""Running the statements of `medallion sql`.

A query can read any table in the lake, and ALTER TABLE can change the constraints of any. CREATE and INSERT are only
for tables that no pipeline keeps, such as a small lookup table. So is DROP, unless it ends with PURGE.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deltalake.exceptions import CommitFailedError
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from medallion_assets.analysis.sql.tokens import Tokens, statements
from medallion_assets.catalog.catalogs import record_catalogs
from medallion_assets.catalog.events.finding import tables_in_log
from medallion_assets.catalog.lineage.statements import record_drop
from medallion_assets.catalog.migrating import migrate
from medallion_assets.frontends.lakeflow.project.naming import Naming
from medallion_assets.frontends.lakeflow.sql.sql_file import naming_after_use
from medallion_assets.model.errors import Refused
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.service.console import views
from medallion_assets.service.console.alter import alter_table
from medallion_assets.service.console.create import create_table
from medallion_assets.service.console.describing import describe, show_tables
from medallion_assets.service.console.insert import insert_into
from medallion_assets.service.console.masking import sensitive_positions, with_masked_columns
from medallion_assets.service.console.session import Session
from medallion_assets.service.console.writing import require_not_kept_by_pipeline
from medallion_assets.service.masking.masks import mask_of_stored
from medallion_assets.update.error_messages import quotes_of
from medallion_quality.engine_errors import engine_message, uncastable_literal, unknown_column, with_plain_names
from medallion_quality.errors import QualityError, nearest
from medallion_quality.masking import NO_MASK, Mask
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import Conflict


@dataclass(frozen=True)
class Result:
    """A query's `rows` as an Arrow table, and the names of its columns that are `masked`."""

    rows: Any
    masked: Sequence[str] = ()


class Console:
    """Runs SQL statements on a lake. A table name without a schema is looked up in `schema`."""

    def __init__(self, lake: Lake, engine: Engine, schema: str, show_sensitive: bool = False) -> None:
        self._session = Session(lake, engine, Naming(schema), show_sensitive)

    def run(self, text: str, most_rows: int | None = None) -> Iterator[Result | str]:
        """Yield each statement's rows, or a line on what it did. If one fails, those before it stay done.

        A query gives at most `most_rows` rows, if that is set.
        """
        for tokens in statements(text.removeprefix("\ufeff"), SourceLocation(Path("line"), 1)):
            self._session.opened.clear()
            self._session.columns_read.clear()
            if tokens.take("USE"):
                self._session = replace(self._session, naming=naming_after_use(self._session.naming, tokens))
                continue
            if verb := tokens.take(*views.VERBS):
                with self._explained():
                    self._session, done = views.create_view(self._session, verb, tokens)
                yield done
                continue
            verb = tokens.take("CREATE OR REPLACE TABLE", "CREATE TABLE", "INSERT INTO", "DROP TABLE", "ALTER TABLE")
            if verb is None:
                with self._explained():
                    result = self._show_or_select(tokens, most_rows)
                yield result
                continue
            has_if_clause = bool(tokens.take("IF NOT EXISTS", "IF EXISTS"))
            tokens.take("TABLE")
            name = self._session.naming.resolve(tokens.dotted_name(), tokens.source_location)
            try:
                with self._explained():
                    yield _change_table(self._session.naming_first([name]), verb, name, has_if_clause, tokens)
            except Refused as refusal:
                raise Refused(f"{name} {self._mask().without_quotes(str(refusal), refusal.quotes)}") from None

    def _show_or_select(self, tokens: Tokens, most_rows: int | None) -> Result:
        if [token.value.upper() for token in tokens.tokens] == ["SHOW", "TABLES"]:
            return Result(show_tables(self._session))
        if tokens.take("DESCRIBE", "DESC"):
            return Result(describe(self._session, tokens))
        if tokens.word() not in ("SELECT", "WITH", "VALUES", "(", "FROM"):
            tokens.unsupported(
                " ".join(tokens.text.split()[:2]),
                "There are SELECT, SHOW TABLES, DESCRIBE, USE, CREATE, INSERT INTO, ALTER and DROP TABLE.",
            )
        session, text, line = self._session, tokens.text, tokens.source_location
        frame = session.query(text, line)
        positions = set() if session.show_sensitive else sensitive_positions(session, text, line)
        rows = (frame if most_rows is None else frame.limit(most_rows)).toArrow()
        return Result(with_masked_columns(rows, positions), [rows.column_names[each] for each in sorted(positions)])

    def _mask(self) -> Mask:
        """The mask for an error of the present statement, which may quote any table that the statement has opened."""
        session = self._session
        return NO_MASK if session.show_sensitive else mask_of_stored(session.lake, session.opened)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn an error of the engine, or a lost race to commit, into a short error for the user."""
        try:
            yield
        except (PySparkException, Py4JError) as error:
            message, mask = engine_message(error), self._mask()
            if literal := uncastable_literal(error):
                value, target_type = literal
                message = f"the value {value!r} cannot be cast to {target_type}."
            elif column := unknown_column(error):
                suggestion = nearest(column[-1], sorted(self._session.columns_read - {".".join(column)}))
                message = f"there is no column `{'.'.join(column)}`. {suggestion}".strip()
            elif mask:
                message = mask.without_quotes(with_plain_names(message), quotes_of(error))
            raise QualityError(f"The statement failed, and changed nothing: {message}") from error
        except CommitFailedError as error:
            raise Conflict("The table was changed by another writer meanwhile. Run the statement again.") from error


def _change_table(session: Session, verb: str, name: str, has_if_clause: bool, tokens: Tokens) -> str:
    """Run a CREATE, INSERT, ALTER or DROP. `has_if_clause` says that it has IF EXISTS or IF NOT EXISTS."""
    migrate(session.lake)
    if verb == "DROP TABLE" and tokens.sees("PURGE") and session.lake.has_log(name):
        record_catalogs(session.lake, name)
        return _drop(session, name, tokens)  # The table is not opened, so this works also if its log is damaged.
    exists = session.lake.open(name) is not None
    creates = verb.startswith("CREATE")
    if has_if_clause and creates and exists:
        return f"{name} exists already."
    if has_if_clause and not creates and not exists:
        return f"{name} does not exist."
    if creates:
        if name in session.views or tables_in_log(session.lake, name):
            raise Refused("is the name of a view or an event log. Choose another.")
        if exists and "REPLACE" not in verb:
            raise Refused("exists already. Use CREATE OR REPLACE TABLE to replace it.")
        record_catalogs(session.lake, name)
        return create_table(session, name, tokens)
    table = session.open(name)
    record_catalogs(session.lake, name)
    if verb == "ALTER TABLE":
        alter_table(session, table, tokens)
        return f"Altered {name}."
    if verb == "INSERT INTO":
        return insert_into(session, table, tokens)
    require_not_kept_by_pipeline(
        name, table, "To drop it with its progress all the same, end the statement with PURGE."
    )
    return _drop(session, name, tokens)


def _drop(session: Session, name: str, tokens: Tokens) -> str:
    tokens.take("PURGE")
    tokens.finish()
    record_drop(session.lake, name)
    session.lake.drop(name)
    return f"Dropped {name}."
