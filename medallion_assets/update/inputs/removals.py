"""Taking the rows that amendments name out of a table that streams, its quarantine and its change table."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

from medallion_assets.catalog.layout.state_fields import TakenOut
from medallion_assets.catalog.quarantine import count_removed
from medallion_assets.update.planning.plan import Plan
from medallion_quality.rules.rule_results import RuleResults
from medallion_resources.delta.copy_on_write import CopyOnWriteDelete, delete_rows
from medallion_resources.delta.protocol.row_ids import ORIGIN
from medallion_resources.delta.update import Update


@dataclass(frozen=True)
class Removal:
    """What is left of the accepted `rows`, which a keyed table has in its change table, and of the `quarantine`."""

    rows: CopyOnWriteDelete | None = None
    quarantine: CopyOnWriteDelete | None = None

    @classmethod
    def stage(cls, update: Update, plan: Plan) -> Self:
        """Rewrite the files that hold rows which the plan's retractions take out."""
        if plan.kept_rows is None:
            return cls()
        ids = [each.removed for each in plan.retractions]
        store = plan.node.accepted_store
        accepted = update.before if store == plan.node.name else update.lake.open(store)
        held = update.lake.open(plan.node.quarantine_name) if any(ids) else None
        return cls(
            delete_rows(update, accepted, ids, ORIGIN) if accepted else None,
            delete_rows(update, held, ids, ORIGIN) if held else None,
        )

    @property
    def rows_removed(self) -> int:
        return count_removed(self.rows, self.quarantine)

    def added_to(self, earlier: TakenOut, rule_results: RuleResults, same_rules: bool) -> TakenOut:
        """A kept row's file has its verdicts until it is compacted. Only by the `same_rules` can they be read."""
        warned, is_exact = Counter(earlier.warned), earlier.is_exact
        for file in self.rows.taken if self.rows else ():
            if not (same_rules and file.has(rule_results.columns)):
                is_exact = False
                continue
            for batch in file.batches(rule_results.columns):
                for (position, _), count in rule_results.count(batch).items():
                    warned[rule_results.rules[position].name] += count
        return replace(earlier, rows=earlier.rows + self.rows_removed, warned=dict(warned), is_exact=is_exact)
