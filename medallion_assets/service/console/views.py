"""CREATE VIEW in `medallion sql`. A view is not stored in the lake, and lasts until the command ends."""

from medallion_assets.analysis.sql.tokens import Tokens
from medallion_assets.model.errors import Refused
from medallion_assets.service.console.session import Session

VERBS = [f"CREATE{replace}{kind} VIEW" for replace in ("", " OR REPLACE") for kind in ("", " TEMP", " TEMPORARY")]


def create_view(session: Session, verb: str, tokens: Tokens) -> tuple[Session, str]:
    """Return the session with the view, and a line on what was done. `tokens` are those after the `verb`."""
    has_if_clause = tokens.take("IF NOT EXISTS")
    if "TEMP" in verb:
        name = tokens.name().lower()
    else:
        name = session.naming.resolve(tokens.dotted_name(), tokens.source_location)
        if session.lake.has_log(name):
            raise Refused(f"{name} is a table. Give the view another name.")
    tokens.expect("AS")
    if name in session.views and has_if_clause:
        return session, f"{name} exists already."
    if name in session.views and "REPLACE" not in verb:
        raise Refused(f"{name} exists already. Use CREATE OR REPLACE to replace it.")
    session.query(tokens.text, tokens.source_location)  # This raises any error in the query now.
    with_view = session.with_view(name, tokens.text, tokens.source_location)
    return with_view, f"Created the view {name}. It lasts until this command ends."
