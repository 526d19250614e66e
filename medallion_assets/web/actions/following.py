"""An action's own page, from its preview to its result, and the buttons on that page."""

from collections.abc import Mapping
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from medallion_assets.service.actions.results import Action
from medallion_assets.web.actions.forms import Fields
from medallion_assets.web.actions.starting import go_to_action, not_started
from medallion_assets.web.actions.way_back import WayBack
from medallion_assets.web.actions.wording import steward_lines
from medallion_assets.web.endpoints import links_of, render, site_of, user_of
from medallion_quality.errors import DefinitionError

ERASURE_WORD = "erase"
# A quick run ends within this time, and its page then shows no progress at all. It also paces the script's polling.
_WAIT_SECONDS = 0.6


def show_action(request: Request) -> Response:
    action = site_of(request).desk.action(request.path_params["id"], _WAIT_SECONDS)
    return _page(request, action) if action else _forgotten(request)


def confirm_action(request: Request, fields: Fields) -> Response:
    """Have the action performed in the name of the user who confirms it. A second confirmation does nothing."""
    desk = site_of(request).desk
    action = desk.action(request.path_params["id"])
    if action is None:
        return _forgotten(request)
    back = _way_back(request, action)
    if action.stage != "ready":
        return go_to_action(request, action, back, again="yes" if action.confirmed_by else "")
    if mistakes := _mistakes(action, fields):
        return _page(request, action, fields, mistakes)
    try:
        desk.confirm(action.id, fields["reason"], user_of(request).name)
    except DefinitionError as error:
        return not_started(request, back, str(error))
    return go_to_action(request, action, back)


def cancel_action(request: Request) -> Response:
    """Go back, unless somebody has confirmed the action meanwhile. Its page then says that it is too late."""
    action = site_of(request).desk.cancel(request.path_params["id"])
    back = _way_back(request, action)
    if action and action.confirmed_by:
        return go_to_action(request, action, back, again="yes")
    return RedirectResponse(back.address(links_of(request)), 303)


def choose_other_way(request: Request, fields: Fields) -> Response:
    """Start a new action in place of a refused one, with one of the choices that its page has offered."""
    choice = fields.get("choice", "")
    try:
        action = site_of(request).desk.choose(
            request.path_params["id"], int(choice) if choice.isdecimal() else -1, user_of(request).name
        )
    except DefinitionError as error:
        return not_started(request, _way_back(request), str(error))
    return go_to_action(request, action, _way_back(request, action))


def _mistakes(action: Action, fields: Fields) -> dict[str, str]:
    """What is wrong with the form that confirms an action, by field."""
    mistakes = {}
    if not fields.get("reason", "").strip():
        mistakes["reason"] = "Give a reason. Nothing has been changed yet."
    if action.kind == "erase" and fields.get("confirmation", "").strip().lower() != ERASURE_WORD:
        mistakes["confirmation"] = f"Type the word {ERASURE_WORD}. Nothing has been erased yet."
    return mistakes


def _way_back(request: Request, action: Action | None = None) -> WayBack:
    back = WayBack.of(request.query_params)
    return replace(back, table=action.table) if action and not back.table else back


def _page(
    request: Request, action: Action, typed: Fields | None = None, mistakes: Mapping[str, str] | None = None
) -> Response:
    return render(
        request,
        "actions/page.html.jinja",
        400 if mistakes else 200,
        action=action,
        back=_way_back(request, action),
        typed=typed or {},
        mistakes=mistakes or {},
        is_repeat="again" in request.query_params,
        erasure_word=ERASURE_WORD,
        steward_lines=steward_lines,
    )


def _forgotten(request: Request) -> Response:
    return render(request, "actions/forgotten.html.jinja", 404, back=_way_back(request))
