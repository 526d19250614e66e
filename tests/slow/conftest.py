import shutil

import pytest
from playwright.sync_api import sync_playwright

import delta_spark

NO_CALLING_HOME = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def shared_delta_spark():
    with delta_spark.running() as session:
        yield session


@pytest.fixture
def databricks(shared_delta_spark):
    """Delta-Spark in UTC, whichever zone an earlier test has left it in."""
    shared_delta_spark.sql("SET TIME ZONE 'UTC'")
    return shared_delta_spark


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=chromium, args=NO_CALLING_HOME)
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        page.set_default_timeout(90_000)
        yield page
        browser.close()
