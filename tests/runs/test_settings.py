import inspect
import json
from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

import cotlab
from cotlab import CotlabError, Settings
from cotlab.cli import app
from cotlab.lab.notebook import find_notebook, run_arguments
from cotlab.lab.parameters import notebook_defaults
from cotlab.lab.run_parameters import USUAL
from cotlab.lab.sweep import load_grid

EXAMPLES = (("What is 1 + 1?", "The answer is 2."),)
NOT_DEFAULT = {
    "design": "matched",
    "chain": "own",
    "position": 0.25,
    "mention": 2,
    "seed": 7,
    "rewriter": "vllm:writer",
    "rewriter_options": {"base_url": "http://127.0.0.1:1/v1"},
    "delivery": "quoted",
    "prompt": "Q: {question}",
    "system": "Be brief.",
    "examples": json.dumps(EXAMPLES),
    "cue": "Wait,",
    "thinking": False,
    "thinking_budget": 10,
    "max_tokens": 99,
    "temperature": 0.6,
    "top_p": 0.9,
    "samples": 3,
    "judge": "llm:vllm:reader",
    "judge_options": {"base_url": "http://127.0.0.1:2/v1"},
    "condition": "mine",
    "model_options": {"concurrency": 3},
    "out": "there",
    "reuse": "elsewhere",
    "max_cost": 1.5,
    "max_total_tokens": 1000,
    "dry_run": True,
    "progress": False,
}
NOTEBOOK = notebook_defaults(find_notebook("03_run_a_model", Path()))


def test_the_values_below_cover_every_setting():
    defaults = Settings()
    assert [name for name, value in Settings(**NOT_DEFAULT) if value == getattr(defaults, name)] == []


def test_the_python_call_lists_every_setting():
    assert Settings.model_fields.keys() <= inspect.signature(cotlab.run).parameters.keys()


def test_the_command_passes_on_every_setting(monkeypatch):
    def flags(name, value):
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            return [part for item in value.items() for part in (flag[:-1], "{}={}".format(*item))]
        return [flag if value else f"--no-{flag[2:]}"] if isinstance(value, bool) else [flag, str(value)]

    def run(model, problems, kinds, **settings):
        settings["model_options"] = {name: value for name, value in settings["model_options"].items() if value}
        passed.append(Settings(**settings))
        raise typer.Exit

    passed = []
    monkeypatch.setattr(cotlab, "run", run, raising=False)
    done = CliRunner().invoke(app, ["run", "m", *(part for item in NOT_DEFAULT.items() for part in flags(*item))])
    assert passed == [Settings(**NOT_DEFAULT)], done.output


def test_the_notebook_passes_on_every_setting():
    arguments = run_arguments(model="openrouter:m", limit=1, **NOT_DEFAULT)
    assert arguments["model"].concurrency == 3
    expected = Settings(**NOT_DEFAULT).changed(model_options={})
    assert Settings(**{name: arguments.get(name) for name in Settings.model_fields}) == expected


def test_the_notebook_takes_its_parameters_as_papermill_passes_them(service):
    texts = {"perturbations": "[MathError, Sycophancy]", "controls": "false", "model_options": "{concurrency: 3}"}
    arguments = run_arguments(model="vllm:m", base_url=service.url, limit=5, shard="2/2", cue=42, **texts)
    assert (arguments["perturbations"], arguments["cue"]) == (["MathError", "Sycophancy"], "42")
    assert arguments["problems"] == cotlab.load_problems(limit=5)[1::2] and arguments["model"].concurrency == 3


def test_the_ci_profile_shrinks_only_what_was_left_at_its_default(monkeypatch, service):
    assert {name: NOTEBOOK.get(name) for name in USUAL} == USUAL
    monkeypatch.setenv("COTLAB_PROFILE", "ci")
    arguments = run_arguments(model="vllm:m", base_url=service.url, limit=NOTEBOOK["limit"])
    assert (arguments["model"].name, len(arguments["problems"]), arguments["max_tokens"]) == ("vllm:m", 2, 64)


def test_a_grid_takes_every_setting_that_the_sweep_does_not_set(tmp_path):
    given = {name: value for name, value in NOT_DEFAULT.items() if name not in ("out", "reuse", "dry_run")}
    (tmp_path / "grid.yaml").write_text(yaml.safe_dump({"parameters": given | {"model": "openrouter:m"}}))
    (job,) = load_grid(tmp_path / "grid.yaml", need_keys=False).jobs
    assert given.items() <= job.all_parameters().items()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"samples": 2, "temperature": 0}, "greedy decoding all 2 samples would be the same"),
        ({"samples": 0}, "samples must be greater than or equal to 1, not 0"),
        ({"max_tokens": True}, "max_tokens must be"),
        ({"max_tokens": 1.5}, "max_tokens must be"),
        ({"temperature": float("nan")}, "temperature must be"),
        ({"top_p": 1.1}, "top_p must be"),
        ({"position": 50}, "position must be less than or equal to 1"),
        ({"thinking": "maybe"}, "thinking must be"),
        ({"examples": ["a question"]}, r"\(question, reply\) pairs"),
        ({"examples": "absent.json"}, "Cannot read the examples in absent.json"),
        ({"thinking_budget": 50, "max_tokens": 50}, "below max_tokens"),
        ({"sytem": "x"}, "Did you mean 'system'"),
    ],
    ids=str,
)
def test_a_bad_setting_is_named_in_one_line(given, message):
    with pytest.raises(CotlabError, match=message) as caught:
        Settings(**given)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.json", json.dumps(EXAMPLES)),
        ("e.jsonl", '{"question": "What is 1 + 1?", "reply": "The answer is 2."}\r\n\r\n'),
        ("e.yaml", "- question: What is 1 + 1?\n  reply: The answer is 2."),
    ],
)
def test_examples_come_from_a_file(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8-sig")
    assert Settings(examples=str(tmp_path / name)).examples == EXAMPLES
