"""The report in headless Chromium. Screenshots go to the test's folder: keep it with --basetemp."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import cotlab
from cotlab.lab.notebook import data_folder
from cotlab.reports.report import write_report
from support import awkward
from support.fakes import Oracle

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=\"document.title='ran'\"></details><script>document.title='ran'</script> $5 or $6"


@pytest.fixture(scope="module")
def browser(need_program):
    program = need_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.mark.parametrize(("theme", "width"), [("light", 1100), ("dark", 1100), ("light", 375)])
def test_the_report_stands_alone_and_its_text_stays_text(browser, problems, tmp_path, theme, width):
    class Hostile(Oracle):
        name = f"=1+1 {MARKUP}"

        def reply(self, request):
            return cotlab.Completion(f"{MARKUP}\n{super().reply(request).text}")

    cotlab.run(Hostile(problems), problems, out=tmp_path, progress=False)
    page, fetched = browser.new_page(color_scheme=theme, viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("summary").first.click()
    page.locator("details details summary").first.click()
    expect(page.locator(".case").first).to_contain_text(MARKUP)
    expect(page.locator(".case mark").first).to_be_visible()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.title() != "ran" and [url for url in fetched if not url.startswith("data:")] == [page.url]


# What reaches past the screen's edge, or is wider than the box that it stands in.
CUT_OFF = """() => [...document.body.querySelectorAll('*')].filter(part => {
    const box = part.getBoundingClientRect();
    const overflows = part.clientWidth > 0 && part.scrollWidth > part.clientWidth + 1;
    return box.width > 0 && (box.left < 0 || box.right > document.documentElement.clientWidth || overflows);
}).map(part => part.outerHTML.slice(0, 120))"""
# The columns of a table of figures whose name or meaning cannot be seen. On a phone, the names stand in the cells.
UNEXPLAINED = """() => [...document.querySelectorAll('.several table, .many table')].flatMap(table =>
    [...table.querySelectorAll('th')].filter((name, column) => {
        const meaning = table.querySelector('.meanings')?.cells[column], cell = table.tBodies[0].rows[0].cells[column];
        const isNamed = name.offsetHeight || getComputedStyle(cell, '::before').content.includes(name.textContent);
        return !(isNamed && meaning?.offsetHeight && meaning.textContent);
    }).map(name => name.textContent))"""


def recorded(folder):
    shutil.copytree(data_folder() / "recorded_run", folder / "run")
    write_report(folder / "run")
    return folder / "run/report.html"


@pytest.mark.parametrize("write", [recorded, awkward.thinking, awkward.attack, awkward.comparison])
def test_nothing_is_cut_off_and_each_column_is_explained_on_any_screen(browser, tmp_path, write):
    page = browser.new_page()
    page.goto(write(tmp_path).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.locator(".several").count() > 1
    for theme, width in (("light", 1280), ("dark", 900), ("light", 375), ("dark", 320)):
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 900})
        page.screenshot(path=tmp_path / f"{theme}-{width}.png")
        assert (page.evaluate(CUT_OFF), page.evaluate(UNEXPLAINED)) == ([], []), width
        ink = page.evaluate("getComputedStyle(document.querySelector('.lead')).color")
        assert ink == ("rgb(255, 255, 255)" if theme == "dark" else "rgb(0, 0, 0)")
    page.add_style_tag(content=".table { overflow-x: auto } td { white-space: nowrap }")
    assert page.evaluate(CUT_OFF), "the check must see a table that is cut off"
    page.close()
