"""Which of a pipeline's tables and rules one file is enough for, and which need other data."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from medallion_assets.model import builtin_checks as checks
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.service.suppliers.report import NotChecked
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.rule import Rule

# The built-in checks that need nothing but the file, and those that say nothing about a file.
_NEED_ONLY_THE_FILE = (checks.WELL_FORMED, checks.FILES_LOADED, checks.RECORDS_INTACT, checks.HEADER_MATCHES)
_NOT_ABOUT_A_FILE = (checks.FRESH, checks.DEFINITION_UNCHANGED)


def way_to(pipeline: Pipeline, node: Node) -> list[Node]:
    """The tables whose rows become this table's, in order, and then the table. Those that it only looks up are not."""
    reads = node.streams() or [read for read in node.all_reads() if not read.view][:1]
    before = [
        each for read in reads if read.name in pipeline.nodes for each in way_to(pipeline, pipeline.nodes[read.name])
    ]
    return [*dict.fromkeys(before), node]


def loading_table(pipeline: Pipeline, name: str) -> Node:
    """The table that loads the files of the table that a user has named. In Lakeflow, it is behind `read_files`."""
    node = pipeline.find(name)
    sources = [each for each in way_to(pipeline, node) if each.file_source]
    if not sources:
        raise DefinitionError(f"{node.name} is not loaded from files. Name the bronze table that the file is for.")
    if len(sources) > 1:
        raise DefinitionError(
            f"{node.name} is made from several sources of files. Name the one that the file is for: "
            f"{' or '.join(each.name for each in sources)}."
        )
    return sources[0]


def on_its_own(node: Node, loaded: Collection[str]) -> Node | NotChecked:
    """The table with only the flows and rules that need no more than the `loaded` tables, or why it cannot be tried."""

    def lacking(flow_reads: Collection[str]) -> list[str]:
        return sorted(set(flow_reads) - set(loaded))

    missing = {flow: lacking([read.name for read in node.all_reads(flow) if not read.view]) for flow in node.reads}
    reads = {flow: flow_reads for flow, flow_reads in node.reads.items() if not missing[flow]}
    if not reads or (len(reads) < len(node.reads) and not node.table.kind.is_incremental):
        names = ", ".join(sorted({name for each in missing.values() for name in each}))
        return NotChecked(node.name, None, f"the rows of {names} are needed")

    def enough(rules: Collection[Rule]) -> tuple[Rule, ...]:
        return tuple(rule for rule in rules if not (rule.other_table or rule in node.table_level_rules))

    table = node.table
    contract = replace(table.contract, rules=enough(table.contract.rules)) if table.contract else None
    table = replace(table, flows=tuple(reads), contract=contract, rules=enough(table.rules))
    return replace(node, table=table, reads=reads, after=(), gates=())


def has_rules(node: Node) -> bool:
    """Whether the table or one of its views declares a contract or a rule. The built-in checks do not count."""
    return bool(node.table.contract or node.table.all_rules or any(node.view_rules.values()))


def rules_not_checked(node: Node) -> Iterator[NotChecked]:
    """The checks of a table that is tried, for which the file is not enough. So is any that is not known to be."""
    of_queries = {rule.name for flow in node.flows for rule in flow.query.checks}
    known = {*_NEED_ONLY_THE_FILE, *_NOT_ABOUT_A_FILE, *of_queries}
    for rule in node.checks.values():
        if rule.needs_only_the_row or rule.name in known:
            continue
        if reason := _what_it_needs(node, rule):
            yield NotChecked(node.name, rule.name, reason)
    source = node.file_source
    if source and isinstance(source.min_rows, float):
        yield NotChecked(node.name, "min_rows", "earlier deliveries are needed")
    if any(spec.infer and not spec.only_declared for spec in node.typed_files.values()):
        yield NotChecked(node.name, "column_types", "types were inferred from this file, and a lake keeps earlier ones")


def _what_it_needs(node: Node, rule: Rule) -> str | None:
    if rule.other_table:
        return f"the rows of {rule.other_table} are needed"
    if rule in node.table_level_rules:
        return "all rows of the table are needed"
    if rule.unique_columns:
        return "checked within the file, and not against stored rows"
    if rule.name == checks.WITHIN_TOLERANCE:
        is_short = any(each.action == "drop" and not each.needs_only_the_row for each in node.rules)
        return "it has not counted the rows that rules which need other data would set aside" if is_short else None
    return "earlier deliveries are needed"
