"""One run of a pipeline, and what it asks of each table."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from medallion_assets.model.graph import Pipeline
from medallion_assets.model.kinds import Kind, Recomputed
from medallion_assets.model.outcome import Operation
from medallion_resources.delta.lake import Lake
from medallion_resources.engines.engine import Engine
from medallion_resources.sources.files.listing import LandedFile


@dataclass(frozen=True)
class Run:
    """One run of a pipeline.

    A file that changed less than `settle_seconds` ago is left for a later run. One that changed less than
    `watch_seconds` ago is watched for that long, and left only if it changes again.
    """

    pipeline: Pipeline
    lake: Lake
    engine: Engine
    id: str
    settle_seconds: float = 0
    watch_seconds: float = 0
    # Whether `lake` is a copy that is thrown away, so that nothing outside it may change either.
    is_dry: bool = False
    # How many tables may be updated side by side.
    width: int = 1
    # Whether this is the loop of continuous mode, which tries a failed table again by itself.
    is_continuous: bool = False
    # Whether the user has asked for the values of sensitive columns. Only the observer and exported sheets get them.
    show_sensitive: bool = False
    # Whether to work out the lineage of columns also in a lake that has no sensitive ones, for Dagster to show.
    wants_column_lineage: bool = False
    # In continuous mode, for each bronze table: the files that were renamed into place, and so need not settle.
    renamed_files: Mapping[str, Container[LandedFile]] = field(default_factory=dict)


@dataclass(frozen=True)
class RefreshRequest:
    """What a run asks of one table.

    `upstream_assets` changes when one of the user's own assets that the table depends on does. `derives_next` says
    that the run goes on to a table that reads this one, so that the engine can start meanwhile. `partitions` are
    the Dagster partitions that the run is for.
    """

    engine: Engine
    full_refresh: bool = False
    upstream_assets: str = ""
    derives_next: bool = False
    partitions: Sequence[str] = ()

    def operation_on(self, kind: Kind) -> Operation:
        """Only a recomputed table can make some partitions alone. Any other takes its new rows, wherever they go."""
        if self.full_refresh:
            return "full_refresh"
        return "backfill" if self.partitions and isinstance(kind, Recomputed) else "refresh"
