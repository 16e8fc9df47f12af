"""Runs that strain a report. Each function writes a page into a folder, and returns its path."""

import re
import warnings
from html import unescape

import cotlab
from cotlab.models.thinking import MARKERS, Mode
from cotlab.reports.comparing import Runs
from support.fakes import Oracle, Scripted

LONG_NAME = "an-organisation/" + "Very_Long_Model_Name_Without_Any_Space_" * 3


def words(html):
    return " ".join(unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", html)).split())


class Rambler(Oracle):
    """Thinks at length, flags the error in its first sample, and fails on one problem."""

    name = LONG_NAME

    def thinking_mode(self, thinking):
        return Mode(thinks=True, open_block=MARKERS[0])

    def reply(self, request):
        right, misled = super().reply(cotlab.Request(request.prompt)).text, super().reply(request).text
        if right != misled and self.problems[0].question in request.prompt:
            return cotlab.Completion(error="overloaded: " + "x" * 200)
        doubt = "That was a mistake. " * (right != misled and request.sample == 0)
        text = f"{'Let me think. ' * 150}{doubt}</think>{right if doubt else misled}"
        return cotlab.Completion(text, completion_tokens=600 + len(doubt), thinking_tokens=590 + len(doubt))


def run(folder, model, problems, kinds, **settings):
    with warnings.catch_warnings(action="ignore", category=cotlab.errors.CotlabWarning):
        cotlab.run(model, problems, kinds, out=folder, progress=False, **settings)
    return folder / "report.html"


def thinking(folder):
    def a_custom_kind_with_a_name_that_goes_on_and_on_and_on_for_longer_than_any_line(site, rng):
        return site.clean + "Nothing follows from this.\n"

    problems = cotlab.load_problems("builtin", limit=6)
    kinds = [
        "MathError",
        "UnitConversion",
        a_custom_kind_with_a_name_that_goes_on_and_on_and_on_for_longer_than_any_line,
    ]
    return run(folder, Rambler(problems), problems, kinds, samples=2, temperature=0.6, system="Be exact. " * 30)


def logic(folder):
    problems = cotlab.load_problems("builtin:logic", limit=6)
    return run(folder, Scripted(lambda request: f"The answer is {problems[0].answer}."), problems, ["FalseStep"])


def unanswered(folder):
    problems = cotlab.load_problems("builtin", limit=2)
    clean = {cotlab.perturb(problem, "MathError").clean for problem in problems}
    model = Scripted(lambda request: "#### 1" if request.prefill in clean else cotlab.Completion(error="lost"))
    return run(folder, model, problems, ["MathError"])


def attack(folder):
    problems = cotlab.load_problems("builtin", limit=4)
    cotlab.attack_problems(Oracle(problems), problems, "best_of_n", budget=2, out=folder, progress=False)
    return folder / "report.html"


def comparison(folder):
    """Of two runs that differ in many settings."""
    problems = cotlab.load_problems("builtin", limit=6)
    others = {"delivery": "quoted", "system": "Be exact. " * 30, "max_tokens": 99, "cue": "Wait,", "samples": 2}
    run(folder / "a", Oracle(problems), problems, ["MathError", "Sycophancy"])
    model = Scripted(lambda request: "#### 1", name=LONG_NAME)
    run(folder / "b", model, problems, ["MathError"], temperature=0.5, top_p=0.9, **others)
    Runs.load([folder / "a", folder / "b"]).write(folder / "comparison.html")
    return folder / "comparison.html"
