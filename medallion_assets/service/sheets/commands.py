"""`medallion fix --export` and `--from`, which are given a file's path. Dagster's form for a fix has both too."""

from dataclasses import replace

from medallion_assets.catalog.decisions import Signature
from medallion_assets.catalog.quarantine import is_held
from medallion_assets.corrections import post_commit
from medallion_assets.corrections.fixing.fix import Fix, fix_in_update
from medallion_assets.corrections.open_quarantine import Quarantine, operate_on_quarantine
from medallion_assets.model.node import Node
from medallion_assets.model.outcome import Outcome
from medallion_assets.model.run import Run
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.sheets.columns import format_of
from medallion_assets.service.sheets.export import export_sheet
from medallion_assets.service.sheets.reading import SheetFile
from medallion_assets.service.sheets.returned import NO_CHOICES, read_returned
from medallion_quality.errors import DefinitionError
from medallion_quality.masking import MASK
from medallion_resources.delta.protocol.row_ids import ROW_ID
from medallion_resources.delta.update import Update
from medallion_resources.storage.location import Location


def export_to_file(run: Run, node: Node, path: str, where: str) -> Outcome:
    """Write the held rows that meet the SQL condition `where`, or else all, to a new sheet."""

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        file = Location.parse(path)
        if file.exists():
            raise DefinitionError(
                f"{file.name} exists already, and may have corrections. Remove it, or give another name."
            )
        matching = quarantine.rows.filter(is_held() & quarantine.where(where or "TRUE"))
        wanted = set(matching.select(ROW_ID).toArrow()[ROW_ID].to_pylist())
        browser = Browser(run.lake, run.show_sensitive)
        row_ids = [row_id for row_id in browser.row_ids(node) if row_id in wanted]
        sheet = export_sheet(run.lake, browser, node, row_ids, format_of(file.name))
        if not run.is_dry:
            file.write(sheet.content)
        notes = []
        if sheet.masked:
            notes.append(
                f"The sheet has {MASK} for the values of {', '.join(sheet.masked)}. Type over it to fix a value, or "
                "export with --show-sensitive."
            )
        return Outcome(node.name, "unchanged", "fix", message=f"rows written to {path}: {sheet.rows:,}", notes=notes)

    return operate_on_quarantine(run, node, "fix", operate, only_reads=True)


def apply_from_file(run: Run, node: Node, path: str, signature: Signature) -> Outcome:
    """Make the fixes and the dismissals of a sheet that has come back, in one commit."""

    def operate(update: Update, quarantine: Quarantine) -> Outcome:
        file = Location.parse(path)
        if not file.info().is_file:
            raise DefinitionError(f"There is no file {file}.")
        with file.open() as stream:
            sheet = SheetFile(file.name, stream.read())
        # The sheet may have been exported with its sensitive values. Whoever can run this command may ask for those.
        returned = read_returned(run.lake, node, sheet, Browser(run.lake, show_sensitive=True))
        if not returned.choices:
            return Outcome(node.name, "unchanged", "fix", message=NO_CHOICES, notes=returned.notes)
        request = Fix(signature=signature, picked=returned.picked)
        outcome = fix_in_update(update, run, node, quarantine, request)
        return replace(outcome, notes=[*outcome.notes, *returned.notes])

    return post_commit.run_pending_tasks(run, node, operate_on_quarantine(run, node, "fix", operate))
