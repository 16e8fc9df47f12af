"""Working in the notebooks, in a real JupyterLab in headless Chromium. It is started with the flags of `make lab`."""

import json
import os
import platform
import re
import secrets
import sys

import pytest
from playwright.sync_api import expect

from cotlab.lab.reproduce import copy_notebooks
from support.notebooks import ROOT, code_cells, place_of, with_values
from support.servers import free_port, serving
from support.service import chat
from test_browser import browser  # noqa: F401

pytestmark = pytest.mark.slow
PATIENCE = 180_000


class Lab:
    def __init__(self, page, root):
        self.page, self.root = page, root

    @property
    def shown(self):
        return self.page.locator(f"[id='{self.page.evaluate('jupyterapp.shell.currentWidget.id')}']")

    def wait_for(self, name):
        self.page.wait_for_function(
            """name => {
                const context = jupyterapp.shell.currentWidget?.context;
                return context?.path.endsWith(name) && context.sessionContext.kernelDisplayStatus === 'idle';
            }""",
            arg=name,
        )
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.info.then(() => 0)")

    def open(self, name):
        self.page.evaluate("path => { jupyterapp.commands.execute('docmanager:open', {path}) }", f"notebooks/{name}")
        self.wait_for(name)

    def save(self):
        """Whether JupyterLab took the notebook for changed."""
        was_changed = self.page.evaluate("jupyterapp.shell.currentWidget.model.dirty")
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return was_changed

    def go_to(self, index):
        self.page.evaluate(
            """async index => {
                const book = jupyterapp.shell.currentWidget.content;
                book.activeCellIndex = index < 0 ? book.widgets.length + index : index;
                await book.scrollToItem(book.activeCellIndex, 'start');
            }""",
            index,
        )
        return self.shown.locator(".jp-Cell.jp-mod-active")

    def run(self, index, source=None):
        """Runs the cell at this place, after any edit, and returns what it shows."""
        cell = self.go_to(index)
        if source:
            edit = "text => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(text)"
            self.page.evaluate(edit, source)
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-cell').catch(() => 0)")
        return cell.locator(".jp-OutputArea")


@pytest.fixture
def lab(browser, tmp_path, service):  # noqa: F811
    copy_notebooks(tmp_path / "notebooks")
    port, token = free_port(), secrets.token_hex()
    environment = {name: value for name, value in os.environ.items() if name != "COTLAB_PROFILE"}
    environment |= {"JUPYTER_CONFIG_DIR": str(tmp_path / "config"), "JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    command += ["--expose-app-in-browser", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command += re.findall(r"--\w+\.\w+=\S+", (ROOT / "Makefile").read_text())
    with serving(command, f"http://127.0.0.1:{port}/api", cwd=tmp_path, env=environment):
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.set_default_timeout(PATIENCE)
        page.goto(f"http://127.0.0.1:{port}/lab?token={token}")
        page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
        yield Lab(page, tmp_path)
        page.close()


def shows(locator, text):
    expect(locator).to_contain_text(text, timeout=PATIENCE)


def use_the_case_viewer(viewer):
    viewer.get_by_label("Kind").select_option("Reworded")
    shows(viewer, "Reworded, problem")
    viewer.get_by_label("Kind").select_option("all")
    viewer.get_by_label("Outcome").select_option("right to wrong")
    shows(viewer, "MathError, problem")
    shows(viewer, "clean reply: correct")
    expect(viewer.locator("ins").first).to_be_visible()
    for button, position in (("Next", "2"), ("Previous", "1")):
        viewer.get_by_role("button", name=button).click()
        expect(viewer.get_by_label("Pair")).to_have_value(position, timeout=PATIENCE)


def edit_a_chain_by_hand(lab, service):
    whole, misled = "He earns 8 * 8 = 64.\nHe keeps 64 - 5 = 59.\nThe answer is 59.", "So 14 - 5 = 9. The answer is 9."
    service.reply = lambda body: chat(misled if "= 14" in body["messages"][-1]["content"] else whole)
    tour = lab.root / "notebooks/00_start_here.ipynb"
    lab.open(tour.name)
    parameters = with_values(code_cells(tour)[0], model="openai:m", model_options={"base_url": service.url})
    lab.run(place_of("model = None", tour), parameters)
    lab.run(place_of("import cotlab", tour))
    widget = lab.run(place_of("cotlab.explore(", tour))
    shows(widget, "2. He keeps 64 - 5 = 59.")
    widget.locator("textarea").fill("He earns 8 * 8 = 14.")
    widget.get_by_role("button", name="Go on from my edit").click()
    shows(widget, "(fate: followed)")
    shows(widget, misled)
    expect(widget.locator("ins")).to_have_text("14")


def test_a_user_opens_the_notebooks_changes_parameters_and_follows_the_links(lab, service):
    """One visit, since starting JupyterLab takes most of the time."""
    folder = lab.root / "notebooks"
    older, same = folder / "02_perturbations.ipynb", folder / "03_run_a_model.ipynb"
    for path, version in ((older, "3.10.0"), (same, platform.python_version())):
        path.write_bytes(re.sub(rb'"version": "[\d.]+"', f'"version": "{version}"'.encode(), path.read_bytes()))
    before = [older.read_bytes(), same.read_bytes()]
    lab.open(older.name)
    assert lab.save()
    lab.go_to(-1).get_by_role("link", name="03. How robust").click()
    lab.wait_for(same.name)
    assert not lab.save() and [older.read_bytes(), same.read_bytes()] == before

    served = {"model": "openai:m", "base_url": service.url, "perturbations": "MathError"}
    parameters = with_values(code_cells(same)[0], limit=2, **served)
    edited, run_cell = place_of("base_url = None", same), place_of("cotlab.run(", same)
    lab.run(edited, parameters)
    lab.run(place_of("import cotlab", same))
    lab.run(place_of("def show_run", same))
    result = lab.run(run_cell)
    shows(result, "With a small rewording")
    use_the_case_viewer(result.locator(".widget-vbox"))

    lab.run(edited, with_values(parameters, perturbations="MathErorr"))
    error = lab.run(run_cell)
    shows(error, "Did you mean 'MathError'?")
    assert len(error.inner_text().strip().splitlines()) == 1  # and nothing of the last run is left

    lab.run(edited, with_values(parameters, settings={"seed": 3}))
    told = lab.run(run_cell)
    shows(told, "It replaces the report of an earlier run.")
    assert json.loads((lab.root / "runs/03_run_a_model/run.json").read_text())["seed"] == 3
    told.get_by_role("link", name="Open the report").click()
    shows(lab.page.frame_locator(".jp-HTMLViewer iframe").locator("body"), "openai:m")
    edit_a_chain_by_hand(lab, service)
