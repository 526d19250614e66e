"""A table's contract as a guide for a supplier of files: how to deliver one, its columns, and the rules in words."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyspark.sql import types as T

from medallion_assets.analysis.resolving import resolver_for
from medallion_assets.catalog.state import state_of
from medallion_assets.ingest.readers import reader_of
from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.tables import FileTypes
from medallion_assets.service.suppliers.delivery import Instruction, instructions_for
from medallion_assets.service.suppliers.problems import problem_of
from medallion_assets.service.suppliers.report import Problem
from medallion_assets.service.suppliers.scope import way_to
from medallion_quality.contracts.contract import Column, Contract
from medallion_quality.contracts.spellings import Spelling, spellings_of
from medallion_quality.resolver import Resolver
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.wording import Wording, columns_of, type_in_words
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import STORAGE_ERRORS
from medallion_resources.sources.column_names import PROVENANCE
from medallion_resources.sources.spark_rules import RECORD_TEXT


@dataclass(frozen=True)
class ColumnGuide:
    """One column, under the `names` that a file may give it. `rules` are those that are about this column alone."""

    names: Sequence[str]
    comment: str | None
    type: str
    remarks: Sequence[str]
    spellings: Sequence[Spelling]
    rules: Sequence[Problem]


@dataclass(frozen=True)
class Guide:
    """`deliveries` has the instructions for each source of files. `other_rules` are about several columns, or all."""

    table: str
    description: str | None
    deliveries: dict[str, Sequence[Instruction]]
    columns: Sequence[ColumnGuide]
    other_rules: Sequence[Problem]


def guide_to(pipeline: Pipeline, node: Node, lake: Lake) -> Guide:
    """The guide to the files behind a table, with the rules of every table that their rows pass on the way to it."""
    way = way_to(pipeline, node)
    sources = [each for each in way if each.file_source]
    resolver = resolver_for({header: column for each in sources for header, column in _headers(each, lake).items()})
    in_files = [name for name in dict.fromkeys(resolver.headers.values()) if name not in (*PROVENANCE, RECORD_TEXT)]
    contract = _first_contract(way) or Contract(tuple(Column(name, None) for name in in_files))
    columns = [each for each in (*contract.columns, *contract.patterns) if each.name not in PROVENANCE]
    names = {column.name.lower(): _names_in_files(column, in_files, resolver) for column in columns}
    wording = Wording(
        {each.name.lower(): each.kind for each in columns}, {name: each[0] for name, each in names.items()}
    )

    by_column: dict[str | None, list[Problem]] = {}
    for each in way:
        for rule in filter(_concerns_suppliers, each.checks.values()):
            about = columns_of(rule)
            column = resolver.find(about[0], names) if len(about) == 1 else None
            is_always_met = column and rule.converted_column and wording.types[column] in (None, T.StringType())
            if not is_always_met:
                by_column.setdefault(column, []).append(problem_of(each, rule, wording))
    guides = [
        ColumnGuide(
            names[column.name.lower()],
            column.comment,
            type_in_words(column.kind) if column.kind else "",
            [*_remarks(column, contract, in_files, resolver, pipeline.timezone)],
            spellings_of(column),
            by_column.get(column.name.lower(), []),
        )
        for column in columns
    ]
    deliveries = {each.table.loads_for or each.name: [*instructions_for(each)] for each in sources}
    return Guide(node.name, node.table.comment, {**deliveries}, guides, by_column.get(None, []))


def _headers(bronze: Node, lake: Lake) -> dict[str, str]:
    """The column of each header that the loaded and the waiting files have. Empty if storage cannot be reached."""
    with contextlib.suppress(*STORAGE_ERRORS):
        return dict(reader_of(bronze).sample(state_of(lake.open(bronze.name)).loads).headers)
    return {}


def _first_contract(way: Sequence[Node]) -> Contract | None:
    """The contract that a file's text meets first, which is the one that says how to write it."""
    for node in way:
        for contract in (*(view.contract for view in reversed(node.views)), node.table.contract):
            if isinstance(contract, Contract):
                return contract
            if isinstance(contract, FileTypes) and contract.only_declared:
                fields = contract.declared
                return Contract(tuple(Column(each.name, each.dataType, reader=contract.reader) for each in fields))
    return None


def _names_in_files(column: Column, in_files: Sequence[str], resolver: Resolver) -> Sequence[str]:
    if column.options.source:
        return column.options.source
    found = resolver.find_source(column.name, in_files)
    return [resolver.header_of(found) if found else column.name]


def _concerns_suppliers(rule: Rule) -> bool:
    """The delivery's instructions cover the other checks of a file, or they are about how the table is kept."""
    return rule.is_about_data or rule.can_stop or rule.name == checks.COLUMNS_UNCHANGED


def _remarks(
    column: Column, contract: Contract, in_files: Sequence[str], resolver: Resolver, zone: str
) -> Iterator[str]:
    wanted = column.source_names(in_files, resolver)
    if column in contract.patterns:
        yield "This is a regular expression. It stands for every column whose name starts with a match."
    elif not column.required:
        yield "The file may leave out this column."
    elif in_files and not any(resolver.find_source(name, in_files) for name in wanted):
        yield "The files so far have no column of this name. Ask whether it is worked out from the other columns."
    if column.nullable and not any(rule.required_column == column.name for rule in contract.rules):
        yield "It may be empty, unless a rule says otherwise."
    if column.kind == T.TimestampType():
        yield f"A time that names no zone is read as {column.options.timezone or zone}."
