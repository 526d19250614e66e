"""Which pipeline owns a table. A table's *owner* is the one pipeline that may write it.

A pipeline claims the tables that it defines, in the lake's record, before it writes any. The claim covers the names of
a table's quarantine and other stores too. It lapses once the owner no longer defines the table, and nothing of the
table is stored.

When the pipelines of a bundle run together, each still claims its own tables. None of them refuses another, so a table
whose definition has moved within the bundle changes hands by itself.
"""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from medallion_assets.catalog.owners import deployments
from medallion_assets.catalog.owners.landed_files import has_files_of_its_own
from medallion_assets.catalog.owners.recognition import recognise
from medallion_assets.model.errors import NotOwned
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.model.source_location import PipelineIdentity
from medallion_resources.delta.lake import Lake
from medallion_resources.delta.layout.folders import drop_command
from medallion_resources.delta.layout.names import is_inner
from medallion_resources.delta.layout.record import Deployment, LakeRecord, TableRecord


@dataclass(frozen=True)
class Claim:
    """Another pipeline's claim on a `name`, because that `owner` keeps a `table` which needs the name.

    The owner of `silver.orders` claims that name, and also `silver.orders_quarantine`. Both fields have full names.
    """

    name: str
    table: str
    owner: str


class Ownership:
    """Who owns what, as one pipeline sees it in one version of the lake's record. Get one with `ownership_of`."""

    def __init__(self, lake: Lake, pipeline: Pipeline) -> None:
        self.record = lake.record
        self._lake = lake
        self._nodes = pipeline.nodes
        # Today's deployment of each pipeline that is running, by its id in the record or the id that it is going to
        # get. There are several if a whole bundle runs, and none if the pipeline has no identity.
        self._today: dict[str, Deployment] = {}
        # The id of the pipeline that defines each table, by the table's local name.
        self._definers: dict[str, str] = {}
        for identity, tables in pipeline.tables_by_owner().items():
            nodes = [pipeline.nodes[name] for name in tables]
            today = deployments.deployment_of(nodes, identity, lake.names)
            imported = deployments.imported_tables(nodes, identity, lake.names)
            known = recognise(self._candidates(identity), today, imported, partial(has_files_of_its_own, lake, nodes))
            pipeline_id = known or Fingerprint.of(today.path, *self.record.pipelines, *self._today).digest
            self._today[pipeline_id] = today
            self._definers |= dict.fromkeys(tables, pipeline_id)

    def _candidates(self, identity: PipelineIdentity) -> LakeRecord:
        """The record without the pipelines that this one cannot be, such as the others of its bundle."""
        bundle = identity.bundle
        siblings = {f"{bundle.name}/{key}" for key in bundle.pipelines if key != identity.key} if bundle else set()
        pipelines = {
            pipeline_id: known
            for pipeline_id, known in self.record.pipelines.items()
            if pipeline_id not in self._today and known.latest.name not in siblings
        }
        return replace(self.record, pipelines=pipelines)

    def is_another(self, owner: str | None) -> bool:
        """Whether this is the id of a pipeline that is not running."""
        return bool(self._today and owner and owner not in self._today)

    @cached_property
    def refused(self) -> dict[str, Claim]:
        """The pipeline's tables that it may not write, by their local names, each with the claim that is in the way."""
        refused = {}
        for name, node in self._nodes.items():
            wanted = [*node.stores, node.quarantine_name, node.fixes_name]
            for store in wanted:
                if claim := self.claim_on(store):
                    refused[name] = claim
                    break
        # Lakeflow's `<table>_files` is of no use without its table, and the owner of that table may need the name.
        for name, node in self._nodes.items():
            if node.table.loads_for in refused:
                refused.setdefault(name, refused[node.table.loads_for])
        return refused

    def claim_on(self, name: str) -> Claim | None:
        """Another pipeline's claim on the table or store of this local name, unless that claim has lapsed."""
        claims = self._claims_of_others.get(self._lake.names.full_name(name), [])
        return next((claim for claim in claims if not self.has_lapsed(claim)), None)

    def has_lapsed(self, claim: Claim) -> bool:
        """Whether the owner no longer defines the claim's table, and nothing of that table is stored."""
        return not (self.is_defined(claim.table) or self.stored_parts(claim.table))

    def is_defined(self, full_name: str) -> bool:
        """Whether the owner of this table still defines it."""
        return full_name in self._defined.get(self.record.tables[full_name].owner or "", ())

    def stored_parts(self, full_name: str) -> list[str]:
        """The full names of the table's *stores* that exist now: the table itself, its quarantine and its fixes.

        A change table lies inside its table, and is dropped with it.
        """
        lake = self._lake
        stores = [each for each in self.record.tables[full_name].stores if not is_inner(each)]
        return [each for each in stores if lake.has_log(lake.names.local_name(each))]

    def is_recorded(self, node: Node) -> bool:
        """Whether the record has today's deployment, and the pipeline's claim on this table."""
        if not self._today:
            return True
        entry = self.record.tables.get(self._lake.names.full_name(node.name), TableRecord())
        return not self._unrecorded and (node.name in self.refused or entry.owner == self._definers[node.name])

    def claiming(self, tables: Iterable[str]) -> LakeRecord:
        """The record with today's deployment, and with the pipeline as the owner of the tables of these local names."""
        if not self._today:
            return self.record
        pipelines, entries = dict(self.record.pipelines), dict(self.record.tables)
        for pipeline_id in self._unrecorded:
            pipelines[pipeline_id] = deployments.with_deployment(pipelines.get(pipeline_id), self._today[pipeline_id])
        for name in tables:
            full_name = self._lake.names.full_name(name)
            entries[full_name] = replace(entries.get(full_name, TableRecord()), owner=self._definers[name])
        return replace(self.record, pipelines=pipelines, tables=entries)

    def is_adoptable(self, table: str) -> bool:
        """Whether the claim that refuses a table is on that very table, and not on the name of another's store."""
        theirs = self._lake.names.local_name(self.refused[table].table)
        return theirs in (table, self._nodes[table].table.loads_for)

    def refusal(self, table: str) -> str:
        """Why the pipeline may not write one of its `refused` tables, and what to do. It starts with the table."""
        claim, local_name = self.refused[table], self._lake.names.local_name
        owner, theirs = describe_owner(self.record, claim.owner), local_name(claim.table)
        if not self.is_adoptable(table):
            return (
                f"{table} needs the name {local_name(claim.name)}, which goes with the table {theirs} of {owner}.\n"
                "  Give one of the two tables another name."
            )
        subject = table
        if theirs != table:
            subject = f"{table} loads the files of {theirs}, which"
        elif claim.table != self._lake.names.declared_name(table):
            subject = f"{table} is renamed from {claim.table}, which"
        lines = [
            f"{subject} belongs to {owner}, so this pipeline may not write it.",
            "Give your table another name, or remove its definition and read the owner's table by name.",
            f"To take the table over with its rows, quarantine and decisions: "
            f"medallion adopt PIPELINE {self._table_to_adopt(table) or theirs}",
        ]
        if not self.is_defined(claim.table):
            drop = drop_command(self._lake.root, *self.stored_parts(claim.table))
            lines.append(f"Its owner no longer defines it. To start anew: {drop}")
        elif not self._today[self._definers[table]].name and not self.record.pipelines[claim.owner].latest.name:
            lines.append("If this is that same pipeline in a new place: medallion adopt PIPELINE --all")
        return "\n  ".join(lines)

    def _table_to_adopt(self, table: str) -> str | None:
        """For a Lakeflow `_files` table, the table that reads it. Adopting that table takes both."""
        loads_for = self._nodes[table].table.loads_for
        for name, node in self._nodes.items():
            if name in self.refused and loads_for in (name, *(view.name for view in node.views)):
                return name
        return None

    @cached_property
    def _unrecorded(self) -> list[str]:
        """The ids of the running pipelines whose deployment of today the record lacks."""
        known = self.record.pipelines
        return [
            pipeline_id
            for pipeline_id, today in self._today.items()
            if not (pipeline_id in known and deployments.is_recorded(known[pipeline_id], today))
        ]

    @cached_property
    def _claims_of_others(self) -> dict[str, list[Claim]]:
        claims: dict[str, list[Claim]] = {}
        for table, entry in self.record.tables.items():
            if entry.owner and self.is_another(entry.owner):
                # The quarantine's name is kept free for the day that the table gets a drop rule.
                for name in {table, f"{table}_quarantine", *entry.stores}:
                    claims.setdefault(name, []).append(Claim(name, table, entry.owner))
        return claims

    @cached_property
    def _defined(self) -> dict[str, set[str]]:
        """The full names of the tables that each pipeline defines, by the pipeline's id."""
        return {
            pipeline_id: deployments.defined_tables(known, self._today.get(pipeline_id))
            for pipeline_id, known in self.record.pipelines.items()
        }


