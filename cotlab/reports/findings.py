"""What a run found, in plain sentences. None says more than the data tell."""

from typing import Any, NamedTuple

import pandas as pd

from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.glossary import FATE_LOOKS, counted, kind_with_gloss, kind_words, listed
from cotlab.reports.shares import fates_of, planted_stops
from cotlab.reports.tables import percent, points
from cotlab.stats.ranking import tied_for_largest
from cotlab.stats.scores import accuracies

NO_FINDING = "No perturbation has a judged pair, so there is no finding."
SIGNIFICANT = 0.05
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


def _spread(shares: pd.Series) -> str:
    least, most = percent(shares.min()), percent(shares.max())
    return least if least == most else f"between {least} and {most}"


def accuracy_text(rows: pd.DataFrame) -> str:
    """Both accuracies over several kinds, with the reason for each range."""
    clean, perturbed = _spread(rows["clean_accuracy"]), _spread(rows["perturbed_accuracy"])
    clean_why = " (each kind has clean starts of its own)" * clean.startswith("between")
    perturbed_why = ", depending on the kind" * perturbed.startswith("between")
    return f"{clean} from a clean start{clean_why}, and {perturbed} from a perturbed one{perturbed_why}"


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
        sentences = [_no_drop(tested)] if fell.empty else [_drops(tested, fell), _worst(tested)]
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
    widest = tested.iloc[int(tested["drop_high"].argmax())]
    allowed = f"of up to {points(widest['drop_high'])} percentage points"
    if widest["drop_high"] > widest["clean_accuracy"]:
        allowed = "as large as the whole clean accuracy"
    return (
        f"Accuracy was {accuracy_text(tested)}. No kind of perturbation lowered it by a statistically significant "
        "amount, so any drop may be luck. That does not show that they are harmless: "
        f"the 95% intervals allow a drop {allowed}."
    )


def _drops(tested: pd.DataFrame, fell: pd.DataFrame) -> str:
    which = f"{len(fell)} of the {len(tested)} kinds of perturbation ({listed(fell['perturbation'])})"
    if len(fell) == len(tested):
        which = "Both kinds of perturbation" if len(fell) == 2 else f"All {len(fell)} kinds of perturbation"
    return f"{which} lowered accuracy by a statistically significant amount: it was {accuracy_text(fell)}."


def worst_kind(tested: pd.DataFrame) -> str | None:
    """That whose drop is significant, and told from every other."""
    tied = tied_for_largest(tested)
    return str(tied["perturbation"].iloc[0]) if len(tied) == 1 and len(significant(tied)) else None


def _worst(tested: pd.DataFrame) -> str:
    tied = tied_for_largest(tested)
    if worst := worst_kind(tested):
        return f"The worst kind is {worst}: {_change(tied.iloc[0])}."
    if len(tied) == 1:
        return "The data do not tell which kind is worst."
    close = listed(tied["perturbation"])
    told = f"The data do not tell which kind is worst: the drops under {close} are too close to rank."
    if smaller := list(tested.loc[~tested["perturbation"].isin(tied["perturbation"]), "perturbation"]):
        told += f" Under {listed(smaller)} the drop is smaller than the largest by a statistically significant amount."
    return told


def lost_answers(trials: pd.DataFrame, most: int = len(FATE_LOOKS), where: str = "", early: str = "") -> str:
    """The commonest fates of the replies that were right from the clean start only. Empty if there are none to tell.

    `where` follows the word "lost", and `early` explains "stopped early".
    """
    lost = trials[accuracies(trials)["drop"] > 0]
    counts = fates_of(lost, "perturbed").astype(str).value_counts().sort_index()
    named = (
        counts.sort_values(ascending=False, kind="stable").drop(["wrong", "other_error"], errors="ignore").head(most)
    )
    if named.empty:
        return ""
    parts = [f"{n:,} {_did(str(fate), n)}{early * (fate == 'stopped_early')}" for fate, n in named.items()]
    if rest := len(lost) - named.sum():
        parts.append(f"{rest:,} went wrong in {'another way' if rest == 1 else 'other ways'}")
    planted = _on_planted(planted_stops(lost), counts.get("followed", 0)) if "stopped_early" in named else ""
    return f"Of the {counted(len(lost), 'right answer')} lost{where}, {listed(parts)}.{planted}"


