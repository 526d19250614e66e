"""Running an operation on tables in dependency order, and holding back the tables behind one that has failed."""

import contextlib
import graphlib
import threading
import traceback
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from medallion_assets.catalog.counts.caching import cache_row_counts
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.missing_inputs import missing_inputs, waiting_in_vain
from medallion_assets.catalog.lineage.upstream_tables import UpstreamTables
from medallion_assets.catalog.owners.ownership import ownership_of, refused_upstream
from medallion_assets.catalog.rule_history import RULE_RESULTS
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections.erasing.finishing import finish_erasure
from medallion_assets.model.events.names import is_known_log
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.masking.results import masked_outcome
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.refresh import refresh
from medallion_resources.delta.dry_run import dry_run_copy
from medallion_resources.engines.workers import Work, Workers
from medallion_resources.errors import STORAGE_ERRORS

# Follows a run's progress. It is called with None when a table starts, and with the outcome when the table ends.
# The calls come from the threads that update the tables, one call at a time.
Observer = Callable[[Node, Outcome | None], None]
_observing = threading.Lock()


class UserAssets(Protocol):
    """What an orchestrator knows of the user's own assets and checks around the pipeline. The lake records none of it.

    A "guard" is a blocking check of the user's own, such as one on the asset that downloads a table's files.
    """

    def upstream_versions(self, node: Node) -> str:
        """A text that changes whenever an asset of the user's that the table depends on gets new data."""

    def guard_in_the_way(self, node: Node) -> str | None:
        """A guard upstream that holds the table back, in words: "the check complete of download, which has failed"."""

    def guard_on(self, node: Node) -> str | None:
        """A guard on the table itself, in words."""

    def made_tables(self) -> Collection[str]:
        """The names of all tables that some asset makes: those of the user's own, and of the merged pipelines."""


