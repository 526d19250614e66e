"""Doing the same Arrow work on each of some Parquet files: in this process, or on a cluster's executors.

The work is one function of one file, so the result is the same in both places. The executors get it when the engine is
a cluster and there is enough to read to pay for a Spark job.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.engines.engine import Engine
from medallion_resources.engines.executors import map_on_executors
from medallion_resources.storage.location import Location

# Values are rows times columns. Arrow needs about as long for this many as a cluster does to start a job.
_FEWEST_VALUES_FOR_A_JOB = 20_000_000
_VALUES_PER_TASK = 2_000_000
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Failure:
    """The work on a file has raised an error on an executor. The error's text may quote a row, so it is left out."""

    error_type: str


def map_files(
    engine: Engine | None,
    work: Callable[[StagedFile], _Result],
    files: Sequence[StagedFile],
    columns: Sequence[str] | None = None,
) -> list[_Result]:
    """Return the result of `work` for each file, in order. `columns` are those that it reads, by default all.

    `work` and its results have to be fit for `map_on_executors`. If it fails for a file on an executor, it is called
    again here, so that a damaged file gives the same error as on one machine.
    """
    values = sum(file.rows * (file.footer.num_columns if columns is None else len(columns)) for file in files)
    if not (engine and values and is_worth_a_job(engine, values)):
        return [work(file) for file in files]

    def attempt(location: Location) -> _Result | _Failure:
        try:
            return work(StagedFile.at(location))
        except Exception as error:
            return _Failure(type(error).__name__)

    tasks = min(len(files), math.ceil(values / _VALUES_PER_TASK))
    results = map_on_executors(engine, attempt, [file.location for file in files], tasks)
    if failures := [result for result in results if isinstance(result, _Failure)]:
        logging.getLogger(__name__).warning(
            f"The executors failed on {len(failures)} of {len(files)} files with {failures[0].error_type}, so the "
            "driver reads those. Check that Python on the executors can read and write the lake."
        )
    return [work(file) if isinstance(result, _Failure) else result for file, result in zip(files, results, strict=True)]


def is_worth_a_job(engine: Engine, values: int) -> bool:
    return engine.distributed and values >= _FEWEST_VALUES_FOR_A_JOB
