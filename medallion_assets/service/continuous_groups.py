"""A continuous group: tables that an orchestrator updates in one run that does not end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from medallion_assets.model.bundles.jobs import Job
from medallion_assets.model.fingerprint import Fingerprint
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.node import Node

# Names the blocking check of the user's own on a table, if it has one. See `UserAssets.guard_on`.
GuardOn = Callable[[Node], str | None]


@dataclass(frozen=True)
class ContinuousGroup:
    """Tables that one continuous run updates. `job` is the bundle's continuous job that names them, if one does.

    `code` is a digest of the code and the settings as they were loaded.
    """

    tables: Sequence[str]
    code: str
    job: Job | None = None

    @property
    def is_paused(self) -> bool:
        """Whether the group waits until a person starts it."""
        triggers = self.job.triggers if self.job else ()
        return any(trigger.is_paused for trigger in triggers if trigger.setting == "continuous")

    def tables_in_run(self, pipeline: Pipeline, guard_on: GuardOn) -> list[str]:
        """The group's tables, without those that have a guard and those downstream of such a table.

        A guard is a blocking check of the user's own. It has to be evaluated between the update of its table and that
        of the table's readers, which only an ordinary run can do.
        """
        guarded = [name for name in self.tables if guard_on(pipeline.nodes[name])]
        left_out = set(pipeline.downstream(guarded))
        return [name for name in self.tables if name not in left_out]

    def version(self, pipeline: Pipeline, guard_on: GuardOn) -> str:
        """A digest that changes whenever the group's run has to be started again."""
        return Fingerprint.of(self.code, *self.tables_in_run(pipeline, guard_on)).digest
