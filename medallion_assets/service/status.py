"""A table's present state. `medallion status`, Dagster's pages and the report all show this one account of it."""

from dataclasses import dataclass, field

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.counts.quarantine import counts_of
from medallion_assets.catalog.counts.warnings import warned_rows
from medallion_assets.catalog.decision_counts import decision_counts
from medallion_assets.catalog.decisions import Decisions
from medallion_assets.catalog.layout.sidecar_fields import Failure
from medallion_assets.catalog.lineage.upstream_tables import UpstreamTables
from medallion_assets.catalog.profiles.anomalies import blocked_deliveries, open_anomalies
from medallion_assets.catalog.state import state_of
from medallion_assets.corrections import post_commit
from medallion_assets.model.graph import Pipeline
from medallion_assets.model.kinds import Loaded
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import AnomalousDelivery, HeldBackFile
from medallion_assets.service.figures.examples import Example, examples_by_rule
from medallion_assets.service.figures.joined_views import joined_schemas
from medallion_assets.service.masking.masks import mask_of
from medallion_assets.service.masking.results import masked_failure, masked_files
from medallion_assets.update.inputs.bronze_ids import BronzeIds
from medallion_assets.update.inputs.lost_decisions import undo_commands
from medallion_quality.rules.stable import NO_ANOMALIES
from medallion_resources.delta.lake import Lake
from medallion_resources.errors import WrongSetting
from medallion_resources.sources.file_settings import FileSettings
from medallion_resources.sources.files.listing import list_files


@dataclass(frozen=True)
class RuleStatus:
    """The numbers of rows that broke one rule.

    They are `held`, `released` or `dismissed` in quarantine, or were `blocked` in the last refresh, if that failed.
    Those that broke a warning and entered the table are `warned`.
    """

    held: int = 0
    released: int = 0
    blocked: int = 0
    dismissed: int = 0
    warned: int = 0


@dataclass(frozen=True)
class TableStatus:
    """The rows of a table and its quarantine, and what is in the table's way.

    `rows` is None for a table that does not exist yet. `held`, `released` and `dismissed` count rows in quarantine,
    while `held_back_files` are landed files that were not loaded. `rules` has each rule that some row has broken,
    including constraints, and rules that have since been renamed or removed. `anomalies` are the deliveries that
    are unlike the earlier ones and that nobody has accepted, oldest first, with those that block the table.

    `superseded` counts the rows of a keyed table that later rows have replaced or deleted. `validated` has, for each
    warning on the table's own rows, how many of the rows that it has accepted were validated in today's wording.
    """

    name: str
    rows: int | None = None
    held: int = 0
    released: int = 0
    rules: dict[str, RuleStatus] = field(default_factory=dict)
    held_back_files: list[HeldBackFile] = field(default_factory=list)
    failure: Failure | None = None
    dismissed: int = 0
    anomalies: list[AnomalousDelivery] = field(default_factory=list)
    superseded: int = 0
    validated: dict[str, int] = field(default_factory=dict)
    # For each rule, a few of the published or held rows that broke it. They are read only on request.
    examples: dict[str, list[Example]] = field(default_factory=dict)

    @property
    def accepted(self) -> int:
        """The rows that have passed the table's rules, also those that later rows have replaced."""
        return (self.rows or 0) + self.superseded

    @property
    def checked(self) -> int:
        """The rows that came out of the table's transform, or were rejected on the way."""
        return self.accepted + self.held + self.dismissed

    def uncounted(self, warning: str) -> int:
        """The accepted rows that do not say whether they broke this warning, so that its `warned` may be too low.

        They were loaded before the warning was added or changed, or by a release that did not record it.
        """
        return max(0, self.accepted - self.validated.get(warning, 0))

    def of_rule(self, name: str) -> RuleStatus:
        return self.rules.get(name, RuleStatus())


