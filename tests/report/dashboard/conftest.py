import shutil

import pytest

from tests.report.dashboard.stores import write
from tests.report.dashboard.visit import visiting


@pytest.fixture(scope="package")
def browser():
    """Closed after this folder: Playwright runs an event loop, which Dagster cannot share."""
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no browser: install Chromium (apt-get install chromium)")
    with playwright.sync_playwright() as driver:
        # SwiftShader draws WebGL without a graphics card.
        browser = driver.chromium.launch(executable_path=path, args=["--enable-unsafe-swiftshader"])
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def opened(browser, database):
    """The page of the module's own `database`."""
    with visiting(browser, write(database).path, webgl=True) as visit:
        yield visit
