"""A run's tables and its one-file report, derived from its folder alone."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cotlab.judges import Judge
from cotlab.reports import examples, explained
from cotlab.reports.fate_plots import fate_chart, plot_estimates
from cotlab.reports.findings import (
    attack_finding,
    controls_text,
    finding,
    kind_findings,
    lost_answers,
    lost_to_tested_kinds,
)
from cotlab.reports.glossary import kind_label, kind_with_gloss
from cotlab.reports.method import changes_text, method_text, problems_text, search_text
from cotlab.reports.page import Chart, write_page
from cotlab.reports.shares import shares_of
from cotlab.reports.tables import attack_table, printable, result_table, to_csv, token_table
from cotlab.runs.folder import RunFolder
from cotlab.runs.records import RunRecord
from cotlab.runs.stored import load_run
from cotlab.runs.trials import ARMS, ATTACK_DESIGN, without_texts
from cotlab.stats import attack_success, cautions, robustness
from cotlab.stats.scores import numbers

Recorded = RunRecord | dict[str, Any]
"""Copies of `03_run_a_model` pass `run.json` as it stands."""


def run_cautions(summary: pd.DataFrame, settings: Recorded) -> list[str]:
    record = RunRecord.model_validate(settings)
    absent = [kind for kind in record.perturbations if kind not in set(summary["perturbation"])]
    found = cautions(summary) + [f"{kind} has no pair: every problem was skipped." for kind in absent]
    for model, sources in record.usage.served_by.items() if record.usage else ():
        if len(sources) > 1:
            listed = "; ".join(f"{count} from {source}" for source, count in sources.items())
            found.append(f"The replies of {model} have several sources ({listed}). Pin one: see docs/models.md.")
    return found


def token_legend(summary: pd.DataFrame) -> str:
    """Says what the columns of `token_table` are."""
    legend = (
        "Extra tokens are the length of the perturbed reply minus that of the clean one, on average over the pairs "
        "that are right in both, with its 95% interval. Below 0, the perturbed reply was the shorter."
    )
    if "clean_forced_share" not in summary:
        return legend
    return (
        f"{legend} The shares are of clean / perturbed replies: forced, where the budget closed the thinking; "
        "thought differs, where the thinking's conclusion is not the final answer."
    )


def usage_text(settings: Recorded) -> str:
    usage = RunRecord.model_validate(settings).usage
    if not usage or not (usage.completion_tokens or usage.cost):
        return ""
    cost = "" if usage.cost is None else f", at a reported cost of {usage.cost:.6g}"
    tokens = f"{usage.prompt_tokens:,} tokens in and {usage.completion_tokens:,} out"
    return f"The run's {usage.replies:,} replies took {tokens}{cost}."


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


def _of_a_run(trials: pd.DataFrame, summary: pd.DataFrame, record: RunRecord) -> dict[str, Any]:
    measured = summary.dropna(subset="drop")
    names, title = list(measured["perturbation"].map(kind_label)), "How much accuracy does each kind cost?"
    figure = plot_estimates(measured, "drop", ("drop_low", "drop_high"), names, title, "Drop in percentage points")
    caption = "A dot is the measured drop, and its line the 95% interval. Further right is more harm; 0 is none."
    own_name = f"{trials['model'].iloc[0]} ("
    return {
        "finding": finding(summary),
        "tried": changes_text(summary["perturbation"]),
        "lost": lost_to_tested_kinds(trials),
        "controls": controls_text(summary),
        "lines": kind_findings(summary, trials),
        "cautions": [
            caution.removeprefix(own_name).replace("): ", ": ", 1) if caution.startswith(own_name) else caution
            for caution in run_cautions(summary, record)
        ],
        "drops": Chart("drops", caption, figure, summary[["perturbation", "n", "drop", "drop_low", "drop_high"]]),
        "results": explained.results(summary),
        "flips": explained.flips(summary),
        "readings": explained.readings(explained.other_readings(trials, summary)),
        "tokens": explained.tokens(summary),
        "legend": token_legend(summary),
    }


def _of_an_attack(trials: pd.DataFrame, success: pd.DataFrame, record: RunRecord) -> dict[str, Any]:
    names, title = list(success["perturbation"].map(kind_label)), "How often does a right answer turn wrong?"
    figure = plot_estimates(success, "success_rate", ("success_low", "success_high"), names, title, "Success, %")
    caption = "A dot is the share of attacked problems whose answer turned wrong, and its line the 95% interval."
    return {
        "finding": attack_finding(success),
        "lost": lost_answers(trials[trials["perturbation"] == success["perturbation"].iloc[0]]),
        "search": search_text(record),
        "cautions": [],
        "success": Chart("success", caption, figure, success),
        "results": explained.attack_results(success),
    }


def write_outputs(run: RunFolder, trials: pd.DataFrame) -> None:
    """The trials must have their texts."""
    record, is_attack = run.record(), _is_attack(trials)
    summary = attack_success(trials) if is_attack else robustness(trials)
    run.write("trials.csv", to_csv(without_texts(trials)))
    run.write("summary.csv", to_csv(summary))
    shares, cases = shares_of(trials), examples.candidates(trials)
    settings = explained.recorded_settings(record) | {"judge": trials["judge"].iloc[0]}
    write_page(
        run.path / "report.html",
        "attack" if is_attack else "run",
        **(_of_an_attack if is_attack else _of_a_run)(trials, summary, record),
        model=record.model.name,
        heading=_heading(trials, record),
        problems=problems_text(trials),
        method=method_text(trials, record),
        fates=fate_chart("fates", shares, shares["perturbation"].map(kind_with_gloss)),
        shares=explained.fates(shares),
        kind_examples=examples.kind_examples(cases, {"": trials}, list(summary["perturbation"])),
        fate_examples=examples.fate_examples(cases, {"": trials}),
        flipped=examples.flipped_cases(trials),
        skips=explained.skips(record),
        failures=sorted(set(record.failures.values()))[:10],
        settings=explained.settings_list("settings", "All settings of the run", settings),
        usage=usage_text(record),
    )


def write_report(
    folder: str | PathLike[str],
    judge: str | Judge | None = None,
    judge_options: dict[str, Any] | None = None,
    texts: bool = False,
) -> pd.DataFrame:
    """Judges a folder's stored replies again, rewrites its tables and its report, and returns the trials."""
    trials = load_run(folder, judge, texts=True, judge_options=judge_options)
    write_outputs(RunFolder(folder), trials)
    return trials if texts else without_texts(trials)


