"""Who may use the pages, and what every answer says to the browser."""

import pytest
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from medallion_assets.web.endpoints import links_of, user_of
from medallion_assets.web.server.access import ProxyAccess, TokenAccess
from medallion_assets.web.server.guard import MAX_BODY_BYTES
from serving import Client, served

SECRET = "s" * 32
PROXY = ProxyAccess("https://data.test:443/quality/", SECRET, "X-Forwarded-User", ["*@data.test"], ["zoë@data.test"])


async def careless(request):
    """A route that checks nothing itself."""
    await request.body()
    if "fail" in request.query_params:
        raise KeyError(request.query_params["fail"])
    return PlainTextResponse(f"{user_of(request).name} {links_of(request).history()}")


def with_careless_route(yard, **options):
    with served(yard, yard.bronze(), **options) as client:
        client.app.router.routes.append(Route("/careless", careless, methods=["GET", "POST", "DELETE"]))
        yield client


@pytest.fixture(scope="module")
def local(new_yard):
    yield from with_careless_route(new_yard())


@pytest.fixture(scope="module")
def team(new_yard):
    yield from with_careless_route(new_yard(), access=PROXY)


@pytest.fixture
def stranger(local):
    with Client(local.address) as client:
        yield client


def from_proxy(user, **changes):
    headers = {"Host": "data.test", "Origin": "https://data.test", "X-Medallion-Secret": SECRET}
    return headers | {"X-Forwarded-User": user.encode()} | {k.replace("_", "-"): v for k, v in changes.items()}


@pytest.mark.parametrize("path", ["/", "/careless", "/?token=", "/?token=wrong", "/?token=é", "/no/such/page"])
def test_without_the_token_a_page_says_to_open_the_link(stranger, path):
    page = stranger.get(path)
    assert page.status_code == 403
    assert "Open the link" in page.text


def test_the_link_is_exchanged_for_a_cookie_and_leaves_the_address(local, stranger):
    answer = stranger.get(local.link, allow_redirects=False)
    assert answer.headers["Location"] == "/"
    cookie = answer.headers["Set-Cookie"]
    assert cookie.startswith(f"medallion-{local.address.rpartition(':')[2]}=")
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert stranger.get("/careless").status_code == 200


def test_the_cookie_is_only_for_a_path_that_no_refusal_names(yard):
    access = TokenAccess(port=0)
    with served(yard, yard.bronze(), access=access) as client:
        assert client.get(f"/?token={access.token}").url == f"{client.address}{access.prefix}/"
        assert [cookie.path for cookie in client.cookies] == [f"{access.prefix}/"]
        refusal = client.get("/history")
    assert refusal.status_code == 403
    assert access.prefix not in refusal.text


def test_a_refusal_can_load_its_stylesheet_and_nothing_else(stranger):
    assert stranger.get("/static/medallion.css").status_code == 200
    assert stranger.get("/static/%2e%2e/site.py").status_code == 404


def test_another_host_name_is_refused(local):
    assert local.get("/careless", headers={"Host": "rebound.test"}).status_code == 400


@pytest.mark.parametrize("method", ["POST", "DELETE"])
@pytest.mark.parametrize("origin", [None, "null", "http://127.0.0.1:1", "https://other.test"])
def test_a_change_from_another_origin_is_refused(local, method, origin):
    assert local.request(method, "/careless").status_code == 200
    assert local.request(method, "/careless", headers={"Origin": origin}).status_code == 403


@pytest.mark.parametrize("path", ["/careless", "/no/such/page", "/careless?fail=1"])
def test_no_answer_may_be_framed_stored_or_load_from_elsewhere(local, path):
    headers = local.get(path).headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"
    assert headers["Referrer-Policy"] == "same-origin"


def test_a_body_over_the_limit_is_refused_with_the_limit(local):
    page = local.post("/careless", data=bytes(MAX_BODY_BYTES + 1))
    assert page.status_code == 413
    assert "The limit is 20 MB" in page.text


def test_a_body_that_does_not_say_its_size_has_the_limit_too(local):
    assert local.post("/careless", data=iter([bytes(MAX_BODY_BYTES + 1)])).status_code == 413


def test_a_fault_shows_no_stack_and_logs_no_value(local, caplog):
    page = local.get("/careless?fail=a-rows-value")
    assert page.status_code == 500
    assert "KeyError" not in page.text
    assert "KeyError" in caplog.text
    assert "a-rows-value" not in page.text + caplog.text


@pytest.mark.parametrize("path", ["/quality/careless", "/careless"])
def test_a_proxy_names_the_user_and_may_keep_or_remove_its_prefix(team, path):
    assert team.post(path, headers=from_proxy("zoë@data.test")).text == "zoë@data.test /quality/history"


def test_a_reader_may_read_and_not_post(team):
    assert team.get("/careless", headers=from_proxy("bo@data.test")).status_code == 200
    page = team.post("/careless", headers=from_proxy("bo@data.test"))
    assert page.status_code == 403
    assert "may not decide" in page.text


@pytest.mark.parametrize("user", ["", "eve@other.test", "eve, zoë@data.test"])
def test_a_user_without_a_role_is_refused(team, user):
    assert team.get("/careless", headers=from_proxy(user)).status_code == 403


@pytest.mark.parametrize("secret", [None, "", "wrong"])
def test_a_client_that_passes_the_proxy_by_cannot_name_itself(team, secret):
    assert team.get("/careless", headers=from_proxy("zoë@data.test", X_Medallion_Secret=secret)).status_code == 403
