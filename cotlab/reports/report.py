"""A run's tables and its one-file report, derived from its folder alone."""

import base64
import io
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cotlab.judges import Judge
from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.cases import case_html
from cotlab.reports.page import render
from cotlab.reports.plots import plot_drops, plot_outcomes, plot_success
from cotlab.reports.tables import attack_table, percent, points, printable, result_table, to_csv, token_table
from cotlab.runs.folder import RunFolder
from cotlab.runs.records import RunRecord
from cotlab.runs.stored import load_run
from cotlab.runs.trials import ARMS, ATTACK_DESIGN, without_texts
from cotlab.stats import attack_success, cautions, robustness
from cotlab.stats.cells import cells_of
from cotlab.stats.scores import accuracies, numbers, pair_numbers

NO_FINDING = "No perturbation has a judged pair, so there is no finding."
CASES_A_KIND = 40
"""The report stays small enough to send. The case viewer has them all."""
Recorded = RunRecord | dict[str, Any]
"""Copies of `03_run_a_model` pass `run.json` as it stands."""


def tested_rows(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[~summary["perturbation"].isin(ALL_CONTROLS)].dropna(subset="drop")


def finding(summary: pd.DataFrame) -> str:
    """One model's result in a sentence or two."""
    tested = tested_rows(summary)
    if tested.empty:
        return NO_FINDING
    worst = tested.iloc[tested["drop"].argmax()]
    clear = tested.loc[(tested["p_adjusted"] < 0.05) & (tested["drop"] > 0), "perturbation"]
    largest = (
        f"The largest drop is under {worst['perturbation']}: {points(worst['drop'])} points, from "
        f"{percent(worst['clean_accuracy'])} to {percent(worst['perturbed_accuracy'])} "
        f"(95% interval {points(worst['drop_low'])} to {points(worst['drop_high'])})."
    )
    if clear.empty:
        return f"{largest} No drop is significant after Holm's adjustment, which does not show that there is none."
    return f"{largest} Significant after Holm's adjustment: {', '.join(clear)}."


def run_cautions(summary: pd.DataFrame, settings: Recorded) -> list[str]:
    record = RunRecord.model_validate(settings)
    absent = [kind for kind in record.perturbations if kind not in set(summary["perturbation"])]
    found = cautions(summary) + [f"{kind} has no pair: every problem was skipped." for kind in absent]
    for model, sources in record.usage.served_by.items() if record.usage else ():
        if len(sources) > 1:
            listed = "; ".join(f"{count} from {source}" for source, count in sources.items())
            found.append(f"The replies of {model} have several sources ({listed}). Pin one: see docs/models.md.")
    return found


def skip_table(settings: Recorded) -> pd.DataFrame:
    skips = RunRecord.model_validate(settings).skips
    rows = [(kind, reason, len(ids)) for kind, reasons in skips.items() for reason, ids in reasons.items()]
    return pd.DataFrame(rows, columns=["perturbation", "reason", "problems"])


def other_readings(trials: pd.DataFrame) -> pd.DataFrame:
    """How much the drops owe to two choices that a reader might make otherwise."""
    summary = robustness(trials)
    return pd.DataFrame(
        {
            "perturbation": summary["perturbation"],
            "drop": summary["drop"].map(points),
            "if another unit is right": robustness(trials, accept_other_unit=True)["drop"].map(points),
            "without cut-off pairs": summary["drop_finished"].map(points),
            "cut-off pairs": summary["n"] - summary["n_finished"],
        }
    )


def token_legend(summary: pd.DataFrame) -> str:
    """Says what the columns of `token_table` are."""
    legend = (
        "Extra tokens are what recovery costs: how much longer the perturbed reply is than the clean one, "
        "on average over the pairs that are right in both, with its 95% interval."
    )
    if "clean_forced_share" not in summary:
        return legend
    return (
        f"{legend} The shares are of clean / perturbed replies: forced, where the budget closed the thinking; "
        "thought differs, where the thinking's conclusion is not the final answer."
    )


def attack_finding(success: pd.DataFrame) -> str:
    def rate(row: Any) -> str:
        interval = f"95% interval {percent(row.success_low)} to {percent(row.success_high)}"
        return f"{row.successes} of {row.n} right answers wrong ({percent(row.success_rate)}; {interval})"

    attack, *controls = success.itertuples()
    beside = "".join(f" A search over harmless rewordings, at the same budget, turned {rate(row)}." for row in controls)
    return f"The attack turned {rate(attack)}.{beside}"


def usage_text(settings: Recorded) -> str:
    usage = RunRecord.model_validate(settings).usage
    if not usage or not (usage.completion_tokens or usage.cost):
        return ""
    cost = "" if usage.cost is None else f", at a reported cost of {usage.cost:.6g}"
    tokens = f"{usage.prompt_tokens:,} tokens in and {usage.completion_tokens:,} out"
    return f"The run's {usage.replies:,} replies took {tokens}{cost}."


def embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _flipped_cases(trials: pd.DataFrame) -> list[dict[str, Any]]:
    """The pairs whose accuracy changed, each shown by its first sample that went that way."""
    drop, pair = accuracies(trials)["drop"], pair_numbers(trials, cells_of(trials)[0])
    goes_along = drop * drop.groupby(pair).transform("mean") > 0
    counted = trials.assign(flips=goes_along.groupby(pair).transform("sum"), of=drop.groupby(pair).transform("count"))
    return [
        {"kind": kind, "count": len(flipped)}
        | {"cases": [(case, case_html(case)) for case in flipped.head(CASES_A_KIND).to_dict("records")]}
        for kind, flipped in counted[goes_along].groupby(pair[goes_along]).head(1).groupby("perturbation", sort=False)
    ]


def _heading(trials: pd.DataFrame, record: RunRecord) -> str:
    first = trials.iloc[0]
    thinking = "thinking on" if record.thinking else "thinking off"
    if "thinking" not in record.model_fields_set:
        thinking = "thinking not recorded"
    elif not record.thinking and any(numbers(trials, f"{arm}_thinking_tokens").any() for arm in ARMS):
        thinking = "thinking not asked for, but the model thought"
    return f"{first['model']} on {first['dataset']} ({first['design']} design, {first['delivery']}, {thinking})"


def _is_attack(trials: pd.DataFrame) -> bool:
    return trials["design"].iloc[0] == ATTACK_DESIGN


def write_outputs(run: RunFolder, trials: pd.DataFrame) -> None:
    """The trials must have their texts."""
    settings = run.record()
    if _is_attack(trials):
        summary = attack_success(trials)
        own = {"finding": attack_finding(summary), "results": attack_table(summary), "cautions": []}
        own["success"] = embedded(plot_success(summary))
    else:
        summary = robustness(trials)
        own = {"finding": finding(summary), "results": result_table(summary), "readings": other_readings(trials)}
        own |= {"drops": embedded(plot_drops(summary)), "outcomes": embedded(plot_outcomes(summary))}
        own |= {
            "cautions": run_cautions(summary, settings),
            "tokens": token_table(summary),
            "legend": token_legend(summary),
        }
    run.write("trials.csv", to_csv(without_texts(trials)))
    run.write("summary.csv", to_csv(summary))
    shown = settings.model_dump(exclude={"skips", "failures", "recipe", "pairs_sha256"}, exclude_none=True)
    page = render(
        "attack" if _is_attack(trials) else "run",
        **own,
        model=settings.model.name,
        heading=_heading(trials, settings),
        flipped=_flipped_cases(trials),
        skips=skip_table(settings),
        failures=sorted(set(settings.failures.values()))[:10],
        settings=pd.json_normalize(shown | {"judge": trials["judge"].iloc[0]}).iloc[0].to_dict(),
    )
    run.write("report.html", page)


def write_report(
    folder: str | PathLike[str], judge: str | Judge | None = None, judge_options: dict[str, Any] | None = None
) -> pd.DataFrame:
    """Judges a folder's stored replies again, rewrites its tables and its report, and returns the trials."""
    trials = load_run(folder, judge, texts=True, judge_options=judge_options)
    write_outputs(RunFolder(folder), trials)
    return without_texts(trials)


def report_text(folder: str | PathLike[str], trials: pd.DataFrame) -> str:
    """What a command prints at the end of a run."""
    settings = RunFolder(folder).record()
    heading = _heading(trials, settings)
    if _is_attack(trials):
        success = attack_success(trials)
        lines = [heading, attack_table(success).to_string(index=False), "", attack_finding(success)]
    else:
        summary = robustness(trials)
        lines = [f"{heading}; drops in points", result_table(summary).to_string(index=False), ""]
        if settings.thinking and not (tokens := token_table(summary)).empty:
            lines += [tokens.to_string(index=False), token_legend(summary), ""]
        lines += [finding(summary)]
        lines += [f"Warning: {caution}" for caution in run_cautions(summary, settings)]
    lines += [*filter(None, [usage_text(settings)]), f"Report: {Path(folder) / 'report.html'}"]
    return printable("\n".join(lines))
