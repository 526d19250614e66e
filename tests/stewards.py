"""A desk on a yard's lake, and short ways to take an action through it."""

import medallion_assets as ma
from harness import silver
from medallion_assets.orchestration.in_process.opened import OpenedPipeline
from medallion_assets.orchestration.in_process.running import recover
from medallion_assets.service.actions.desk import Desk
from medallion_assets.service.actions.planning import OpenTable
from medallion_assets.service.actions.requests import Undo
from medallion_assets.service.browsing.browser import Browser
from medallion_assets.service.project import Overrides

WAIT = 120


class Steward:
    """Somebody with a server of their own. Actions are on silver.clean unless they name another `table`."""

    def __init__(self, yard, *tables, name="kari"):
        self.name, self.opened = name, OpenedPipeline(yard.definitions(*tables))
        (self.project,) = self.opened.projects
        self.browser = Browser(self.project.lake())
        self.desk = Desk(lambda *arguments: self.perform(*arguments))

    def perform(self, project, recovery, progress):
        return recover(self.opened, project, Overrides(), recovery, progress)

    def table(self, name="silver.clean"):
        return OpenTable(self.project.pipeline.nodes[name], self.project, Overrides(), self.browser)

    def held(self, table="silver.clean"):
        """The cells of each held row, by its first cell."""
        rows = self.browser.rows(self.table(table).node).items
        return {row.cells[0].value: {cell.column: cell.value for cell in row.cells} for row in rows}

    def ids(self, *first_cells, table="silver.clean"):
        rows = self.browser.rows(self.table(table).node).items
        return tuple(row.id for row in rows if row.cells[0].value in first_cells)

    def preview(self, request, table="silver.clean"):
        return self.desk.action(self.desk.start(self.table(table), request, self.name).id, WAIT)

    def confirm(self, action, reason="a test"):
        assert action.stage == "ready", action.problem
        self.desk.confirm(action.id, reason, self.name)
        return self.desk.action(action.id, WAIT)

    def do(self, request, table="silver.clean"):
        action = self.confirm(self.preview(request, table))
        assert action.stage == "done", action.problem
        return action

    def preview_undo(self, action):
        (entry,) = action.undoable
        return self.preview(Undo(entry.update, entry.action), entry.table)

    def undo(self, action):
        undone = self.confirm(self.preview_undo(action))
        assert undone.stage == "done", undone.problem
        return undone


def clean(yard, *more_rules, **settings):
    """silver.clean, which holds the rows whose n is below 10."""
    rule = ma.expect_or_drop("big", "n >= 10")
    return silver(yard.bronze(), rule, *more_rules, **{"schema": "id STRING, town STRING, n INT"} | settings)


def steward_of(yard, *tables, rows="ok,Moss,10\na,Oslo,1\nb,Oslo,2\n"):
    """Load a file into these tables, or else into silver.clean, and return a steward of them."""
    tables = tables or [clean(yard)]
    yard.land("raw/a.csv", f"id,town,n\n{rows}")
    yard.update(*tables)
    return Steward(yard, *tables)
