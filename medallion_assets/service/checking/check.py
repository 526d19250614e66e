"""`medallion check`: analyse every query and rule on empty DataFrames, and write nothing."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyspark.errors import ArithmeticException, PySparkException

from medallion_assets.catalog.events import event_log
from medallion_assets.catalog.events.finding import is_event_log
from medallion_assets.catalog.integrity import require_intact
from medallion_assets.catalog.layout.columns import shown
from medallion_assets.catalog.lineage.missing_inputs import describe_missing, is_missing
from medallion_assets.catalog.owners.ownership import ownership_of
from medallion_assets.catalog.renames.old_names import renamed_to
from medallion_assets.catalog.renames.renaming import preview_rename
from medallion_assets.frontends.yaml_files import COLUMNS_FILE
from medallion_assets.model.errors import Refused
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.source_location import raised_at
from medallion_assets.service.checking import findings
from medallion_assets.service.checking.checker import Checker
from medallion_assets.service.checking.columns_file import Listing
from medallion_assets.service.checking.findings import Finding
from medallion_assets.service.checking.refresh_notes import unknown_dependency_note, why_recomputed
from medallion_assets.service.checking.sources import Sources
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.update.error_messages import explain
from medallion_assets.update.marks.misspelled import describe_misspelled_marks
from medallion_quality.engine_errors import engine_message
from medallion_quality.errors import QualityError
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.errors import DamagedTable, ResourceError

_FROM_FILE = f"its columns are taken from {COLUMNS_FILE}"
# The errors that a table would also have with rows.
_FAULTS = (Refused, ResourceError, QualityError, PySparkException, NameError, AttributeError, ImportError)


def check_pipeline(
    pipeline: Pipeline,
    lake: Lake,
    engine: Engine,
    made_elsewhere: Sequence[str] = (),
    show_sensitive: bool = False,
    listing: Listing | None = None,
) -> Iterator[Finding]:
    """Yield a finding for each table of the pipeline, in order, and for each input or view that needs one.

    `made_elsewhere` names tables that other Dagster assets will create, so that their absence is no error. `listing` is
    what the columns file has, and gives the columns of the sources that have no data here.
    """
    sources = Sources(pipeline, lake, listing or {})
    checker = Checker(sources, engine)
    for name in [*pipeline.external, *pipeline.quarantines]:
        yield from _check_input(name, sources, checker, made_elsewhere)
    ownership = ownership_of(lake, pipeline)
    for node in pipeline.nodes.values():
        if node.name in ownership.refused:
            yield Finding(node.name, ownership.refusal(node.name))
            continue
        for warning in dict.fromkeys(warning for flow in node.flows for warning in flow.warnings):
            yield Finding(node.name, warning=warning)
        try:
            yield from _check_table(node, sources, checker, show_sensitive)
        except Exception as error:
            yield _finding_of(node, error)
        # A table that could not be sampled or opened has been reported above.
        with contextlib.suppress(*_FAULTS):
            if difference := sources.difference(node.name):
                yield Finding(node.name, difference=difference)
        # The columns of a table whose function needs rows can be listed, so that the tables behind it are checked.
        if node.table.flows and node.name not in checker.schemas and (listed := sources.columns_in_file(node.name)):
            checker.schemas[node.name] = listed.schema
    for view in pipeline.unread_views:
        yield Finding(view.name, unchecked=findings.unread_view())


def _check_input(name: str, sources: Sources, checker: Checker, made_elsewhere: Sequence[str]) -> Iterator[Finding]:
    """Give the checker the columns of an external input or a quarantine, and yield what is wrong with that table."""
    pipeline, lake = sources.pipeline, sources.lake
    if stored := lake.open(name):
        stored.require_files_intact()
        checker.schemas[name] = shown(stored.schema)
        if difference := sources.difference(name):
            yield Finding(name, difference=difference)
        return
    if is_event_log(lake, pipeline, name):
        checker.schemas[name] = event_log.SCHEMA
        return
    if new_name := renamed_to(lake, name):
        yield Finding(name, f"{name} is read, but has been renamed to {new_name}. Read it under that name.")
        return
    if listed := sources.columns_in_file(name):
        checker.schemas[name] = listed.schema
    may_come_later = name in pipeline.outside or name in pipeline.quarantines or name in made_elsewhere
    # A clean checkout has no tables at all. Once the lake has some, a run there would miss the input too.
    is_clean_checkout = listed is not None and not lake.tables()
    if not (may_come_later or is_clean_checkout) and is_missing(lake, pipeline, name):
        message = f"{pipeline.with_catalog(name)} is read, but neither defined nor in the lake."
        message += f" {describe_missing(lake, pipeline, name)}"
        if not lake.tables():
            message += f" To check without a lake, list its columns in {COLUMNS_FILE}."
        yield Finding(name, message)
    elif listed:
        yield Finding(name, note=_FROM_FILE)
    elif name in sources.names:
        yield Finding(name, unchecked=findings.without_columns(f"there is no Delta table yet at {lake.location(name)}"))


def _check_table(node: Node, sources: Sources, checker: Checker, show_sensitive: bool) -> Iterator[Finding]:
    """Yield the findings of one table. A fault that stops its analysis is raised."""
    lake = sources.lake
    renaming = preview_rename(lake, sources.pipeline, node)
    require_intact(lake, node)
    with checker.engine.using(node.table.spark_settings):
        unchecked = checker.check(node)
    sample = sources.samples.get(node.name)
    if unchecked and sample:
        reason = mask_of(lake, node, show_sensitive).without_quotes(unchecked.reason, sample.quotes)
        unchecked = replace(unchecked, reason=reason)
    if sample and sample.warning:
        yield Finding(node.name, warning=sample.warning)
    if node.name in checker.schemas:
        for message in describe_misspelled_marks(node, checker.schemas[node.name].names):
            yield Finding(node.name, message)
    notes = [why_recomputed(node), unknown_dependency_note(node) or checker.refreshes.get(node.name)]
    notes += [renaming, checker.alterations.get(node.name)]
    if node.name in checker.taken_from_file:
        notes.append(_FROM_FILE)
    yield Finding(node.name, unchecked=unchecked, note="; ".join(filter(None, notes)))


def _finding_of(node: Node, error: Exception) -> Finding:
    """The finding for what a table's analysis has raised: a fault, unless the lack of rows may be the cause."""
    if isinstance(error, DamagedTable):
        return Finding(node.name, str(error))
    if isinstance(error, ArithmeticException) and any(flow.function for flow in node.table.flows):
        cause = engine_message(error)  # It may have divided by a count of the rows, and there are none.
    elif isinstance(error, _FAULTS):
        return Finding(node.name, explain(node, error)[0])
    else:
        cause = f"{type(error).__name__}: {error}"
    place = raised_at(error) or node.table.source_location
    return Finding(node.name, unchecked=findings.failing_without_rows(node.name, f"{place}: {cause}"))
