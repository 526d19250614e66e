"""Reading the health of a pipeline's tables from the lake. It starts no engine, and looks for no new data."""

from collections.abc import Collection
from functools import cached_property

from medallion_assets.catalog.integrity import require_intact
from medallion_assets.catalog.lineage.missing_inputs import missing_inputs, waiting_in_vain
from medallion_assets.catalog.lineage.unfinished_erasures import LakeErasures, Remainder
from medallion_assets.catalog.lineage.upstream_tables import UpstreamTables
from medallion_assets.catalog.owners.ownership import ownership_of, refused_upstream
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node
from medallion_assets.service import freshness
from medallion_assets.service.health.table_health import Blocker, Problem, TableHealth
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.status import Corrections, TableStatus, corrections_of, status_of
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import ResourceError


class HealthReader:
    """One look at a pipeline's tables. It reads what they share only once, so make a new one for each page or command.

    `made_elsewhere` names the tables that other Dagster assets make. `status_of` explains the other two options.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        lake: Lake,
        made_elsewhere: Collection[str] = (),
        show_sensitive: bool = False,
        own_rows_only: bool = False,
    ) -> None:
        self._pipeline, self._lake, self._made_elsewhere = pipeline, lake, made_elsewhere
        self._show_sensitive, self._own_rows_only = show_sensitive, own_rows_only
        self._upstream = UpstreamTables(pipeline, lake)
        # The tables that `health_of_all` has found unreadable so far.
        self._unreadable: set[str] = set()
        lake.latest_record()

    @cached_property
    def unfinished_erasures(self) -> list[Remainder]:
        """Where erased rows are still stored, also in the tables of other pipelines."""
        return LakeErasures(self._lake).remainders()

    def health_of(self, node: Node) -> TableHealth:
        """The health of one table. Raises `DamagedTable` if a file of the table is missing or damaged."""
        return self._lake.reading_latest(lambda: self._read_health(node))

    def _read_health(self, node: Node) -> TableHealth:
        pipeline, lake = self._pipeline, self._lake
        ownership = ownership_of(lake, pipeline)
        if node.name in ownership.refused:
            return TableHealth(node, TableStatus(node.name), refusal=ownership.refusal(node.name))
        require_intact(lake, node, thorough=False)
        table = lake.open(node.name)
        age_check = freshness.check_age(node, table) if table else None
        missing = missing_inputs(lake, pipeline, node, self._made_elsewhere)
        blocker = self._blocker(node)
        # Corrections are worked out from the states of the tables upstream too.
        can_read_upstream = not (blocker and blocker.problem is Problem.UNREADABLE)
        return TableHealth(
            node,
            status_of(lake, node, show_sensitive=self._show_sensitive, own_rows_only=self._own_rows_only),
            corrections_of(lake, node, self._upstream) if can_read_upstream else Corrections(),
            newest=freshness.newest(node, table) if table and not self._is_newest_masked(node) else None,
            is_stale=bool(age_check and age_check.failed),
            blocker=blocker,
            has_erased_rows=any(each.table == node.name for each in self.unfinished_erasures),
            missing_input=waiting_in_vain(lake, pipeline, missing) or None,
        )

    def health_of_all(self) -> list[TableHealth]:
        """The health of every table, in the order that they run. An error makes only its own table unreadable."""
        return [self._health_or_error(node) for node in self._pipeline.nodes.values()]

    def _health_or_error(self, node: Node) -> TableHealth:
        try:
            return self.health_of(node)
        except ResourceError as error:
            message = str(error)
        except Exception as error:  # Its message may quote a row.
            message = f"Reading it failed with {type(error).__name__}. `medallion status` says more."
        self._unreadable.add(node.name)
        return TableHealth(node, TableStatus(node.name), read_error=message)

    def _is_newest_masked(self, node: Node) -> bool:
        """Whether the time of the table's newest data is the value of a sensitive column."""
        column = node.table.freshness and node.table.freshness.column
        return bool(column and mask_of(self._lake, node, self._show_sensitive).covers(column))

    def _blocker(self, node: Node) -> Blocker | None:
        upstream = self._pipeline.upstream([node.name]) if self._unreadable else []
        if unreadable := next((name for name in upstream if name in self._unreadable), None):
            return Blocker(unreadable, Problem.UNREADABLE)
        if refused := refused_upstream(self._lake, self._pipeline, node.name):
            return Blocker(refused, Problem.REFUSED)
        failed = self._upstream.failed_before(node.name)
        return Blocker(failed, Problem.FAILED) if failed else None
