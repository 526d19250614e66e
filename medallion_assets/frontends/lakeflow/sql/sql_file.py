"""Reading one SQL file of a pipeline, statement by statement. A SET or a USE holds for the rest of that file."""

import re
from dataclasses import replace

from medallion_assets.analysis.sql.tokens import Tokens, fill, statement_texts
from medallion_assets.frontends.lakeflow.project import databricks_only
from medallion_assets.frontends.lakeflow.project.declarations import Declarations
from medallion_assets.frontends.lakeflow.project.naming import Naming, name_parts
from medallion_assets.frontends.lakeflow.project.sources import Configuration, Script
from medallion_assets.frontends.lakeflow.sql.json_paths import without_json_paths
from medallion_assets.frontends.lakeflow.sql.statements import Scope, parse
from medallion_assets.model.source_location import SourceLocation
from medallion_assets.model.tables import RESCUED_DATA
from medallion_quality.errors import DefinitionError

_SET = re.compile(r"""SET\s+(?P<quote>[`'"]?)(?P<key>[\w.:-]+)(?P=quote)\s*(=\s*(?P<value>.*))?""", re.I | re.DOTALL)


def read_sql(script: Script, scope: Scope, configuration: Configuration, declared: Declarations) -> None:
    """Add the script's tables, views and flows to `declared`. A wrong statement is noted there as a problem."""
    for text, location in statement_texts(script.text, SourceLocation(script.file, 1)):
        with declared.recording_problems(location):
            if re.match(r"SET\b", text, re.IGNORECASE):
                configuration = with_setting(configuration, text)
                continue
            tokens = Tokens.of(fill(text, configuration.values, location), location)
            declared.names_rescued_data |= any(token.value.lower() == RESCUED_DATA for token in tokens.tokens)
            if tokens.take("USE"):
                scope = replace(scope, naming=naming_after_use(scope.naming, tokens))
                continue
            databricks_only.require_none(tokens.source)
            for each in parse(Tokens.of(without_json_paths(tokens), location), scope):
                settings, interval = configuration.spark_settings, configuration.trigger_interval
                declared.add(replace(each, settings=settings, trigger_interval=interval))


def with_setting(configuration: Configuration, text: str) -> Configuration:
    """Return the configuration after `SET name = value`. The value is all that follows `=`, without its quotes."""
    if not (setting := _SET.fullmatch(text)):
        raise DefinitionError(f"{' '.join(text.split()[:3])} is not supported. Write SET name = value.")
    if setting["value"] is None:
        return configuration
    value = re.sub(r"""^([`'"])(.*)\1$""", r"\2", setting["value"], flags=re.DOTALL)

    def filled(use: re.Match[str]) -> str:
        if use[1] not in configuration.values:
            raise DefinitionError(f"the parameter {use[0]} has no value. Give one with --param {use[1]}=….")
        return configuration.values[use[1]]

    return configuration.with_value(setting["key"], re.sub(r"\$\{\s*([^}]*?)\s*\}", filled, value))


def naming_after_use(naming: Naming, tokens: Tokens) -> Naming:
    """Return the naming after USE CATALOG or USE SCHEMA. `tokens` are those after USE."""
    is_catalog = len(tokens) > 1 and tokens.take("CATALOG", "SCHEMA", "DATABASE") == "CATALOG"
    parts = name_parts(tokens.string()) if tokens.sees_string() else list(tokens.dotted_name())
    tokens.finish()
    if is_catalog:
        return naming.using_catalog(".".join(parts))
    if len(parts) > 1:
        naming = naming.using_catalog(".".join(parts[:-1]))
    return naming.using("".join(parts[-1:]))
