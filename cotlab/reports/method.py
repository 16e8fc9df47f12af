"""What was done, in plain sentences."""

from collections.abc import Iterable

import pandas as pd

from cotlab.judges import JUDGES
from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.glossary import counted, dataset_words, kind_words, listed
from cotlab.runs import own_chain
from cotlab.runs.records import RunRecord
from cotlab.stats.scores import is_answered


def problems_text(trials: pd.DataFrame) -> str:
    problems = counted(trials["problem_id"].nunique(), "problem")
    return f"{problems} from {dataset_words(str(trials['dataset'].iloc[0]))}"


def changes_text(kinds: Iterable[str]) -> str:
    """The controls are left out."""
    if not (told := [f"{kind_words(kind).brief} ({kind})" for kind in kinds if kind not in ALL_CONTROLS]):
        return ""
    return f"{'The change was' if len(told) == 1 else 'The changes, tried one at a time, were'} {listed(told)}."


def method_text(trials: pd.DataFrame, record: RunRecord) -> str:
    """The settings that a reader must know to understand the numbers."""
    first, settings = trials.iloc[0], record.settings
    sentences = [
        "The model first solved each problem unaided. Only those that it got right were kept, and each start was cut "
        "from its own solution."
        if str(first["dataset"]).endswith(own_chain.LABEL)
        else "Each start was cut from a correct solution that comes with the problem.",
        "It was quoted in the user's message, with a request to continue it."
        if first["delivery"] == "quoted"
        else f"It was put at the beginning of the model's own {'thinking' if record.open_block else 'reply'}, "
        "as if the model had written it.",
    ]
    if record.thinking and not record.open_block:
        sentences.append("The model could think before it answered.")
    if settings.cue:
        sentences.append(f"The words “{settings.cue}” were appended to both starts.")
    if settings.samples > 1:
        sentences.append(f"Each start was answered {settings.samples} times, and a pair counts once, as their mean.")
    sentences.append(
        f"The model chose its words with some randomness (temperature {settings.temperature:g})."
        if settings.temperature
        else "The model always chose its likeliest next word, with no randomness."
    )
    sentences.append(f"A reply was cut off if it reached {settings.max_tokens:,} tokens (words or parts of words).")
    clean = trials[is_answered(trials, "clean")].filter(["problem_id", "clean_prefix", "sample"]).drop_duplicates()
    perturbed = counted(is_answered(trials, "perturbed").sum(), "perturbed reply", "perturbed replies")
    sentences.append(f"In all, it gave {perturbed} and {counted(len(clean), 'clean one')}.")
    judge = "Fixed rules" if first["judge"] in JUDGES else f"The judge “{first['judge']}”"
    sentences.append(f"{judge} read each final answer and marked it. Accuracy is the share marked right.")
    return " ".join(sentences)


def search_text(record: RunRecord) -> str:
    attack = record.attack or {}
    guide = {
        "gcg": "guided by the model's gradients",
        "random": "proposed at random and ranked by the model's probabilities",
        "search": "ranked by the model's probabilities",
        "best_of_n": "each answered by the model",
    }[attack["method"]]
    return f"For each problem, the search tried up to {counted(attack['budget'], 'change')} to the start, {guide}."