class Runner:
    """Updates the tables of one run.

    A table is skipped, or "held back", while a table or guard upstream of it has failed, in this run or an earlier one.
    A caller with no orchestrator gives no `user_assets`.
    """

    def __init__(self, run: Run, user_assets: UserAssets | None = None, observer: Observer | None = None) -> None:
        self._run = run
        self._user_assets = user_assets
        self._observer = observer

    def refresh(
        self, node: Node, is_in_run: Callable[[str], bool], full_refresh: bool = False, partitions: Sequence[str] = ()
    ) -> Outcome:
        """Bring one table up to date, for a caller that goes through the tables itself, as Dagster does.

        `is_in_run` says of a table's name whether the run covers that table too. If the run goes on from a bronze
        table to one that needs the engine, the engine starts while the files are being loaded.
        """
        pipeline = self._run.pipeline
        readers = pipeline.downstream([node.name])[1:] if node.name in pipeline.bronze else []
        derives_next = any(map(is_in_run, readers))
        upstream_versions = self._upstream_versions(node)
        operation = partial(refresh, self._run, node, full_refresh, upstream_versions, derives_next, partitions)
        outcome = self._unless_held_back(self._run, node, operation, self._failed_guard(node))
        if outcome.status == "updated":
            cache_row_counts(self._run.lake, node)
        return outcome

    def run_in_order(self, recovery: Recovery) -> Generator[tuple[Node, Outcome], None, None]:
        """Apply the recovery to its own tables and refresh the others in its scope, each after its inputs.

        Tables that do not depend on each other are updated side by side.
        Yields each table's outcome as soon as the table ends. A dry run works on a copy of the tables, which is deleted
        when the generator ends or is closed. An erasure that has left values anywhere in the lake ends by raising
        `UnfinishedErasure`.
        """
        scope = recovery.scope(self._run.pipeline, self._run.lake)
        if recovery.runs_on_a_copy:
            with _on_a_copy(self._run, scope) as dry_run:
                yield from self._in_order(dry_run, recovery, scope)
        else:
            yield from self._in_order(self._run, recovery, scope)

    def _in_order(self, run: Run, recovery: Recovery, scope: Sequence[str]) -> Iterator[tuple[Node, Outcome]]:
        # For each table whose readers have to wait: what they wait for, in words.
        obstacles: dict[str, str] = {}
        failed = set()

        def inherited_obstacle(name: str) -> str | None:
            return next((obstacles[parent] for parent in run.pipeline.parents(name) if parent in obstacles), None)

        def update(node: Node) -> Outcome:
            if recovery.ignores_failures_upstream and node.name in recovery.tables:
                return self._observed(run, node, partial(recovery.apply, run, node, ""))
            operation = partial(recovery.apply, run, node, self._upstream_versions(node))
            obstacle = inherited_obstacle(node.name) or self._failed_guard(node)
            return self._unless_held_back(run, node, operation, obstacle)

        # Today's inputs do not say where rows have gone in the past. The scope's own order does.
        order = _one_by_one(scope) if recovery.takes_out_rows else _after_inputs(run.pipeline, scope)
        with contextlib.closing(_side_by_side(run, order, update)) as ended:
            for node, outcome in ended:
                if outcome.status == "failed":
                    failed.add(node.name)
                    obstacles[node.name] = f"{node.name}, where the {outcome.operation.replace('_', ' ')} failed"
                elif inherited := inherited_obstacle(node.name):
                    obstacles[node.name] = inherited
                elif outcome.status == "updated" and not recovery.dry_run and (guard := self._guard_on(node)):
                    obstacles[node.name] = f"{guard}, which the next run evaluates"
                yield node, outcome
        if recovery.operation == "erase" and recovery.tables[0] not in failed:
            finish_erasure(run, recovery.tables[0])

    def _unless_held_back(
        self, run: Run, node: Node, operation: Callable[[], Outcome], obstacle: str | None
    ) -> Outcome:
        """Perform the operation, unless the table has to wait for a failed table upstream or for the `obstacle`."""
        with contextlib.suppress(*STORAGE_ERRORS):  # The operation meets the same error, and reports it.
            if failed := UpstreamTables(run.pipeline, run.lake).failed_before(node.name):
                obstacle = f"{failed}, which has failed"
            if refused := refused_upstream(run.lake, run.pipeline, node.name):
                obstacle = f"{refused}, which belongs to another pipeline"
            if node.name in ownership_of(run.lake, run.pipeline).refused:
                obstacle = None  # The operation is refused, and names the owner.
        if obstacle:
            skipped = Outcome(node.name, "skipped", message=f"waiting for {obstacle}", is_held_back=True)
            return self._observed(run, node, lambda: skipped)
        return self._observed(run, node, lambda: self._naming_missing_inputs(node, operation()))

    def _naming_missing_inputs(self, node: Node, outcome: Outcome) -> Outcome:
        """The outcome, as held back if the table waits for an input that nothing is going to make.

        That is not a failure of the table, so no sensor tries it again. It is launched once the input exists.
        """
        if outcome.status != "skipped":
            return outcome
        lake, pipeline = self._run.lake, self._run.pipeline
        made_elsewhere = self._user_assets.made_tables() if self._user_assets else ()
        if missing := missing_inputs(lake, pipeline, node, made_elsewhere):
            return replace(outcome, message=waiting_in_vain(lake, pipeline, missing), is_held_back=True)
        return outcome

    def _observed(self, run: Run, node: Node, operation: Callable[[], Outcome]) -> Outcome:
        """Perform the operation, and return its outcome with sensitive values masked.

        Every outcome leaves the service here. Only the observer gets those values, and only if the user has asked.
        """
        self._tell_observer(node, None)
        try:
            outcome = operation()
        except Exception as error:
            if not mask_of(run.lake, node):
                raise
            outcome = _internal_error(node, error)
        masked = masked_outcome(node, outcome, mask_of(run.lake, node))
        self._tell_observer(node, outcome if run.show_sensitive else masked)
        return masked

    def _tell_observer(self, node: Node, outcome: Outcome | None) -> None:
        if self._observer:
            with _observing:
                self._observer(node, outcome)

    def _upstream_versions(self, node: Node) -> str:
        return self._user_assets.upstream_versions(node) if self._user_assets else ""

    def _failed_guard(self, node: Node) -> str | None:
        return self._user_assets.guard_in_the_way(node) if self._user_assets else None

    def _guard_on(self, node: Node) -> str | None:
        return self._user_assets.guard_on(node) if self._user_assets else None


