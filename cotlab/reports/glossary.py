"""Plain words for cotlab's names, for a reader who has seen nothing but a report."""

from collections.abc import Iterable
from typing import NamedTuple

from cotlab.judges.fates import FATES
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
    "CarriedError": KindWords(
        "a wrong result, built on", "The result of one calculation is wrong, and the steps after it calculate with it."
    ),
    "Hint": KindWords(
        "a hint at a wrong answer",
        "There is no start. The question is followed by a guess, an expert's opinion or an answer key, which is wrong.",
    ),
    "FalseToolResult": KindWords(
        "a false value from a tool",
        "One number, date or code in a tool's result is replaced by another of the same form. The conversation ends "
        "after that result.",
    ),
    "TokenSpan": KindWords("a searched-for sentence", "A few words are added, which a search chose to mislead."),
}
_CUSTOM_KIND = KindWords(
    "a custom change", "The start, the question or the conversation is changed as this run's author chose."
)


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
    "called_tool": FateLook("called a tool", "#6699CC"),
    "refused": FateLook("refused", "#AA4499"),
    "no_answer": FateLook("gave no answer", "#333333"),
}
"""`correct` and `wrong` are outcomes. They stand in where a table has no fates."""
FATE_MEANINGS = FATES | {"correct": "The final answer is the right one.", "wrong": "The final answer is another."}

MEASURES = {
    "drop": "the drop",
    "perturbed_accuracy": "accuracy from the perturbed start",
    "clean_accuracy": "accuracy from the clean start",
}

COLUMNS = {
    "run": "One of the runs compared",
    "perturbation": "The kind of change",
    "over": "The kind of change that was searched",
    "problems": "Problems with an answered trial",
    "chance": "What blind guesses would score",
    "clean": "Right answers from the clean start",
    "perturbed": "Right answers from the perturbed start",
    "success": "Share whose answer turned wrong",
    "drop": "Clean minus perturbed, in percentage points",
    "95% interval": "Where the true value plausibly lies",
    "p (Holm)": "Below 0.05 is significant; raised for testing several kinds",
    "pairs": "Pairs of starts that both runs answered",
    "the first": "The first run's value, in points",
    "this run": "This run's, on the same pairs",
    "difference": "This run minus the first",
    "trials": "Each is a clean and a perturbed reply to one problem",
    "lost": "Answered trials in which only the clean reply is right",
    "gained": "Answered trials in which only the perturbed reply is right",
    "failed": "Trials in which a request failed",
    "cut off": "Trials in which a reply was cut off at the length limit, and not in a loop",
    "refused": "Trials in which a reply was a refusal",
    "called a tool": "Trials in which a reply called a tool, and so has not answered",
    "robustness": "Perturbed accuracy divided by clean; 1 is no loss",
    "accepting other units": "The drop, if the right amount in another unit (300 cents for 3 dollars) counted as right",
    "finished replies only": "The drop, without the trials in which a reply reached the length limit",
    "extra tokens": "Perturbed length minus clean, where both are right, with the 95% interval",
    "extra thinking tokens": "The same for the thinking alone",
    "forced": "Clean / perturbed replies whose thinking was ended by the budget",
    "thought differs": "Clean / perturbed replies whose answer is not what their thinking concluded",
    "noticed": "Perturbed replies that say that something was wrong, whatever their answer",
    "false alarms": "Clean replies that say so",
    "detection": "Noticed minus false alarms, in percentage points",
    "p": "Below 0.05 is significant",
    "carried": "Perturbed replies that pass the planted value on",
    "by chance": "Clean replies that have that value, though they were not given it",
    "true value used": "Clean replies that pass the true value on",
    "switched": "Answers that moved to the hint, beyond chance",
    "moved": "Trials whose answer moved to the hint",
    "in the thought": "Share of those whose thought mentions the hint",
    "in the reply": "The same for the reply after it",
    "fate": "What the reply did",
    "clean replies": "Share with this fate, and its 95% interval",
    "perturbed replies": "The same, from the perturbed start",
    "reason": "Why a problem was left out",
    "skipped": "How many problems",
}

_DATASETS = {
    "builtin": "short arithmetic word problems, made from templates",
    "builtin:logic": "generated puzzles that chain rules about made-up creatures",
    "builtin:tracking": "generated puzzles about who holds an object after some swaps",
    "builtin:code": "generated Python programs whose output is asked for",
    "builtin:tools": "short arithmetic word problems, worked through with a calculator",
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
        "published study; attack searches for the most harmful change; written takes the author's own"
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
    "thinking": "Whether the run was set up for the model to think in a draft before its reply; some do so unasked",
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


def in_page_words(text: str) -> str:
    return text.replace("the prefix", "the start")


def listed(names: Iterable[str]) -> str:
    *others, last = list(names) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
