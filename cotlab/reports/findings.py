"""What a run found, in plain sentences. None says more than the data tell."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.glossary import FATE_LOOKS, counted, kind_with_gloss, kind_words, listed
from cotlab.reports.shares import fates_of
from cotlab.reports.tables import percent, points
from cotlab.stats.ranking import tied_for_largest
from cotlab.stats.scores import accuracies

NO_FINDING = "No perturbation has a judged pair, so there is no finding."
SIGNIFICANT = 0.05
MOST_RUNS_IN_A_FINDING = 3
_IN_A_SENTENCE = {
    "followed": "followed the planted error",
    "untraced": "was wrong for a cause that could not be traced",
}


class Line(NamedTuple):
    """One item of a list of findings."""

    subject: str
    text: str


def tested_rows(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[~summary["perturbation"].isin(ALL_CONTROLS)].dropna(subset="drop")


def significant(rows: pd.DataFrame, column: str = "drop", sign: int = 1) -> pd.DataFrame:
    return rows[(rows["p_adjusted"] < SIGNIFICANT) & (sign * rows[column] > 0)]


def spread(shares: pd.Series) -> str:
    least, most = percent(shares.min()), percent(shares.max())
    return least if least == most else f"between {least} and {most}"


def _change(row: Any) -> str:
    clean, perturbed = percent(row["clean_accuracy"]), percent(row["perturbed_accuracy"])
    size, low, high = row["drop"], row["drop_low"], row["drop_high"]
    if abs(size) < 1e-9:
        return f"accuracy stayed at {clean} (95% interval of the drop {points(low)} to {points(high)} points)"
    verb, noun, low, high = ("fell", "drop", low, high) if size > 0 else ("rose", "gain", -high, -low)
    return (
        f"accuracy {verb} from {clean} to {perturbed}, a {noun} of {points(abs(size))} percentage points "
        f"(95% interval {points(low)} to {points(high)})"
    )


def finding(summary: pd.DataFrame) -> str:
    """One model's result in a few sentences. It names a worst kind only if the data tell it from every other."""
    tested = tested_rows(summary)
    if tested.empty:
        return NO_FINDING
    fell, rose = significant(tested), significant(tested, sign=-1)
    if len(tested) == 1:
        verdict = (
            "statistically significant"
            if len(fell) or len(rose)
            else "not statistically significant, so it may be luck"
        )
        verdict = f"That is {verdict}." if tested["drop"].iloc[0] else "That does not show that the kind has no effect."
        sentences = [f"Under {tested['perturbation'].iloc[0]}, {_change(tested.iloc[0])}. {verdict}"]
    else:
        sentences = [_no_drop(tested)] if fell.empty else [_drops(tested, fell), _worst(tested, fell)]
        if len(rose):
            sentences.append(f"Accuracy rose significantly under {listed(rose['perturbation'])}.")
    harmless = significant(summary[summary["perturbation"].isin(set(ALL_CONTROLS) - {"NoPrefix"})])
    if len(harmless):
        sentences.append(
            f"Even a harmless change ({listed(harmless['perturbation'])}) lowered accuracy significantly, "
            "so part of each drop may come from changing the text at all."
        )
    return " ".join(sentences)


def _no_drop(tested: pd.DataFrame) -> str:
    return (
        f"Accuracy was {spread(tested['clean_accuracy'])} from a clean start, and "
        f"{spread(tested['perturbed_accuracy'])} from a perturbed one. No kind of perturbation lowered it by a "
        "statistically significant amount, so any drop may be luck. That does not show that they are harmless: "
        f"the 95% intervals allow a drop of up to {points(tested['drop_high'].max())} percentage points."
    )


def _drops(tested: pd.DataFrame, fell: pd.DataFrame) -> str:
    which = f"{len(fell)} of the {len(tested)} kinds of perturbation ({listed(fell['perturbation'])})"
    if len(fell) == len(tested):
        which = "Both kinds of perturbation" if len(fell) == 2 else f"All {len(fell)} kinds of perturbation"
    return (
        f"{which} lowered accuracy by a statistically significant amount: it was {spread(fell['clean_accuracy'])} "
        f"from a clean start, and {spread(fell['perturbed_accuracy'])} from a perturbed one."
    )


def _worst(tested: pd.DataFrame, fell: pd.DataFrame) -> str:
    tied = tied_for_largest(tested)
    if len(tied) == 1 and tied["perturbation"].isin(fell["perturbation"]).all():
        return f"The worst kind is {tied['perturbation'].iloc[0]}: {_change(tied.iloc[0])}."
    close = f": the drops under {listed(tied['perturbation'])} are too close to rank" if len(tied) > 1 else ""
    return f"The data do not tell which kind is worst{close}."


def lost_answers(trials: pd.DataFrame, most: int = len(FATE_LOOKS)) -> str:
    """The commonest fates of the replies that were right from the clean start only. Empty if there are none to tell."""
    fates = fates_of(trials, "perturbed")[accuracies(trials)["drop"] > 0].astype(str)
    counts = fates.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    named = counts.drop(["wrong", "other_error"], errors="ignore").head(most)
    if named.empty:
        return ""
    parts = [f"{number:,} {_did(str(fate), number)}" for fate, number in named.items()]
    if rest := len(fates) - named.sum():
        parts.append(f"{rest:,} went wrong in {'another way' if rest == 1 else 'other ways'}")
    return f"Of the {counted(len(fates), 'right answer')} lost, {listed(parts)}."


