"""Examples of the rows that broke a rule, and hints on the values that did not convert to their column's type.

Both are read from the staged files that hold the validated rows. They go into check results and error messages.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from medallion_assets.analysis.branches import Branch
from medallion_assets.analysis.trace import FILE
from medallion_assets.update.validation.staging import UNCONVERTED
from medallion_assets.update.validation.validated_rows import StagedRows
from medallion_quality.contracts.contract import Column
from medallion_quality.profiling.hints import hint
from medallion_quality.profiling.lakeflow_hints import query_hint, reader_hint
from medallion_quality.python_values import python_rows
from medallion_quality.rules.check_result import CheckResult
from medallion_quality.rules.rule import Rule
from medallion_quality.samples import plain
from medallion_quality.spelling import visible
from medallion_resources.delta.protocol.file_jobs import map_files
from medallion_resources.delta.protocol.files import StagedFile
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.column_names import FILE_PATH, PROVENANCE

_SAMPLES_PER_RULE = 3
# A hint is worked out from at most this many different texts of a column.
_MOST_DISTINCT_TEXTS = 2000


def add_samples(stage: StagedRows, file: StagedFile, wanted: list[tuple[Rule, CheckResult]]) -> None:
    """Give the result of each `wanted` rule up to three of the rows in this file that broke the rule."""
    if not wanted:
        return
    for batch in file.batches():
        for rule, result in wanted:
            failed_rows = stage.validated.rule_results.breaking_rows(batch, rule, _SAMPLES_PER_RULE)
            for row in python_rows(failed_rows):
                result.samples.append(_sample(row, stage.validated.branches))
        wanted = [(rule, result) for rule, result in wanted if not result.samples]
        if not wanted:
            return


def _sample(row: dict[str, Any], branches: Sequence[Branch]) -> dict[str, Any]:
    """A staged row as an example: its landed "file", its source row as "input" if that is known, and its "output"."""
    source_row = None
    for branch in branches:
        if row.get(branch.source):
            source_row = branch.source_row.values(row[branch.source])
            break
    sample = {"file": (source_row or row).get(FILE_PATH) or row.get(FILE)}
    if source_row:
        sample["input"] = plain({name: value for name, value in source_row.items() if name not in PROVENANCE})
    sample["output"] = plain({name: row[name] for name in visible(list(row)) if name not in PROVENANCE})
    return sample


def conversion_hints(engine: Engine, stage: StagedRows, files: Sequence[StagedFile]) -> list[tuple[Column, str]]:
    """For each column of the contract that has values in these files which did not convert: advice for the user."""
    contract = stage.validated.contract
    columns = contract.columns if contract else ()
    failures, distinct_texts = _unconverted_texts(engine, files, len(columns))
    all_files = [*stage.kept, *stage.rejected]
    rows = sum(file.rows for file in all_files)
    hints = []
    for position, column in enumerate(columns):
        if not (failures[position] and column.kind):
            continue
        texts = distinct_texts[position]
        if column.reader:
            hints.append((column, reader_hint(texts, failures[position], column.kind, column.reader)))
        elif contract and not contract.takes_options:
            hints.append((column, query_hint(texts, failures[position], column.kind)))
        else:
            any_converted = sum(file.nulls(column.name) for file in all_files) < rows
            hints.append((column, hint(texts, failures[position], column.kind, column.options, any_converted)))
    return hints


def _unconverted_texts(
    engine: Engine, files: Sequence[StagedFile], column_count: int
) -> tuple[Counter[int], list[list[str]]]:
    """By each column's position: how many values did not convert, and their different texts in the order found."""
    failures: Counter[int] = Counter()
    distinct_texts: list[list[str]] = [[] for _ in range(column_count)]
    files = [file for file in files if file.has([UNCONVERTED])]
    by_file = map_files(engine, lambda file: _unconverted_texts_in(file, column_count), files, [UNCONVERTED])
    for failures_in_file, texts_in_file in by_file:
        failures += failures_in_file
        distinct_texts = list(map(_with_new_texts, distinct_texts, texts_in_file))
    return failures, distinct_texts


def _unconverted_texts_in(file: StagedFile, column_count: int) -> tuple[Counter[int], list[list[str]]]:
    """What `_unconverted_texts` returns, for one file."""
    failures: Counter[int] = Counter()
    distinct_texts: list[list[str]] = [[] for _ in range(column_count)]
    for batch in file.batches([UNCONVERTED]):
        # Each row that failed has an array, with the text at the position of each column that did not convert.
        arrays = batch.column(0).drop_null()
        if not len(arrays):
            continue
        for position, seen in enumerate(distinct_texts):
            texts = pc.list_element(arrays, position).drop_null()
            failures[position] += len(texts)
            if len(seen) < _MOST_DISTINCT_TEXTS:
                distinct_texts[position] = _with_new_texts(seen, texts.unique()[:_MOST_DISTINCT_TEXTS].to_pylist())
    return failures, distinct_texts


def _with_new_texts(seen: list[str], texts: list[str]) -> list[str]:
    return list(dict.fromkeys([*seen, *texts]))[:_MOST_DISTINCT_TEXTS]