def status_of(
    lake: Lake,
    node: Node,
    show_sensitive: bool = False,
    with_examples: bool = False,
    own_rows_only: bool = False,
) -> TableStatus:
    """Read the table's status from the rows that are stored now. Sensitive values are masked unless they are asked for.

    With `own_rows_only`, the counts leave out the rows that were rejected by a view which the table joins, and there
    are no examples.
    """
    table, mask = lake.open(node.name), mask_of(lake, node, show_sensitive)
    left_out = joined_schemas(node, state_of(table)) if own_rows_only else []
    counts = counts_of(lake, lake.open(node.quarantine_name), without_schemas=left_out)
    warned = warned_rows(lake, node)
    failure = last_failure.failure(lake, node.name)
    failure = failure and masked_failure(node, failure, mask)
    blocked = {result.name: result.failed for result in failure.stopped_by} if failure else {}
    rules = {}
    for name in [*node.checks, *blocked, *counts.held_by_rule, *counts.released_by_rule]:
        rule = RuleStatus(
            held=counts.held_by_rule.get(name, 0),
            released=counts.released_by_rule.get(name, 0),
            blocked=blocked.get(name, 0),
            dismissed=counts.dismissed_by_rule.get(name, 0),
            warned=warned[name].broke if name in warned else 0,
        )
        if rule != RuleStatus():
            rules[name] = rule
    anomalies = [delivery.masked(mask.covers) for delivery in open_anomalies(lake, node)]
    if NO_ANOMALIES in blocked:
        anomalies += blocked_deliveries(lake, node)
    accepted = lake.open(node.accepted_store) if node.versions else None
    return TableStatus(
        node.name,
        rows=table.rows if table else None,
        held=counts.held,
        released=counts.released,
        dismissed=counts.dismissed,
        superseded=accepted.rows - table.rows if table and accepted else 0,
        rules=rules,
        validated={name: rows.validated for name, rows in warned.items()},
        examples=examples_by_rule(lake, node, counts, warned, mask) if with_examples and not own_rows_only else {},
        held_back_files=masked_files(_still_held_back(lake, node), mask),
        failure=failure,
        anomalies=anomalies,
    )


@dataclass(frozen=True)
class Corrections:
    """What people have done to a table: the rows with an active fix, the rows erased, and the files withdrawn."""

    fixed: int = 0
    erased: int = 0
    withdrawn_files: list[str] = field(default_factory=list)
    # Whether old versions of the table still have erased rows.
    is_erasing: bool = False
    # The row ids of the fixes and dismissals that no longer find their rows, and the commands that undo those.
    lost: list[str] = field(default_factory=list)
    undo_lost: str = ""
    # Whether rows were withdrawn or erased upstream, and the table has yet to follow.
    has_withdrawn_rows: bool = False


def corrections_of(lake: Lake, node: Node, upstream: UpstreamTables) -> Corrections:
    counts, state = decision_counts(lake, node), state_of(lake.open(node.name))
    decisions = Decisions.about_rows(lake, node, state.lost_decisions)
    lost = [row_id for row_id in state.lost_decisions if row_id in decisions.active]
    has_withdrawals = any(not (each.is_local or each.erases) for each in state.retractions)
    return Corrections(
        _fixes_with_rows(lake, node, lost) if counts.fixed and (has_withdrawals or lost) else counts.fixed,
        counts.erased,
        list(dict.fromkeys(each.shown for each in state.loads.withdrawn)),
        any(each.erases for each in post_commit.unfinished_retractions(lake, node)),
        lost,
        undo_commands(node.name, decisions, lost),
        upstream.have_withdrawn_rows_of(node.name),
    )


def _fixes_with_rows(lake: Lake, node: Node, lost: list[str]) -> int:
    """The number of fixes whose rows are there. The fix of a withdrawn file's row is kept, in case the file returns."""
    bronze_ids, without_row = BronzeIds(lake, node), set(lost)
    fixes = Decisions.of(lake, node).fixes
    return sum(row_id not in without_row and not bronze_ids.is_withdrawn(fix) for row_id, fix in fixes.items())


def require_used(pipeline: Pipeline, lake: Lake) -> None:
    """Refuse a lake that the pipeline has never run in, so that a mistyped one does not look healthy."""
    if not any(
        lake.has_log(name) or last_failure.failure(lake, name) or last_failure.held_back_files(lake, name)
        for name in pipeline.nodes
    ):
        raise WrongSetting(f"The lake {lake.root} has none of the pipeline's tables. Check --lake, or run it first.")


def _still_held_back(lake: Lake, node: Node) -> list[HeldBackFile]:
    """The files that the last refresh held back, apart from any that have been changed or removed since."""
    kind = node.table.kind
    if not (isinstance(kind, Loaded) and isinstance(kind.source, FileSettings)):
        return []
    held_back = last_failure.held_back_files(lake, node.name)
    if not held_back:
        return []
    present = {(file.key, file.stamp) for file in list_files(kind.source).files}
    return [file for file in held_back if (file.key, file.stamp) in present]
