"""A stored reply is found by its prefix. `fixtures/release` was written by a release: never regenerate it."""

import json
from pathlib import Path

import pytest

import cotlab
from cotlab.runs.pairs import make_pairs
from cotlab.seeding import digest

DIGESTS = json.loads((Path(__file__).parents[1] / "fixtures/release/prefixes.json").read_text())


@pytest.mark.parametrize(("source", "expected"), DIGESTS.items())
def test_reference_chains_keep_their_bytes(source, expected):
    pairs = make_pairs(cotlab.load_problems(source, 100), cotlab.PERTURBATIONS + cotlab.CONTROLS)
    assert digest([(pair.perturbation, pair.clean, pair.perturbed) for pair in pairs]) == expected
