"""Who may use the pages, and what every answer says to the browser."""


def test_the_pages_need_the_token_of_the_link(yard, serve):
    client = serve(yard.bronze())
    assert client.get("/static/medallion.css").status_code == 200
    client.cookies.clear()
    assert client.get("/").status_code == 403
