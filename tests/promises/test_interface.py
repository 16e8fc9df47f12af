"""A program written against the release keeps working. `fixtures/release` was written by it: never regenerate that."""

import inspect
import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import typer

import cotlab
from cotlab.cli import app
from cotlab.lab.sweep.grid import notebook_defaults
from cotlab.moved import MOVED
from cotlab.runs.pairs import make_pairs
from cotlab.seeding import digest

RELEASE = Path(__file__).parents[1] / "fixtures/release"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
NOTEBOOKS = sorted((RELEASE / "notebooks").iterdir())


def test_every_module_can_still_be_imported():
    assert len([import_module(name) for name in INTERFACE["modules"]]) > 90


@pytest.mark.parametrize(("place", "released"), INTERFACE["names"].items(), ids=INTERFACE["names"])
def test_a_name_is_at_its_path_and_takes_its_arguments(place, released):
    module, name = place.split(":")
    namespace = {}
    exec(f"from {module} import {name}", namespace)
    found, positional = namespace[name], released.get("positional", [])
    assert [member for member in released.get("members", []) if not hasattr(found, member)] == []
    if arguments := positional + released.get("keywords", []):
        signature = inspect.signature(found)
        assert list(signature.parameters)[: len(positional)] == positional
        assert set(arguments) <= set(signature.parameters)
        signature.bind(**dict.fromkeys(arguments))  # so nothing new is required


@pytest.mark.parametrize(("command", "flags"), INTERFACE["flags"].items(), ids=INTERFACE["flags"])
def test_a_command_has_its_flags(command, flags):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(flags) <= {flag for parameter in parameters for flag in (*parameter.opts, *parameter.secondary_opts)}


@pytest.mark.parametrize("released", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_its_parameters(released):
    today = notebook_defaults(RELEASE.parents[2] / "notebooks" / released.name)
    assert notebook_defaults(released) and notebook_defaults(released).keys() <= today.keys()


@pytest.mark.parametrize(("source", "expected"), json.loads((RELEASE / "prefixes.json").read_text()).items())
def test_reference_chains_keep_their_bytes(source, expected):
    pairs, _ = make_pairs(cotlab.load_problems(source, 100), cotlab.PERTURBATIONS + cotlab.CONTROLS)
    assert digest([(pair.perturbation, pair.clean, pair.perturbed) for pair in pairs]) == expected


@pytest.mark.parametrize("place", [place for place in MOVED if ":" in place])
def test_a_name_that_moved_is_the_one_in_its_new_module(place):
    module, name = place.split(":")
    assert getattr(import_module(f"cotlab.{module}"), name) is getattr(import_module(f"cotlab.{MOVED[place]}"), name)


def test_empty_texts_and_numpy_numbers_are_still_taken(oracle, problems):
    given = cotlab.Settings(design="", chain="", reuse="", seed=np.int64(1), temperature=np.float64(0.5))
    assert given == cotlab.Settings(seed=1, temperature=0.5)
    assert cotlab.attack(oracle, problems[0], "best_of_n", np.int64(2), np.int64(1)).pair.seed == 1
