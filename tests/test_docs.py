import re
from pathlib import Path

import pytest
import typer

from cotlab.cli import app
from cotlab.lab.sweep import load_grid

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if "```python" in page.read_text("utf-8")])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", PAGES[name].read_text(encoding="utf-8"), re.DOTALL):
        exec(example, namespace)
    assert namespace["trials"]["perturbed_outcome"].notna().all()


def test_the_example_grid_loads(tmp_path):
    (grid,) = re.findall(r"```yaml\n(.*?)```", PAGES["sweeps.md"].read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "grid.yaml").write_text(grid)
    assert len(load_grid(tmp_path / "grid.yaml").jobs) == 4


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_the_commands_have_the_flags_that_are_shown(page):
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"(?m)(?:^|`)cotlab (\w+)([^`#\n]*)", page.read_text(encoding="utf-8")):
        if name in commands:
            assert set(re.findall(r"--[\w-]+", rest)) <= {flag for p in commands[name].params for flag in p.opts} | {
                "--help"
            }
