"""The last step of an erasure, after the pipeline's own tables have followed it."""

from medallion_assets.catalog import last_failure
from medallion_assets.catalog.lineage.graph import Lineage
from medallion_assets.catalog.lineage.unfinished_erasures import LakeErasures
from medallion_assets.corrections.erasing.remedies import UnfinishedErasure, remedies_for
from medallion_assets.model.run import Run
from medallion_resources.delta.layout.folders import STAGING_FOLDER


def finish_erasure(run: Run, bronze: str) -> None:
    """Raise `UnfinishedErasure` if this erasure, or an earlier one, has left values anywhere in the lake."""
    lake = run.lake
    if not run.is_dry:
        # A table whose first update failed or was killed has no state to record an erasure in.
        for table in Lineage(lake).downstream([bronze]):
            if not lake.has_log(table):
                last_failure.forget_row_values(lake, table)
                (lake.folders(table).restricted / STAGING_FOLDER).delete()
    if remainders := LakeErasures(lake).remainders():
        raise UnfinishedErasure(remedies_for(lake, run.pipeline, remainders))
