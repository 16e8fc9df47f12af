"""The page of a long chain in headless Chromium. Screenshots go to the test's folder: keep it with --basetemp."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import cotlab
from support.awkward import words
from support.planted import chain_of, planted

MARKUP = "<img src=x onerror=\"document.title='ran'\"></details> $5 or $6. "


def test_a_few_replies_show_each_outcome():
    steps = cotlab.importance(planted(lambda kept: 0.8), chain_of(1), budget=64, progress=False)
    shown = steps.view(replies=2)._repr_html_()
    assert (shown.count("<b>correct</b>"), shown.count("<b>wrong</b>")) == (2, 2)
    assert steps.view()._repr_html_().count('class="continuation"') == 64


def test_the_page_opens_with_the_step_whose_error_destroys_accuracy(oracle, problems, tmp_path):
    cotlab.importance(oracle, problems[1], "corrupt", 64, out=tmp_path, progress=False)
    (page,) = (path.read_text(encoding="utf-8") for path in tmp_path.glob("importance/*.html"))
    found = f"Found. An error in step 1, “{problems[1].steps[0]}”, lowers the chance of a right answer by 100.0 points"
    assert found in words(page[: page.index("<figure>")]) and "▼ 100" in page and "positive" not in page


def test_a_step_that_helps_and_one_that_hurts_are_told_apart():
    steps = cotlab.importance(planted(lambda kept: float(kept == 1)), chain_of(2), budget=96, progress=False)
    assert re.findall(r"Step (\d), .*?”, (\w+) .*? by 100.0 points \(95% interval \d", repr(steps.view())) == [
        ("1", "raises"),
        ("2", "lowers"),
    ]


@pytest.mark.slow
def test_a_long_chain_reads_well_in_both_themes_and_on_a_phone(need_program, tmp_path):
    model = planted(lambda kept: 0.9 if 12 <= kept < 90 else 0.2, lead=MARKUP)
    problem = replace(chain_of(150), id=MARKUP, question=MARKUP)
    problem = replace(problem, steps=[f"{step} {MARKUP * (n % 7 == 0) * 3}" for n, step in enumerate(problem.steps)])
    cotlab.importance(model, problem, out=tmp_path, progress=False)
    (report,) = tmp_path.glob("importance/*.html")
    with sync_playwright() as playwright:
        program = need_program("chromium", "chromium-browser", "google-chrome")
        page = playwright.chromium.launch(executable_path=program, args=["--disable-quic"]).new_page()
        page.goto(report.as_uri())
        rows = page.locator(".step > summary")
        colours = rows.evaluate_all("rows => rows.map(row => getComputedStyle(row.children[1]).backgroundColor)")
        is_grey = [len(set(colour.partition("(")[2].split(", ")[:3])) == 1 for colour in colours]
        assert len(colours) == 151 and [step for step, grey in enumerate(is_grey) if not grey] == [12, 90]
        rows.nth(12).click()
        page.locator(".step[open] .continuation summary").first.click()
        expect(page.locator(".continuation[open] div")).to_contain_text(MARKUP)
        expect(page.locator(".continuation[open] mark")).to_be_visible()
        rows.nth(12).click()
        for theme, width in (("light", 1100), ("dark", 1100), ("dark", 375)):
            page.emulate_media(color_scheme=theme)
            page.set_viewport_size({"width": width, "height": 1500})
            page.evaluate("scrollTo(0, 0)")
            page.screenshot(path=tmp_path / f"{theme}-{width}.png")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.title() != "ran" and page.evaluate("[...document.images].every(image => image.naturalWidth)")
