"""A study's report in the browser."""

import pytest

from tests.report.dashboard.visit import visiting
from vol_assets.report.page import Plot, line, write_page


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    blocks = [[Plot(title, [line([1, 2], [y, 3], "Fitted")]) for y, title in enumerate("abc")]]
    return write_page(tmp_path_factory.mktemp("report") / "report.html", "Report", blocks)


def corners(visit):
    return [
        (box["x"], box["y"])
        for box in (p.bounding_box() for p in visit.page.locator(".panels .plot").all())
    ]


def test_a_desktop_has_panels_in_a_row_under_one_legend_and_no_way_to_upload(browser, report):
    with visiting(browser, report) as visit:
        assert len({y for _, y in corners(visit)}) == 1
        buttons = visit.page.locator(".modebar-btn").evaluate_all(
            "(all) => all.map((b) => b.dataset.title)"
        )
        assert "Zoom" in buttons and not any("share" in title.lower() for title in buttons)
        visit.page.get_by_role("button", name="Fitted").click()
        assert visit.page.locator(".panels .scatterlayer .trace").count() == 0


def test_a_phone_stacks_the_panels_and_scrolls_over_them(browser, report):
    with visiting(browser, report, phone=True) as visit:
        assert len({x for x, _ in corners(visit)}) == 1 and visit.sticks_out() <= 0
        visit.swipe_up(".nsewdrag >> nth=0")


def test_a_downloaded_plot_has_its_title_and_legend(browser, report):
    as_svg = """() => {
        const { downloadImage } = Plotly;
        Plotly.downloadImage = (plot, options) => downloadImage(plot, {...options, format: "svg"});
    }"""
    with visiting(browser, report) as visit:
        visit.page.evaluate(as_svg)
        with visit.page.expect_download() as download:
            visit.page.locator("[data-title^=Download]").nth(1).click()
        picture = download.value.path().read_text(encoding="utf-8")
        assert ">b</text>" in picture and ">Fitted</text>" in picture
