"""The columns that a contract needs and the file lacks, and those of the file that a contract does not know."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from medallion_assets.model.node import Node
from medallion_assets.service.suppliers.problems import refusal
from medallion_assets.service.suppliers.records import LoadedRecords
from medallion_assets.service.suppliers.report import Finding, Problem
from medallion_quality.contracts.contract import Contract

MISSING_COLUMN, UNKNOWN_COLUMN = "missing_column", "unknown_column"


def column_findings(node: Node, given: Sequence[str], records: LoadedRecords) -> Iterator[Finding]:
    """Compare the table's contract with the columns that its query has `given`."""
    contract, resolver = node.table.contract, records.resolver
    if contract is None:
        return
    wanted = [column.source_names(given, resolver) for column in contract.columns if column.required]
    missing = [names for names in wanted if not any(resolver.find_source(name, given) for name in names)]
    for names in missing:
        yield Finding(refusal(node, MISSING_COLUMN, f"The file must have the column {' or '.join(names)}"))
    # A keyed table also reads columns that it does not store.
    if not node.versions and (unknown := ", ".join(_unknown_headers(contract, given, records))):
        words = "Some columns are not in the contract"
        problem = Problem(node.name, UNKNOWN_COLUMN, "warn", words, "They are left out")
        # If columns are missing, the header may be a row of values. Only a finding's detail is ever masked.
        if missing:
            yield Finding(problem, detail=f"They are {unknown}")
        else:
            yield Finding(replace(problem, words=f"{words}: {unknown}"))


def _unknown_headers(contract: Contract, given: Sequence[str], records: LoadedRecords) -> list[str]:
    """The headers of the file's columns that the query passes on, and that the contract leaves out."""
    resolver = records.resolver
    wanted = [name for column in contract.columns for name in column.source_names(given, resolver)]
    known = {resolver.find_source(name, given) for name in wanted}
    known |= {name for name in given if any(re.match(pattern.name, name) for pattern in contract.patterns)}
    return [resolver.header_of(name) for name in records.columns if resolver.find(name, given) not in (None, *known)]
