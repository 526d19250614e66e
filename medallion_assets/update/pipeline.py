"""The update pipeline: the one way in which rows get into a silver or gold table, or into its quarantine."""

from dataclasses import dataclass, replace

from medallion_assets.model.outcome import Outcome
from medallion_assets.update.commit import Change, commit_change
from medallion_assets.update.flows.evaluation import Transformed
from medallion_assets.update.read import read
from medallion_assets.update.transform import transform
from medallion_assets.update.validate import validate
from medallion_assets.update.work import Work
from medallion_assets.update.write import write


@dataclass(frozen=True)
class PipelineResult:
    """What an update has done or, if it did not commit, would do.

    A caller that has asked for no commit can look at `transformed` and `change`, and then commit the change itself.
    """

    outcome: Outcome
    transformed: Transformed
    change: Change


def update_table(work: Work) -> PipelineResult:
    """Take the rows in the work's scope into their table or its quarantine, in one commit.

    No reader sees anything before the commit. A rule that fails the update raises `Refused`, and nothing is stored.
    """
    batch = read(work)
    transformed = transform(work, batch)
    validated = validate(work, batch, transformed)
    if work.node.has_snapshot_function:  # It reads for itself, so its rows could not be counted before.
        batch = replace(batch, rows_read=validated.rows.rows)
    change = write(work, batch, transformed, validated)
    outcome = commit_change(work.update, work.run, work.node, change) if work.commits else change.outcome
    return PipelineResult(outcome, transformed, change)