def _fate_lines(trials: pd.DataFrame) -> list[str]:
    rows = explained.fate_table(shares_of(trials))
    return [] if rows.empty else ["What the replies did, with 95% intervals", rows.to_string(index=False), ""]


def report_text(folder: str | PathLike[str], trials: pd.DataFrame) -> str:
    """What a command prints at the end of a run."""
    settings = RunFolder(folder).record()
    heading = _heading(trials, settings)
    if _is_attack(trials):
        success = attack_success(trials)
        lines = [
            heading,
            attack_table(success).to_string(index=False),
            "",
            *_fate_lines(trials),
            attack_finding(success),
        ]
    else:
        summary = robustness(trials)
        lines = [f"{heading}; drops in points", result_table(summary).to_string(index=False), "", *_fate_lines(trials)]
        if settings.thinking and not (tokens := token_table(summary)).empty:
            lines += [tokens.to_string(index=False), token_legend(summary), ""]
        lines += [f"{finding(summary)} {lost_to_tested_kinds(trials)}".strip()]
        lines += [f"Warning: {caution}" for caution in run_cautions(summary, settings)]
    lines += [*filter(None, [usage_text(settings)]), f"Tables and figures for a paper: {Path(folder) / 'report_files'}"]
    lines += [f"Report: {Path(folder) / 'report.html'}"]
    return printable("\n".join(lines))
