"""What the tables upstream mean for each table of a pipeline, in one look at the lake.

In a chain of 200 tables, the first is upstream of 199 others. A command that goes through all tables reads what it
needs of each table upstream only once, and not once for every table behind it.
"""

import functools

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.state import state_of
from medallion_assets.model.graph import Pipeline
from medallion_resources.delta.lake import Lake


class UpstreamTables:
    """Answers questions about the tables upstream. It does not notice what happens to a table after it has read it."""

    def __init__(self, pipeline: Pipeline, lake: Lake) -> None:
        self._pipeline, self._lake = pipeline, lake
        self._has_failed = functools.cache(self._read_has_failed)
        self._removals = functools.cache(self._read_removals)

    def failed_before(self, table: str) -> str | None:
        """The first failed table that this one depends on, directly or not."""
        upstream = self._pipeline.upstream(self._pipeline.parents(table))
        return next(filter(self._has_failed, upstream), None)

    def have_withdrawn_rows_of(self, table: str) -> bool:
        """Whether a table upstream has taken rows out, in a retraction that this table has not applied yet."""
        state = state_of(self._lake.open(table))
        applied = {each.update for each in state.retractions}
        return any(self._removals(name) - applied for name in state.progress.upstream)

    def _read_has_failed(self, table: str) -> bool:
        return last_failure.failure(self._lake, table) is not None

    def _read_removals(self, table: str) -> set[int]:
        """The update ids of the table's retractions that have taken rows out."""
        return {each.update for each in state_of(self._lake.open(table)).retractions if each.removed}
