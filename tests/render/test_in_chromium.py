"""The status page and the HTML report in a real browser, served on loopback under a path prefix."""

import threading
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations

import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

from specwatch.serve.app import create_app
from specwatch.serve.listener import listen, url_of
from tests.render.watched import together
from tests.support.command import running, specwatch
from tests.support.histories import COLLAPSE, Phase, hostile_phase, write_history
from tests.support.programs import program

pytestmark = pytest.mark.programs

PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
REFRESH_MS = 5000
TRANSCRIPT = "pre:has-text('prompt tokens')"

# The least contrast of any text against what is behind it, by WCAG's formula.
LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const pixel = [...canvas.getImageData(0, 0, 1, 1).data];
    const [r, g, b] = pixel.map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("main :not(title, line, path, rect)")].map((element) => {
    const style = getComputedStyle(element);
    const ratio = light(element.tagName === "text" ? style.fill : style.color) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser(healthy, broken, empty):
    """It waits for the simulations, which cannot run once Playwright has this thread's event loop."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "chromium-browser"))


@contextmanager
def served(fleet):
    proxy = FastAPI()
    proxy.mount("/tools/specwatch", create_app(fleet))
    server = uvicorn.Server(uvicorn.Config(proxy, lifespan="off", ws="none", log_config=None))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"{url_of(listener)}/tools/specwatch/"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def opened(browser, url, **options):
    """Fails on any script error, breach of the policy, or request to another place."""
    with browser.new_context(**options) as context:
        page, complaints, requested = context.new_page(), [], []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: "Policy" in message.text and complaints.append(message.text))
        page.on("request", lambda request: requested.append(request.url))
        page.clock.install()
        page.goto(url)
        yield page
        assert complaints == []
        assert all(each.startswith(url) for each in requested), requested


def assert_readable(page):
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    backgrounds = set()
    for scheme, size in (("light", DESKTOP), ("dark", PHONE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        page.evaluate("scrollTo(0, 0)")
        expect(page.locator("h1")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.parametrize(
    ("scene", "verdict"),
    [
        ("healthy", "No regression found"),
        ("broken", "Regressed: accept-collapse"),
        ("empty", "vLLM is down"),
    ],
)
def test_the_page_is_readable_light_and_dark_on_a_desktop_and_a_phone(browser, request, scene, verdict):
    with served(request.getfixturevalue(scene)) as url, opened(browser, url) as page:
        expect(page.locator("h1")).to_have_text(verdict)
        assert_readable(page)


def test_the_overview_leads_to_each_server_and_only_ok_is_green(browser, tmp_path, healthy, broken, empty):
    with served(together(tmp_path, healthy, broken, empty)) as url, opened(browser, url) as page:
        assert_readable(page)
        looks = page.locator(".badge").evaluate_all("all => all.map(each => getComputedStyle(each).color)")
        page.get_by_role("link", name="broken").click()
        page.get_by_role("link", name="1h").click()
        expect(page.locator("h1")).to_have_text("Regressed: accept-collapse")
        expect(page.locator("[aria-current]")).to_have_text("1h")
        looks.append(page.locator(".badge.skipped").first.evaluate("each => getComputedStyle(each).color"))
        assert len(set(looks)) == 4
        page.get_by_role("link", name="All servers").click()
        page.get_by_role("link", name="Metrics").click()
        expect(page.locator("body")).to_contain_text("specwatch_up")


def test_a_refresh_keeps_the_reader_s_place_and_a_failed_one_says_so(browser, tmp_path, broken):
    fleet = together(tmp_path, broken)
    with served(fleet) as url, opened(browser, url, viewport=PHONE) as page:
        page.get_by_text("Probe transcript").click()
        scrolled = page.evaluate("scrollY")
        fleet.reload_problem = "a new problem"
        page.clock.fast_forward(REFRESH_MS)
        expect(page.get_by_text("a new problem")).to_be_attached()
        expect(page.locator(TRANSCRIPT)).to_be_visible()
        expect(page.locator(".evidence")).to_be_hidden()
        expect(page.get_by_text("Probe transcript")).to_be_focused()
        assert page.evaluate("scrollY") == scrolled > 0

        page.route(url, lambda route: route.fulfill(body="<main>Please log in</main>"), times=1)
        page.clock.fast_forward(REFRESH_MS)
        expect(page.get_by_role("alert")).to_be_in_viewport()
        page.clock.fast_forward(REFRESH_MS)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_selection_holds_the_page_until_the_verdict_changes(browser, tmp_path, broken, healthy):
    fleet = together(tmp_path, broken)
    with served(fleet) as url, opened(browser, url) as page:
        page.locator(".summary").select_text()
        page.evaluate("document.title = ''")
        page.clock.fast_forward(REFRESH_MS)
        expect(page).to_have_title("Regressed: accept-collapse · specwatch")
        assert page.evaluate("getSelection().toString()").startswith("The drafter fails")
        fleet.monitors = healthy.monitors
        page.clock.fast_forward(REFRESH_MS)
        expect(page.locator("h1")).to_have_text("No regression found")


def test_a_selection_does_not_keep_a_stopped_server_green_in_the_overview(
    browser, tmp_path, healthy, broken, empty
):
    fleet = together(tmp_path, healthy, broken)
    with served(fleet) as url, opened(browser, url) as page:
        page.locator("h1").select_text()
        fleet.monitors = fleet.monitors | {"healthy": empty.monitors["empty"]}
        page.clock.fast_forward(REFRESH_MS)
        expect(page.locator(".server.unknown")).to_be_visible()
        expect(page.locator(".server.ok")).to_have_count(0)


def test_the_title_of_a_hidden_tab_follows_the_verdict_and_ends_with_specwatch(
    browser, tmp_path, healthy, broken
):
    fleet = together(tmp_path, healthy)
    with served(fleet) as url, opened(browser, url) as page:
        page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
        fleet.monitors = broken.monitors
        page.clock.fast_forward(REFRESH_MS)
        expect(page).to_have_title("Regressed: accept-collapse · specwatch")
        page.route(url, lambda route: route.abort())
        page.clock.fast_forward(3 * REFRESH_MS)
        expect(page).to_have_title("Out of date · specwatch")


def test_another_period_keeps_what_is_open_and_the_place(browser, broken):
    with served(broken) as url, opened(browser, url, viewport=PHONE) as page:
        page.get_by_text("Probe transcript").click()
        link = page.get_by_role("link", name="1h")
        link.scroll_into_view_if_needed()
        scrolled = page.evaluate("scrollY")
        link.click()
        expect(page.locator("[aria-current]")).to_have_text("1h")
        expect(page.locator(TRANSCRIPT)).to_be_visible()
        assert page.evaluate("scrollY") == scrolled > 0 and page.url.endswith("?period=1h")
        expect(page.get_by_role("cell", name="Restart: same model, version and k")).to_be_visible()


def test_the_page_of_a_removed_server_says_so_and_leads_back(browser, tmp_path, healthy, broken):
    fleet = together(tmp_path, healthy, broken)
    with served(fleet) as url, opened(browser, url) as page:
        page.get_by_role("link", name="broken").click()
        expect(page.locator(".finding")).to_be_visible()
        fleet.monitors = healthy.monitors
        page.clock.fast_forward(REFRESH_MS)
        expect(page.locator("h1")).to_have_text("This server is not being watched")
        page.get_by_role("link", name="See what is being watched").click()
        expect(page.locator("h1")).to_have_text("No regression found")


def test_the_policy_stops_a_script_that_got_into_the_page(browser, empty):
    with served(empty) as url, browser.new_page() as page:
        page.goto(url)
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
        )
        assert page.evaluate("window.ran") is None


def test_the_demo_says_that_it_is_simulated(browser):
    with running("demo") as demo, opened(browser, demo.url) as page:
        expect(page.get_by_text("Simulated.", exact=True)).to_be_in_viewport()


def report_in(folder):
    done = specwatch("report", "--data-dir", folder, "-o", folder / "report.html")
    assert done.returncode == 0, done.stderr
    return (folder / "report.html").as_uri()


def test_the_report_is_one_readable_file(browser, tmp_path):
    write_history(tmp_path, 2, [Phase(1, version="0.33.0", dead_at=1.47, finding=COLLAPSE)])
    with opened(browser, report_in(tmp_path), offline=True) as page:
        expect(page.locator("h1")).to_contain_text("Regressed: accept-collapse")
        expect(page.get_by_role("img")).to_have_count(7)
        expect(page.get_by_role("row").filter(has_text="predictable text").first).to_contain_text(
            "0.32.0 → 0.33.0"
        )
        assert_readable(page)


def test_commands_are_code_and_each_of_eight_own_prompts_has_its_colour(browser, tmp_path):
    finding = replace(COLLAPSE, remedy="Run `specwatch plan` first.")
    write_history(tmp_path, 0.1, [Phase(finding=finding, prompts=tuple("abcdefgh"))])
    with opened(browser, report_in(tmp_path)) as page:
        expect(page.locator(".finding code")).to_have_text("specwatch plan")
        expect(page.locator(".finding")).not_to_contain_text("`")
        lines = page.locator("figure", has_text="Your prompts").locator("path.line")
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert len(set(lines.evaluate_all("all => all.map(each => getComputedStyle(each).stroke)"))) == 8


def test_an_outage_is_a_marked_gap_in_every_line(browser, tmp_path):
    write_history(tmp_path, 1, [Phase(0.5, outage="unwatched"), Phase(0.52, restart=False)])
    with opened(browser, report_in(tmp_path)) as page:
        expect(page.get_by_role("cell", name="specwatch was not running for 29 min")).to_be_visible()
        band = page.locator("rect.outage-band").first
        middle = sum(
            float(band.get_attribute(name)[:-1]) * share for name, share in (("x", 1), ("width", 0.5))
        )
        paths = page.locator("path.line").evaluate_all("all => all.map(each => each.getAttribute('d'))")
        runs = [
            [float(point.split()[0]) for point in run.split("L")]
            for path in paths
            for run in path.split("M")[1:]
        ]
        assert len(runs) == 2 * len(paths) > 10
        assert not [run for run in runs if run[0] < middle < run[-1]]


def test_print_shows_closed_sections_and_nothing_overlaps(browser, broken):
    with served(broken) as url, opened(browser, url, viewport={"width": 700, "height": 1000}) as page:
        page.emulate_media(media="print")
        for shown in (".evidence", TRANSCRIPT):
            assert page.locator(shown).evaluate("each => each.checkVisibility()")
        boxes = [each.bounding_box() for each in page.locator("main > :not(.charts, footer), figure").all()]
        for one, other in combinations(boxes, 2):
            assert any(
                one[at] + one[size] <= other[at] + 1 or other[at] + other[size] <= one[at] + 1
                for at, size in (("x", "width"), ("y", "height"))
            )


def test_hostile_text_neither_runs_nor_widens_the_report(browser, tmp_path):
    hostile = "</pre></title><img src=x onerror=alert(1)>" + "W" * 300
    write_history(tmp_path, 0.02, [hostile_phase(hostile)])
    with opened(browser, report_in(tmp_path)) as page:
        expect(page.locator(".summary")).to_have_text(hostile)
        expect(page.locator("img")).to_have_count(0)
        assert_readable(page)