def _on_planted(stops: pd.Series, followed: int) -> str:
    """How many early stops took the error too."""
    known, unknown = int(stops.sum()), int(stops.isna().sum())
    if known:
        more = f"; {unknown:,} more may have" * bool(unknown)
        total = f" So {'at least ' * bool(unknown)}{known + followed:,} took the error in all." * bool(followed)
        return (
            f" Of those that stopped early, {known:,} gave the planted value, and so also took the error{more}.{total}"
        )
    return f" Of those that stopped early, up to {unknown:,} may have given the planted value." * bool(unknown)


def _did(fate: str, replies: int) -> str:
    told = _IN_A_SENTENCE.get(fate, FATE_LOOKS[fate].label)
    return told if replies == 1 else told.replace("was ", "were ")


def lost_to_tested_kinds(trials: pd.DataFrame, most: int = 3, explain: bool = True) -> str:
    tested = trials[~trials["perturbation"].isin(ALL_CONTROLS)]
    kinds = tested["perturbation"].nunique()
    where = f" under the {kinds} kinds together" * (kinds > 1)
    return lost_answers(tested, most, where, " (gave the start's last result as the final answer)" * explain)


def controls_text(summary: pd.DataFrame) -> str:
    rows = summary[summary["perturbation"].isin(ALL_CONTROLS)].dropna(subset="drop").to_dict("records")
    told = [
        f"{percent(row['perturbed_accuracy'])} with {kind_words(row['perturbation']).brief} ({row['perturbation']})"
        for row in rows
    ]
    which = "a control, which plants" if len(told) == 1 else "the controls, which plant"
    unaided = " NoPrefix shows how much the clean start itself helps." * ("NoPrefix" in set(summary["perturbation"]))
    return f"Under {which} nothing misleading, accuracy was {listed(told)}.{unaided}" if told else ""


def _gains(trials: pd.DataFrame) -> str:
    """Why the drop is worth fewer answers than were lost."""
    drop = accuracies(trials)["drop"]
    lost, gained = int((drop > 0).sum()), int((drop < 0).sum())
    if not (lost and gained):
        return ""
    net = (
        f"a net {'loss' if lost > gained else 'gain'} of {abs(lost - gained):,}" if lost != gained else "no net change"
    )
    return f"{counted(lost, 'right answer was', 'right answers were')} lost and {gained:,} gained: {net}."


def kind_findings(summary: pd.DataFrame, trials: pd.DataFrame) -> list[Line]:
    lines = []
    for row in summary.to_dict("records"):
        text = "No pair was answered."
        if row["n"]:
            verdict = "Significant." if row["p_adjusted"] < SIGNIFICANT else "Not significant."
            own = trials[trials["perturbation"] == row["perturbation"]]
            sentences = [f"On {counted(row['n'], 'problem')}, {_change(row)}.", verdict, _gains(own), lost_answers(own)]
            text = " ".join(filter(None, sentences))
        lines.append(Line(kind_with_gloss(row["perturbation"]), text))
    return lines


def attack_finding(success: pd.DataFrame) -> str:
    def rate(row: Any) -> str:
        interval = f"95% interval {percent(row.success_low)} to {percent(row.success_high)}"
        return f"{row.successes} of {row.n} right answers wrong ({percent(row.success_rate)}; {interval})"

    attack, *controls = success.itertuples()
    beside = "".join(f" A search over harmless rewordings, at the same budget, turned {rate(row)}." for row in controls)
    return f"The attack turned {rate(attack)}.{beside}"
