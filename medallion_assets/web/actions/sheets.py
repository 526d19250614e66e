"""Downloading held rows as a sheet, and uploading the sheet again, which starts an action.

Each address may have the parameters of a `RowFilter`. A download has the held rows that meet that filter, and an upload
leads back to them.
"""

from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from medallion_assets.service.actions.planning import MOST_UNPACKED_MEGABYTES
from medallion_assets.service.actions.requests import ApplySheet
from medallion_assets.service.sheets.columns import format_of
from medallion_assets.service.sheets.export import export_sheet
from medallion_assets.web.actions.starting import go_to_action
from medallion_assets.web.actions.way_back import WayBack
from medallion_assets.web.actions.wording import steward_lines
from medallion_assets.web.endpoints import MAX_BODY_MEGABYTES, render, site_of, table_of, user_of
from medallion_assets.web.parameters import row_filter
from medallion_quality.errors import DefinitionError

# A larger sheet would keep the server busy for long, and could hardly come back within the limit of an upload.
MOST_DOWNLOADED_ROWS = 50_000
_MEDIA_TYPES = {"xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "csv": "text/csv"}


def download_sheet(request: Request) -> Response:
    table, query = table_of(request), request.query_params
    file_name = f"{table.node.name}-held.{request.path_params['format']}"
    file_format = format_of(file_name)
    where = row_filter({**query, "status": "held"})
    row_ids = table.owner.browser.row_ids(table.node, where)
    if not row_ids:
        raise HTTPException(409, "No held row matches any longer. Go back, and load the page again.")
    if len(row_ids) > MOST_DOWNLOADED_ROWS:
        raise HTTPException(
            409,
            f"A download has at most {MOST_DOWNLOADED_ROWS:,} rows, and {len(row_ids):,} match. "
            "Choose a cause or a file, and download the rows in parts.",
        )
    sheet = export_sheet(table.owner.lake(), table.owner.browser, table.node, row_ids, file_format)
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"}
    return Response(sheet.content, headers=headers, media_type=_MEDIA_TYPES[file_format])


def ask_for_sheet(request: Request, problem: str = "") -> Response:
    """The page with the form for an upload. After a sheet that cannot be used, it also says what is wrong."""
    return render(
        request,
        "actions/upload.html.jinja",
        400 if problem else 200,
        back=_way_back(request),
        problem=steward_lines(problem),
        most_megabytes=MAX_BODY_MEGABYTES,
        most_unpacked_megabytes=MOST_UNPACKED_MEGABYTES,
    )


async def upload_sheet(request: Request) -> Response:
    return await run_in_threadpool(_start_action, request, await _uploaded(request))


async def _uploaded(request: Request) -> ApplySheet | None:
    """The form's file, if it has one. The file is kept in memory, and the server stops reading at its limit."""
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return None
    parser = MultiPartParser(request.headers, request.stream(), max_files=1)
    parser.spool_max_size = MAX_BODY_MEGABYTES * 1024**2
    try:
        file = (await parser.parse()).get("sheet")
    except MultiPartException:
        return None
    if not isinstance(file, UploadFile) or not file.filename:
        return None
    return ApplySheet(file.filename, await file.read())


def _start_action(request: Request, sheet: ApplySheet | None) -> Response:
    if sheet is None:
        return ask_for_sheet(request, "Choose one .xlsx or .csv file.")
    try:
        action = site_of(request).desk.start(table_of(request).for_desk(), sheet, user_of(request).name)
    except DefinitionError as error:
        return ask_for_sheet(request, str(error))
    return go_to_action(request, action, _way_back(request))


def _way_back(request: Request) -> WayBack:
    return WayBack.of({**request.query_params, "table": table_of(request).node.name})
