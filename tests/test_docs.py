import ast
import re
from pathlib import Path

import pytest
import typer

from cotlab.cli import app
from cotlab.lab.sweep import load_grid

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def test_links_lead_somewhere():
    def leads_somewhere(page, file, anchor):
        target = page.parent / file if file else page
        if not anchor or not target.is_file():
            return target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
        return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    link = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
    links = [(page, *found) for page in PAGES.values() for found in link.findall(page.read_text(encoding="utf-8"))]
    assert len(links) > 30 and [found for found in links if not leads_somewhere(*found)] == []
    assert {file for _, file, _ in links} >= {f"docs/{name}" for name in PAGES if name != "README.md"}


def pages_with_examples():
    for name, page in PAGES.items():
        if examples := "".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)):
            yield pytest.param(examples, id=name, marks=[pytest.mark.slow] if "HuggingFaceTB" in examples else [])


@pytest.mark.parametrize("examples", list(pages_with_examples()))
def test_examples_run_and_give_what_their_comments_show(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, lines, results_shown = {}, examples.splitlines(), 0
    for statement in ast.parse(examples).body:
        comment = lines[statement.end_lineno - 1].partition("  # ")[2]
        if isinstance(statement, ast.Expr) and comment:
            assert eval(ast.unparse(statement), namespace) == ast.literal_eval(comment)
            results_shown += 1
        else:
            exec(ast.unparse(statement), namespace)
    assert results_shown or namespace["trials"]["perturbed_outcome"].notna().all()


def test_the_example_grid_loads(tmp_path):
    (grid,) = re.findall(r"```yaml\n(.*?)```", PAGES["sweeps.md"].read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "grid.yaml").write_text(grid)
    assert len(load_grid(tmp_path / "grid.yaml").jobs) == 4


def test_the_commands_have_the_flags_that_are_shown():
    commands = typer.main.get_command(app).commands
    flags = {
        name: {f for p in c.params for f in (*p.opts, *p.secondary_opts, "--help")} for name, c in commands.items()
    }
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES.values())
    shown = re.findall(r"(?m)(?:^cotlab (?=\w+ .*--)|`cotlab )(\w+)([^`#\n]*)", text)
    assert {name for name, _ in shown} == set(commands)
    used = {(name, flag) for name, rest in shown for flag in re.findall(r"--[\w-]+", rest)}
    assert len(used) > 10 and [(name, flag) for name, flag in used if flag not in flags[name]] == []
