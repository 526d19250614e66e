"""The loop of continuous mode. It finds the tables that have work, updates them, and waits for more."""

import contextlib
import threading
import time
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.service.continuous.file_events import FileEvents
from medallion_assets.service.continuous.followed import FollowedTable
from medallion_assets.service.continuous.memory import MemoryGrowth
from medallion_assets.service.continuous.polling import pollings
from medallion_assets.service.continuous.tries import may_pass
from medallion_assets.service.continuous.upkeep import Upkeep
from medallion_assets.service.recovery import Recovery
from medallion_assets.service.runner import Observer, Runner, UserAssets
from medallion_resources.errors import ResourceError

_IDLE_ROUND_SECONDS = 1.0


class EngineLost(ResourceError):
    """The engine no longer answers, as when its JVM has died. Only a new process gets a new one."""


@dataclass(frozen=True)
class Round:
    """One pass over the tables. `outcomes` has each table that was tried, after its inputs. It is empty when idle."""

    outcomes: Sequence[tuple[Node, Outcome]] = ()
    # A sentence for each failure of the loop's maintenance since the last round. Updates go on all the same.
    maintenance_errors: Sequence[str] = ()


def run_continuously(
    run: Run,
    tables: Collection[str],
    stop: threading.Event,
    user_assets: UserAssets | None = None,
    observer: Observer | None = None,
) -> Generator[Round, None, None]:
    """Keep the `tables` up to date until `stop` is set. Yields each round, and an empty one about once a second.

    `run` should be an automatic one, so that files settle. A table that fails does not end the loop: the table is
    tried again when its input changes, or after a pause if the failure may pass. Each table behind it is reported
    once, as held back. If the engine dies, `EngineLost` is raised, and the caller has to start a new process.
    The same goes if the rounds end although `stop` is not set: Sail has then kept too much memory (see `memory.py`).

    The loop maintains its tables between rounds. It runs none of the user's own assets and checks, so leave out the
    tables behind a table that has a guard.
    """
    with contextlib.closing(FileEvents(run, tables)) as events:
        run = replace(run, is_continuous=True, renamed_files=events.watches)
        yield from _rounds(run, tables, stop, events, user_assets, observer)


def _rounds(
    run: Run,
    tables: Collection[str],
    stop: threading.Event,
    events: FileEvents,
    user_assets: UserAssets | None,
    observer: Observer | None,
) -> Iterator[Round]:
    runner = Runner(run, user_assets, observer)
    polling = pollings(run, tables)
    followed = {
        name: FollowedTable(run, node, polling[name], user_assets)
        for name, node in run.pipeline.nodes.items()
        if name in tables
    }
    uses_engine = any(name in followed for name in run.pipeline.derived)
    if uses_engine:
        _ = run.engine.spark  # The first file does not have to wait for the engine to start.

    upkeep, memory = Upkeep(run, tables), MemoryGrowth()
    last_yield = time.monotonic()
    while not stop.is_set():
        outcomes = _update_due_tables(run, runner, followed, stop)
        if outcomes or time.monotonic() - last_yield >= _IDLE_ROUND_SECONDS:
            yield Round(outcomes)
            last_yield = time.monotonic()
        if any(may_pass(outcome) for _, outcome in outcomes):
            run.lake.forget_opened_tables()
            if uses_engine:
                _require_engine(run)
        if outcomes and run.engine.is_sail and memory.is_excessive_after_round():
            # The next process counts its rounds from 0, and may end as well before maintenance is due.
            yield Round(maintenance_errors=upkeep.whole_pass())
            return
        if errors := upkeep.after_round(has_updated=any(outcome.status == "updated" for _, outcome in outcomes)):
            yield Round(maintenance_errors=errors)
        wake_at = min([last_yield + _IDLE_ROUND_SECONDS, *(table.next_look for table in followed.values())])
        for name in events.wait(wake_at - time.monotonic()):
            followed[name].look_soon()


def _update_due_tables(
    run: Run, runner: Runner, followed: Mapping[str, FollowedTable], stop: threading.Event
) -> list[tuple[Node, Outcome]]:
    """Try each table that has work, at most once.

    This goes in waves. A wave has the due tables that do not depend on each other. Whether their readers have work is
    known only afterwards, so the readers are looked at for the next wave.
    """
    _look_at_causes_too(run, followed)
    outcomes = []
    undecided = list(followed)
    while undecided and not stop.is_set():
        wave: set[str] = set()
        behind_wave: list[str] = []
        for name in undecided:
            if any(parent in wave or parent in behind_wave for parent in run.pipeline.parents(name)):
                behind_wave.append(name)
            elif followed[name].is_due():
                wave.add(name)
        if not wave:
            break
        for node, outcome in runner.run_in_order(Recovery.refreshing(run.pipeline, wave)):
            followed[node.name].record(outcome)
            outcomes.append((node, outcome))
        for name in behind_wave:
            if wave.intersection(run.pipeline.parents(name)):
                followed[name].look_soon()
        undecided = behind_wave
    return outcomes


def _look_at_causes_too(run: Run, followed: Mapping[str, FollowedTable]) -> None:
    """With a stopped table, look at the stopped tables upstream of it. Those are then seen to resume first."""
    now = time.monotonic()
    about_to_look = [name for name, table in followed.items() if table.is_stopped and table.next_look <= now]
    for name in run.pipeline.upstream(about_to_look):
        if name in followed and followed[name].is_stopped:
            followed[name].look_soon()


def _require_engine(run: Run) -> None:
    try:
        run.engine.spark.range(1).collect()
    except Exception as error:  # Py4J, gRPC and sockets each have errors of their own.
        raise EngineLost(f"The engine {run.engine} no longer answers.") from error