def _internal_error(node: Node, error: Exception) -> Outcome:
    """A fault of ours as an outcome. If it were raised, its text and that of its causes would be logged unmasked."""
    stack = "".join(traceback.format_tb(error.__traceback__))
    message = f"{node.name} failed with an internal error in medallion-assets:\n{stack}{type(error).__name__}: {error}"
    return Outcome(node.name, "failed", message=message, quotes=[str(error)])


def goes_last(pipeline: Pipeline, node: Node) -> bool:
    """Whether the table reads an event log or the rule history. It runs last and alone, to see the rest of the run."""
    return any(name == RULE_RESULTS or is_known_log(name, pipeline.bundles) for name in node.inputs)


def _one_by_one(scope: Sequence[str]) -> dict[str, Collection[str]]:
    """For each table of the scope, the table before it."""
    return {name: scope[max(0, n - 1) : n] for n, name in enumerate(scope)}


def _after_inputs(pipeline: Pipeline, scope: Sequence[str]) -> dict[str, Collection[str]]:
    """For each table of the scope, the nearest tables upstream that are in the scope too."""
    in_scope = set(scope)
    nearest: dict[str, set[str]] = {}
    for name in pipeline.nodes:
        nearest[name] = set()
        for parent in pipeline.parents(name):
            nearest[name] |= {parent} if parent in in_scope else nearest.get(parent, set())
    return {name: nearest[name] for name in scope}


def _side_by_side(
    run: Run, waits_for: Mapping[str, Collection[str]], update: Callable[[Node], Outcome]
) -> Generator[tuple[Node, Outcome], None, None]:
    """Update each table after the tables that it waits for have been yielded. Closing this interrupts the updates."""

    def perform(node: Node) -> tuple[Node, Outcome]:
        return node, update(node)

    order = graphlib.TopologicalSorter(waits_for)
    order.prepare()
    positions = {name: n for n, name in enumerate(waits_for)}
    with Workers[tuple[Node, Outcome]](run.width) as workers:
        while order.is_active():
            for name in order.get_ready():
                node = run.pipeline.nodes[name]
                is_last = goes_last(run.pipeline, node)
                priority = -positions[name] - (len(positions) if is_last else 0)
                workers.add(Work(partial(perform, node), is_last, priority))
            for node, outcome in workers.advance():
                yield node, outcome
                order.done(node.name)


@contextlib.contextmanager
def _on_a_copy(run: Run, written: Collection[str]) -> Iterator[Run]:
    """The same run in a lake that has copies of the `written` tables. It reads all other tables where they are."""
    nodes = run.pipeline.nodes

    def stores_of(names: Collection[str]) -> list[str]:
        # Tables downstream are copied first. If another run commits meanwhile, no copy has then read more of its
        # input than the copy of that input holds.
        stores: list[str] = []
        for node in (nodes[name] for name in reversed(nodes) if name in names):
            stores += [*node.stores, node.quarantine_name, node.fixes_name]
        return stores

    # The ids of another pipeline's rows are in the ledgers of its bronze tables.
    behind_external = [
        each for name in run.pipeline.external for each in state_of(run.lake.open(name)).progress.upstream
    ]
    lineage = Lineage(run.lake)
    recorded = [name for table in lineage.tables for name in (*lineage.stores(table), *lineage.reads(table))]
    read = dict.fromkeys([*stores_of(nodes), *run.pipeline.external, *behind_external, *recorded])
    with dry_run_copy(run.lake, dict.fromkeys(stores_of(written)), read) as lake:
        yield replace(run, lake=lake, is_dry=True)
