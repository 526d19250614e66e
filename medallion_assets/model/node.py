"""A table as a node of its pipeline's graph: what it reads, which checks it has, and where it stores rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from medallion_assets.model import builtin_checks, definition
from medallion_assets.model.deps import Gate
from medallion_assets.model.fingerprint import CLOCK_DEPENDENCY, Code, Fingerprint
from medallion_assets.model.kinds import Keyed, Loaded, Snapshotted
from medallion_assets.model.marks.declaring import marks_of_contract
from medallion_assets.model.tables import FileTypes, Flow, SnapshotQuery, Table, View
from medallion_quality.changes.versions import Versions
from medallion_quality.contracts import local_time_rules
from medallion_quality.contracts.contract import Contract
from medallion_quality.conversion.local_times import changes_clocks
from medallion_quality.conversion.nested import has_timestamp
from medallion_quality.conversion.options import Options
from medallion_quality.errors import DefinitionError
from medallion_quality.rules.rule import Rule
from medallion_quality.rules.stable import NO_ANOMALIES, Stable
from medallion_resources.delta.layout.marks import OWN_STEP, Marks
from medallion_resources.delta.streams.options import PLAIN_STREAM, StreamOptions
from medallion_resources.sources.file_settings import FileSettings


@dataclass(frozen=True)
class Read:
    """One input of a flow, resolved to a table or a `view`. A view's own `inputs` are reads too.

    `key` tells apart two reads of one name in that flow. A `stream` gives only new rows. Any other read is a *static
    input*, which gives all rows. Only a stream has `options`.
    """

    name: str
    key: str
    stream: bool
    view: View | None = None
    inputs: tuple["Read", ...] = ()
    options: StreamOptions = PLAIN_STREAM

    def walk(self) -> Iterator["Read"]:
        """This read and, if it is of a view, all reads behind it."""
        yield self
        for read in self.inputs:
            yield from read.walk()


@dataclass(frozen=True, eq=False)
class Node:
    """A table with everything that follows from its place in the pipeline.

    `after` are the pipeline's tables among its `deps`. `gates` are those, and the tables upstream of them, that a rule
    can stop. `bronze_sources` are the bronze tables whose rows reach it, directly or through other tables.
    """

    table: Table
    reads: dict[Flow, tuple[Read, ...]]
    quarantine_name: str
    fixes_name: str
    timezone: str
    after: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()
    bronze_sources: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def is_profiled(self) -> bool:
        """Whether each delivery to it gets a profile. That is so between the tables that load sources and gold."""
        return bool(self.table.flows) and self.table.layer != "gold"

    @cached_property
    def stable(self) -> Stable | None:
        """Its check `no_anomalies`, which every profiled table has unless it is turned off.

        The built-in warning gives way to a user's own rule of that name.
        """
        if declared := self.table.stable:
            return declared if declared.enabled else None
        rules = [*self.table.all_rules, *(rule for view in self.views for rule in view.all_rules)]
        return Stable() if self.is_profiled and all(rule.name != NO_ANOMALIES for rule in rules) else None

    @property
    def file_source(self) -> FileSettings | None:
        """The files that the table loads, if it is a bronze table of files."""
        kind = self.table.kind
        return kind.source if isinstance(kind, Loaded) and isinstance(kind.source, FileSettings) else None

    def all_reads(self, flow: Flow | None = None) -> list[Read]:
        """The reads of one flow or of all, also those that are made through views."""
        found: list[Read] = []
        for each_flow, reads in self.reads.items():
            if flow is None or flow is each_flow:
                for read in reads:
                    found += read.walk()
        return found

    def streams(self, flow: Flow | None = None) -> list[Read]:
        """The reads that take the new rows of a stored table, in one flow or in all."""
        return [read for read in self.all_reads(flow) if read.stream and not read.view]

    @cached_property
    def views(self) -> list[View]:
        return list(dict.fromkeys(read.view for read in self.all_reads() if read.view))

    @property
    def flows(self) -> list[Flow]:
        """Its own flows, and those of the views that it reads."""
        return [*self.table.flows, *(view.flow for view in self.views)]

    @cached_property
    def marks(self) -> dict[str, Marks]:
        """The marks on sensitive columns that it and its views declare, by the name of each view or `OWN_STEP`."""
        contracts = {view.name: view.contract for view in self.views if isinstance(view.contract, Contract)}
        of_views = {name: marks_of_contract(contract) for name, contract in contracts.items()}
        return {step: marks for step, marks in (of_views | {OWN_STEP: self.table.marks}).items() if marks}

    @cached_property
    def typed_files(self) -> dict[str, FileTypes]:
        """For each bronze table that it reads through `read_files`, how the columns get their types."""
        typed = {}
        for read in self.all_reads():
            if read.view and isinstance(read.view.contract, FileTypes):
                typed[read.inputs[0].name] = read.view.contract
        return typed

    @cached_property
    def compared(self) -> list[str]:
        """The tables that its table-level rules compare it with. Any change of those is a reason to check it again."""
        return [rule.other_table for rule in self.table.rules if rule.is_table_level and rule.other_table]

    @cached_property
    def inputs(self) -> list[str]:
        """The tables that it depends on."""
        return list(dict.fromkeys([*self.data_inputs, *self.after]))

    @cached_property
    def data_inputs(self) -> list[str]:
        """The tables whose rows its queries or rules read."""
        referred = [rule.other_table for rule in self.table.rules if rule.is_row_level and rule.other_table]
        read = [each.name for each in self.all_reads() if not each.view]
        return list(dict.fromkeys([*read, *referred, *self.compared]))

    @cached_property
    def followed_inputs(self) -> set[str]:
        """The tables that its rows are traced to: each repeating flow's streams or, without any, its first input."""
        followed = []
        for flow in self.reads:
            tables = [read for read in self.all_reads(flow) if not read.view]
            followed += [] if flow.once else self.streams(flow) or tables[:1]
        return {read.name for read in followed if read.options == PLAIN_STREAM}

    @cached_property
    def joined_inputs(self) -> list[str]:
        """The static inputs of an incremental table, whose values may be in stored rows that came from elsewhere.

        The only input of a flow that runs once is not among them, since that flow's rows come from there.
        """
        joined = []
        for flow in self.reads if self.table.kind.is_incremental else ():
            tables = [read for read in self.all_reads(flow) if not read.view]
            if not (flow.once and len(tables) == 1):
                joined += [read.name for read in tables if not read.stream]
        return joined

    @property
    def triggering_inputs(self) -> list[str]:
        """The inputs whose every change updates the table. A static input of an incremental table does not."""
        kind = self.table.kind
        if not kind.is_incremental or (isinstance(kind, Snapshotted) and kind.input_is_one_snapshot):
            return self.data_inputs
        return [*(read.name for read in self.streams()), *self.compared]

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The table's rules, and the warnings about local times that its contract needs in this time zone."""
        return (*self.table.all_rules, *_local_time_rules(self.table.contract, self.timezone))

    @property
    def versions(self) -> Versions | None:
        """For a keyed table: its keys, and how its rows are changes to them."""
        return self.table.kind.versions if isinstance(self.table.kind, Keyed) else None

    @cached_property
    def has_snapshot_function(self) -> bool:
        """Whether a function gives its snapshots. Only a call of that tells its columns, and whether it has work."""
        return any(isinstance(flow.query, SnapshotQuery) for flow in self.table.flows)

    @cached_property
    def table_level_rules(self) -> list[Rule]:
        """The rules that are validated on the whole table, as it is after an update.

        The rows of a keyed table replace each other, so its unique rules are among these.
        """
        return [rule for rule in self.table.all_rules if rule.is_table_level or (self.versions and rule.unique_columns)]

    @cached_property
    def row_level_rules(self) -> list[Rule]:
        """The rules that each new row is validated against."""
        table_level = set(self.table_level_rules)
        return [rule for rule in self.rules if rule not in table_level]

    @property
    def change_table(self) -> str:
        """Where a keyed table has every change that it accepted. Vacuum passes over a folder with such a name."""
        return f"{self.name}._changes"

    @property
    def snapshot_table(self) -> str:
        """Where a table of snapshots has the accepted rows of all its snapshots."""
        return f"{self.name}._snapshots"

    @property
    def accepted_store(self) -> str:
        """The Delta table that has every row which this table has accepted, also those that later rows replaced."""
        if isinstance(self.table.kind, Snapshotted):
            return self.snapshot_table
        return self.change_table if self.versions else self.name

    @property
    def stores(self) -> list[str]:
        """The Delta tables that hold this table's rows, itself first."""
        stores = [self.name]
        if self.quarantine:
            stores.append(self.quarantine)
        if self.versions:
            stores.append(self.change_table)
        if isinstance(self.table.kind, Snapshotted):
            stores.append(self.snapshot_table)
        return stores

    @cached_property
    def needs_arrival_order(self) -> bool:
        has_unique_rule = any(rule.unique_columns for rule in self.table.all_rules)
        keeps_first = any(flow.needs_arrival_order for flow in self.flows)
        return self.table.kind.needs_arrival_order or has_unique_rule or keeps_first

    @cached_property
    def view_rules(self) -> dict[View, tuple[Rule, ...]]:
        """The rules of each view that it reads. One whose name is not unique here gets the view's name as a prefix."""
        of_views = {view: (*view.all_rules, *_local_time_rules(view.contract, self.timezone)) for view in self.views}
        names = Counter(rule.name for rules in (self.rules, *of_views.values()) for rule in rules)
        return {
            view: tuple(
                replace(rule, name=f"{view.name.partition('.')[2]}_{rule.name}") if names[rule.name] > 1 else rule
                for rule in rules
            )
            for view, rules in of_views.items()
        }

    @cached_property
    def checks(self) -> dict[str, Rule]:
        """Every check of the table by name: the rules of its views, its own rules, and the built-in checks."""
        table = self.table
        of_queries = {rule.name: rule for flow in self.flows for rule in flow.query.checks}
        has_static_input = any(not read.stream for flow in self.reads if not flow.once for read in self.all_reads(flow))
        rules = [
            *(rule for rules in self.view_rules.values() for rule in rules),
            *self.rules,
            *of_queries.values(),
            *table.kind.checks(has_static_input),
        ]
        if self._may_be_sequenced_by_local_time:
            rules.append(local_time_rules.SEQUENCE_UNAMBIGUOUS)
        if self.stable:
            rules.append(self.stable)
        if table.tolerance:
            rules.append(builtin_checks.tolerance_check(table.tolerance, str(table.source_location)))
        if table.freshness:
            rules.append(builtin_checks.freshness_check(table.freshness.max_age))
        checks: dict[str, Rule] = {}
        for rule in rules:
            if (first := checks.setdefault(rule.name, rule)) is not rule or rules.count(rule) > 1:
                places = " and ".join(each.where or "a built-in check" for each in (first, rule))
                raise DefinitionError(
                    f"{self.name} has two rules named {rule.name!r} ({places}). Rename one.",
                    table=self.name,
                    has_location=bool(first.where or rule.where),
                )
        return checks

    @property
    def _may_be_sequenced_by_local_time(self) -> bool:
        kind = self.table.kind
        return isinstance(kind, Keyed) and not kind.versions.takes_snapshots and changes_clocks(self.timezone)

    @cached_property
    def quarantine(self) -> str | None:
        """The name of its quarantine, or None if it has no drop rule and so needs none."""
        return self.quarantine_name if any(rule.action == "drop" for rule in self.checks.values()) else None

    @cached_property
    def code(self) -> dict[Flow, Code]:
        """The user's Python behind each of its flows that has any."""
        return {flow: code for flow in self.flows if (code := flow.query.code())}

    @cached_property
    def _fingerprints(self) -> dict[str, Fingerprint]:
        return definition.fingerprints(self.table, self.views, self.timezone)

    @cached_property
    def definition(self) -> dict[str, str]:
        """A digest for each part of what decides the table's rows. What only describes them is left out."""
        return {part: fingerprint.digest for part, fingerprint in self._fingerprints.items()}

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """The whole definition as one digest."""
        reads_clock = any(rule.reads_clock for rule in self.checks.values())
        return Fingerprint.of(*self._fingerprints.values(), Fingerprint("", CLOCK_DEPENDENCY if reads_clock else None))


def _local_time_rules(contract: Contract | FileTypes | None, timezone: str) -> tuple[Rule, ...]:
    if isinstance(contract, FileTypes):
        # Checks are declared before any file is seen, and any inferred column may turn out to be a timestamp.
        infers = contract.infer and not contract.only_declared
        has_timestamps = infers or has_timestamp(contract.declared)
        return local_time_rules.rules_for([Options()] if has_timestamps else [], timezone)
    return contract.local_time_rules(timezone) if contract else ()
