"""A reader's visit to a dashboard: offline, and with every error and request noted."""

import re
from contextlib import contextmanager

VIEWPORT = {"width": 900, "height": 600}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
_NO_WEBGL = """
    const original = HTMLCanvasElement.prototype.getContext;
    HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
        return kind.includes("webgl") ? null : original.call(this, kind, ...rest);
    };
"""
_PATIENCE_MS = 120_000


class Visit:
    def __init__(self, page, url):
        self.page, self.url, self.problems = page, url, []
        page.set_default_timeout(_PATIENCE_MS)
        page.on("pageerror", lambda error: self.problems.append(error.stack or error.message))
        page.on("console", lambda said: said.type == "error" and self.problems.append(said.text))
        page.on(
            "request",
            lambda asked: asked.url.partition("#")[0] != url and self.problems.append(asked.url),
        )

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()
        self.settle()

    def settle(self):
        """Wait for the next frame's drawing, and for all the work that is then under way."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        self.page.wait_for_function(
            "() => !document.querySelector('[aria-busy=true]:not([hidden])')"
        )

    def select(self, selector, **option):
        self.page.select_option(selector, **option)
        self.settle()

    def check(self, selector):
        self.page.check(selector)
        self.settle()

    def swipe_up(self, selector):
        """Scroll a little, with a finger that comes down on the middle of an element."""
        target = self.page.locator(selector)
        target.evaluate("(node) => node.scrollIntoView({block: 'center'})")
        box, before = target.bounding_box(), self.page.evaluate("scrollY")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        touch = self.page.context.new_cdp_session(self.page)
        for kind, rise in ("touchStart", 0), *(("touchMove", 12 * i) for i in range(1, 5)):
            points = [{"x": x, "y": y - rise}]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        self.page.wait_for_function("(before) => scrollY > before + 15", arg=before)
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        self.settle()

    def rows(self, table):
        """The cells of a table's body."""
        rows = self.page.locator(f"#{table} tbody tr")
        return rows.evaluate_all(
            "(all) => all.map((row) => [...row.cells].map((c) => c.innerText))"
        )

    def press(self, selector, *keys):
        for key in keys:
            self.page.press(selector, key)
        self.settle()

    def text(self, selector):
        return self.page.inner_text(selector)

    def figure(self, name):
        """A headline number of the open tab."""
        return number(self.text(f"[role=tabpanel]:not([hidden]) [data-figure={name}]"))

    def trace(self, plot, name=None):
        """The data behind a plot's first trace, or its first of that name."""
        find = "(plot, name) => plot.data.find((trace) => !name || trace.name === name)"
        return self.page.locator(f"#{plot}").evaluate(find, name)

    def badges(self):
        return self.page.locator("#badges li").all_inner_texts()

    def sticks_out(self):
        """How many pixels of the page lie beyond the screen's right edge."""
        return (
            self.page.evaluate("document.documentElement.scrollWidth")
            - self.page.viewport_size["width"]
        )


def number(text):
    return float(re.sub(r"[^-\d.]", "", text.replace("−", "-")))


@contextmanager
def visiting(browser, path, *, webgl=False, phone=False):
    """Fails if the page logs an error, throws one, or requests anything but itself."""
    # Tokyo is a day ahead of New York each evening, which shows up any use of local dates.
    screen = {"viewport": VIEWPORT, "timezone_id": "Asia/Tokyo"} | (PHONE if phone else {})
    with browser.new_context(offline=True, **screen) as context:
        visit = Visit(context.new_page(), path.as_uri())
        if not webgl:  # drawing it in software takes most of a test's time
            visit.page.add_init_script(_NO_WEBGL)
        visit.page.goto(visit.url)
        visit.settle()
        yield visit
        assert visit.problems == []