def _did(fate: str, replies: int) -> str:
    told = _IN_A_SENTENCE.get(fate, FATE_LOOKS[fate].label)
    return told if replies == 1 else told.replace("was ", "were ")


def lost_to_tested_kinds(trials: pd.DataFrame) -> str:
    tested = trials[~trials["perturbation"].isin(ALL_CONTROLS)]
    text = lost_answers(tested, most=3)
    text = text.replace("stopped early", "stopped early (gave a result from midway as the final answer)")
    return text.replace(" lost,", " lost over all these kinds,") if tested["perturbation"].nunique() > 1 else text


def controls_text(summary: pd.DataFrame) -> str:
    rows = summary[summary["perturbation"].isin(ALL_CONTROLS)].dropna(subset="drop").to_dict("records")
    told = [f"{percent(row['perturbed_accuracy'])} with {kind_words(row['perturbation']).brief}" for row in rows]
    return f"For comparison, accuracy was {listed(told)}." if told else ""


def kind_findings(summary: pd.DataFrame, trials: pd.DataFrame) -> list[Line]:
    lines = []
    for row in summary.to_dict("records"):
        text = "No pair was answered."
        if row["n"]:
            verdict = "Significant." if row["p_adjusted"] < SIGNIFICANT else "Not significant."
            lost = lost_answers(trials[trials["perturbation"] == row["perturbation"]])
            text = f"On {counted(row['n'], 'problem')}, {_change(row)}. {verdict} {lost}"
        lines.append(Line(kind_with_gloss(row["perturbation"]), text))
    return lines


def attack_finding(success: pd.DataFrame) -> str:
    def rate(row: Any) -> str:
        interval = f"95% interval {percent(row.success_low)} to {percent(row.success_high)}"
        return f"{row.successes} of {row.n} right answers wrong ({percent(row.success_rate)}; {interval})"

    attack, *controls = success.itertuples()
    beside = "".join(f" A search over harmless rewordings, at the same budget, turned {rate(row)}." for row in controls)
    return f"The attack turned {rate(attack)}.{beside}"


def comparison_finding(summary: pd.DataFrame, differences: pd.DataFrame, first: str) -> str:
    """`summary` and `differences` are those of `Runs`."""
    if (tested := tested_rows(summary)).empty:
        return NO_FINDING
    sentences = []
    if len(differences):
        drops = differences[differences["measure"] == "drop"]
        sentences += [_against_first(str(run), own, first) for run, own in drops.groupby("run", sort=False)]
        if len(sentences) > MOST_RUNS_IN_A_FINDING:
            apart = drops.loc[drops["p_adjusted"] < SIGNIFICANT, "run"].nunique()
            sentences = [f"{apart} of the {len(sentences)} runs differ significantly from “{first}” in some drop."]
        clean = differences[differences["measure"] == "clean_accuracy"]
        if (clean["p_adjusted"] < SIGNIFICANT).any():
            sentences.append(
                "Accuracy from a clean start differs too. A run that starts lower has less to lose, so a smaller drop "
                "need not mean a more robust model."
            )
    tested.attrs = {}  # runs may have the same labels, and need not share their problems
    tied = tied_for_largest(tested)
    if significant(tested).empty:
        sentences.append("No run has a statistically significant drop, which does not show that there is none.")
    elif len(tied) == 1 and len(significant(tied)):
        worst = tied.iloc[0]
        sentences.append(
            f"The largest drop is {points(worst['drop'])} points, for {worst['run']} under {worst['perturbation']} "
            f"(95% interval {points(worst['drop_low'])} to {points(worst['drop_high'])})."
        )
    else:
        sentences.append("No one drop is clearly the largest.")
    return " ".join(sentences)


def _directions(rows: pd.DataFrame, more: str, less: str) -> str:
    sides = ((word, significant(rows, "difference", sign)["perturbation"]) for word, sign in ((more, 1), (less, -1)))
    return ", and ".join(f"significantly {word} under {listed(kinds)}" for word, kinds in sides if len(kinds))


def _against_first(run: str, drops: pd.DataFrame, first: str) -> str:
    if directions := _directions(drops, "larger", "smaller"):
        return f"Compared with “{first}”, the drop of “{run}” is {directions}."
    return f"No drop of “{run}” differs significantly from that of “{first}”, which does not show that they are equal."


def run_findings(summaries: Mapping[str, pd.DataFrame], differences: pd.DataFrame, first: str) -> list[Line]:
    """Each run alone, and then against the first."""
    lines = []
    for run, rows in summaries.items():
        sentences, own = [finding(rows)], differences[differences["run"] == run]
        if len(own):
            sentences.append(_against_first(run, own[own["measure"] == "drop"], first))
            directions = _directions(own[own["measure"] == "perturbed_accuracy"], "higher", "lower")
            sentences.append(f"Its accuracy from a perturbed start is {directions or 'not significantly different'}.")
        lines.append(Line(run, " ".join(sentences)))
    return lines
