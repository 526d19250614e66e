"""Refuses, while a project is loaded, the SQL functions that only Databricks has, such as `ai_query`."""

import re

from medallion_quality.errors import DefinitionError
from medallion_quality.plan_text import TEXT_OR_COMMENT

_CALL = re.compile(
    r"""(?<![\w.])(
        ai_(analyze_sentiment|classify|extract|fix_grammar|forecast|gen|generate_text|mask|parse_document|query
            |similarity|summarize|translate)
      | vector_search | h3_\w+ | http_request | remote_query
      | (try_)?secret | list_secrets | is_member | is_account_group_member | current_recipient | current_metastore
      | read_(kinesis|pubsub|pulsar|statestore|state_metadata) | table_changes | cloud_files_state
    )\s*\(""",
    re.IGNORECASE | re.VERBOSE,
)


def require_none(sql: str) -> None:
    """Raise an error if the SQL calls any of these functions. Strings and comments are not searched."""
    names = dict.fromkeys(call[1].lower() for call in _CALL.finditer(re.sub(TEXT_OR_COMMENT, " ", sql)))
    if names:
        listed = ", ".join(f"{name}()" for name in names)
        raise DefinitionError(f"{listed} can be run only on Databricks.")
