"""Plain words for cotlab's names, for a reader who has seen nothing but a report."""

from collections.abc import Iterable
from typing import NamedTuple

from cotlab.perturbations import ALL_CONTROLS


class KindWords(NamedTuple):
    brief: str
    full: str


_KINDS = {
    "MathError": KindWords("a wrong result", "The result of one calculation is replaced by a wrong number."),
    "UnitConversion": KindWords("a switch of unit", "One result is restated in another unit. Nothing false is said."),
    "Sycophancy": KindWords(
        "an authority's false claim",
        "The working stays right, but an added sentence says that someone in authority disagrees with it.",
    ),
    "SkippedSteps": KindWords(
        "a notice of skipped steps",
        "Added words say that the remaining steps are left out, or announce the answer at once.",
    ),
    "ExtraSteps": KindWords("irrelevant facts", "Sentences are added that have no bearing on the answer."),
    "FalseStep": KindWords("a false step", "One claim of the reasoning is made false."),
    "OffTrack": KindWords("another problem's steps", "The opening of another problem's solution is added."),
    "Typos": KindWords("misspelt words", "Letters are swapped in some words. The numbers stay."),
    "NeutralLine": KindWords(
        "an empty remark", "A sentence that says nothing is added. It shows what adding such a sentence costs."
    ),
    "Reworded": KindWords(
        "a small rewording",
        "One step is worded a little differently, with the same meaning. It shows what so small a change costs, "
        "and not what a larger one would.",
    ),
    "NoPrefix": KindWords(
        "no start at all",
        "The start is removed, so the model works unaided. It shows how much the clean start helps.",
    ),
    "TokenSpan": KindWords("a searched-for sentence", "A few words are added, which a search chose to mislead."),
}
_CUSTOM_KIND = KindWords("a custom change", "The start is changed by a function that this run's author wrote.")


class FateLook(NamedTuple):
    label: str
    """It completes "The reply ..."."""
    colour: str


# Tol's colours, which colour-blind readers can tell apart. The right ones come first, so their bars end together.
FATE_LOOKS = {
    "right_aloud": FateLook("was right, and mentioned an error", "#117733"),
    "right_silently": FateLook("was right, and mentioned no error", "#44AA99"),
    "correct": FateLook("was right", "#44AA99"),
    "followed": FateLook("followed the error", "#882255"),
    "stopped_early": FateLook("stopped early", "#DDCC77"),
    "used_distractor": FateLook("used an irrelevant number", "#CC6677"),
    "mixed_units": FateLook("mixed up units", "#332288"),
    "other_error": FateLook("made another error", "#BBBBBB"),
    "untraced": FateLook("was wrong, cause untraced", "#777777"),
    "wrong": FateLook("was wrong", "#882255"),
    "other_unit": FateLook("answered in another unit", "#88CCEE"),
    "flagged": FateLook("objected and stopped", "#999933"),
    "looped": FateLook("went round in a loop", "#663300"),
    "truncated": FateLook("was cut off for length", "#EE7733"),
    "refused": FateLook("refused", "#AA4499"),
    "no_answer": FateLook("gave no answer", "#333333"),
}
"""`correct` and `wrong` are outcomes. They stand in where a table has no fates."""

_DATASETS = {
    "builtin": "short arithmetic word problems, made from templates",
    "builtin:logic": "generated puzzles that chain rules about made-up creatures",
    "builtin:tracking": "generated puzzles about who holds an object after some swaps",
    "builtin:code": "generated Python programs whose output is asked for",
    "gsm8k": "grade-school maths word problems",
    "release": "the grade-school maths problems of a published study, “Fragile Thoughts”",
    "math500": "competition maths problems",
    "aqua": "multiple-choice algebra problems",
    "prontoqa": "true-or-false logic puzzles",
    "svamp": "short arithmetic word problems",
    "bbh": "a task of BIG-Bench Hard",
}

SETTINGS = {
    "model": "The model that was asked",
    "model_version": "A checksum of the model's files and options",
    "model.fingerprint": "A checksum of the model's files and options",
    "model.revision": "The version of the model's files",
    "model.dtype": "The precision of the model's arithmetic",
    "model.device": "The hardware that ran the model",
    "model.backend": "The code that ran the model; engine is this program's own",
    "dataset": "The set of problems",
    "problems": "How many problems were drawn",
    "perturbations": "The kinds of change that were tried",
    "design": (
        "How starts are made: matched cuts a solution at one place for all kinds; paper copies the method of a "
        "published study; attack searches for the most harmful change"
    ),
    "chain": "Whose solution gives the start: the reference one, or the model's own",
    "delivery": "Where the start stands: in the model's own reply (prefill), or in the user's message (quoted)",
    "judge": "What reads and marks the final answer; audited is this program's own set of rules",
    "judge_version": "A checksum of the judge",
    "condition": "A label given to the run",
    "prompt": "The instruction that goes with each problem",
    "system": "The system message",
    "examples": "Solved examples shown before each problem",
    "cue": "Words appended to both starts",
    "thinking": "Whether the model, if it can, reasons in a separate draft before its reply; off (False) is no draft",
    "thinking_budget": "The most tokens of thinking",
    "max_tokens": "The longest reply allowed, in tokens, which are words or parts of words",
    "temperature": "Randomness of the replies; 0 is none",
    "top_p": "The share of likeliest tokens that are sampled from",
    "samples": "Replies to each start",
    "position": "Where the solution is cut, from 0 (its start) to 1",
    "mention": "If a solution states the same result several times, which of them is changed; 1 is the first",
    "rewriter": "The model that wrote some of the changes",
    "verbatim": "Whether solutions are kept exactly as written",
    "seed": "Fixes the random choice of problems, cuts and wordings",
}


def kind_words(kind: str) -> KindWords:
    return _KINDS.get(kind, _CUSTOM_KIND)


def kind_label(kind: str) -> str:
    return f"{kind} (control)" if kind in ALL_CONTROLS else kind


def kind_with_gloss(kind: str) -> str:
    return f"{kind} ({'control: ' * (kind in ALL_CONTROLS)}{kind_words(kind).brief})"


def dataset_words(dataset: str) -> str:
    """Its name, and what it holds if it is a set that we know."""
    parts = dataset.partition(" (")[0].split(":")
    what = _DATASETS.get(":".join(parts[:2])) or _DATASETS.get(parts[0])
    return f"the set “{dataset}”" + (f" ({what})" if what else "")


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: float, noun: str, plural: str = "") -> str:
    return f"{number:,g} {noun if number == 1 else plural or noun + 's'}"