_worked_out: weakref.WeakKeyDictionary[Pipeline, Ownership] = weakref.WeakKeyDictionary()


def ownership_of(lake: Lake, pipeline: Pipeline) -> Ownership:
    """The ownership in the lake's record as that was last read. It is worked out once, and not for each table.

    A drop changes the record first and deletes the table afterwards. So a claim can lapse under the same record.
    """
    ownership = _worked_out.get(pipeline)
    if ownership is None or ownership.record is not lake.record or _has_lapsed_refusal(ownership):
        ownership = _worked_out[pipeline] = Ownership(lake, pipeline)
    return ownership


def _has_lapsed_refusal(ownership: Ownership) -> bool:
    return any(ownership.has_lapsed(claim) for claim in ownership.refused.values())


def other_owner(lake: Lake, pipeline: Pipeline, table: str) -> str | None:
    """The id of the pipeline that owns the table of this local name, unless that is `pipeline` itself or nobody."""
    claim = ownership_of(lake, pipeline).claim_on(table)
    return claim.owner if claim else None


def refused_upstream(lake: Lake, pipeline: Pipeline, table: str) -> str | None:
    """A table that this one depends on, and that the pipeline defines but does not own. Its rows are another's."""
    refused = ownership_of(lake, pipeline).refused
    upstream = pipeline.upstream(pipeline.parents(table)) if refused else []
    return next((name for name in upstream if name in refused), None)


def require_owner(lake: Lake, pipeline: Pipeline, node: Node) -> None:
    """Raise `NotOwned` if, by the latest record, this table or one upstream of it belongs to another pipeline."""
    lake.latest_record()
    ownership = ownership_of(lake, pipeline)
    if node.name in ownership.refused:
        raise NotOwned(ownership.refusal(node.name))
    if upstream := refused_upstream(lake, pipeline, node.name):
        raise NotOwned(f"{node.name} depends on {upstream}, and {ownership.refusal(upstream)}")


def describe_owner(record: LakeRecord, owner: str) -> str:
    """The owner for a message, as in "the pipeline 'sales' (last run from /srv/sales/pipeline.py on etl-1)"."""
    latest = record.pipelines[owner].latest
    who = f"the pipeline {latest.name!r}" if latest.name else "a pipeline with the default name"
    return f"{who} (last run from {latest.path} on {latest.host})"
