"""Starting an action, and the two small forms that ask for what a button cannot say: a new value, and what to erase."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from medallion_assets.model.outcome import MOST_LISTED_ROWS
from medallion_assets.service.actions.planning import NO_ROW_TICKED
from medallion_assets.service.actions.requests import Rows
from medallion_assets.service.actions.results import Action
from medallion_assets.service.browsing.results import Page, Paging, Row, RowFilter
from medallion_assets.service.tables.columns import columns_of
from medallion_assets.web.actions.forms import ActionForm, Fields
from medallion_assets.web.actions.way_back import WayBack
from medallion_assets.web.actions.wording import steward_lines
from medallion_assets.web.endpoints import links_of, render, site_of, user_of
from medallion_assets.web.site import SiteTable
from medallion_quality.errors import DefinitionError


def start_action(request: Request, fields: Fields) -> Response:
    """Hand the form to the desk and go to the action's page, or first ask for what the form lacks."""
    site, form, back = site_of(request), ActionForm(fields), WayBack.of(fields)
    table = site.table(fields.get("table", ""))
    if form.is_erasure_by_value and "erased_value" not in fields:
        return _ask_what_to_erase(request, table, form)
    try:
        if form.asks_for_new_value:
            return _ask_for_new_value(request, table, form)
        action = site.desk.start(table.for_desk(), form.request(), user_of(request).name)
    except DefinitionError as error:
        if form.is_erasure_by_value:
            return _ask_what_to_erase(request, table, form, str(error))
        return not_started(request, back, str(error))
    return go_to_action(request, action, back)


def go_to_action(request: Request, action: Action, back: WayBack, **query: str) -> Response:
    """Redirect to the action's page. With `again="yes"`, that page says that the action was confirmed already."""
    return RedirectResponse(links_of(request).action(action.id, **back.query, **query), 303)


def not_started(request: Request, back: WayBack, problem: str) -> Response:
    """The page for a request that the desk has refused at once."""
    return render(request, "actions/not_started.html.jinja", 409, back=back, problem=steward_lines(problem))


def _ask_for_new_value(request: Request, table: SiteTable, form: ActionForm) -> Response:
    """The form for a fix's new value. It suggests the column that was clicked, or else one that broke a rule."""
    page = _first_held_rows(table, form.rows())
    cells = [cell for row in page.items for cell in row.cells if cell.can_be_fixed]
    if not cells:
        raise DefinitionError("These rows have no cell that can be edited. They can be dismissed.")
    bad_cells = [cell for cell in cells if cell.broke]
    cells_of_cause = [cell for cell in bad_cells if any(rule.name == form.fields.get("cause") for rule in cell.broke)]
    clicked = next((cell for cell in cells if cell.column == form.fields.get("column")), None)
    return render(
        request,
        "actions/new_value.html.jinja",
        back=WayBack.of(form.fields),
        fields=form.fields,
        rows=page,
        columns=list(dict.fromkeys(cell.column for cell in cells)),
        chosen=(clicked or (cells_of_cause or bad_cells or cells)[0]).column,
        edited_cell=clicked if page.total == 1 else None,
    )


def _first_held_rows(table: SiteTable, rows: Rows) -> Page[Row]:
    """The first of these rows. Raises `DefinitionError` if none is held, so that nobody types a value in vain."""
    if isinstance(rows, RowFilter):
        page = table.owner.browser.rows(table.node, rows, Paging(limit=MOST_LISTED_ROWS))
    elif rows:
        page = Page(table.owner.browser.rows_with_ids(table.node, rows[:MOST_LISTED_ROWS]), len(rows))
    else:
        raise DefinitionError(NO_ROW_TICKED)
    if not any(row.status == "held" for row in page.items):
        raise DefinitionError("No held row matches any longer. The history says who has decided about these rows.")
    return page


def _ask_what_to_erase(request: Request, table: SiteTable, form: ActionForm, problem: str = "") -> Response:
    """Rows are erased where they were loaded, so for any other table the page only offers the bronze tables."""
    bronze_tables = table.owner.project.pipeline.bronze
    columns = columns_of(table.owner.lake(), table.node) if table.node.name in bronze_tables else []
    return render(
        request,
        "actions/erase.html.jinja",
        400 if problem else 200,
        back=WayBack.of(form.fields),
        fields=form.fields,
        columns=[column.name for column in columns],
        other_tables=[name for name in bronze_tables if name != table.node.name],
        problem=steward_lines(problem),
    )
