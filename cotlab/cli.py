"""The command line: each command is a few lines over the API."""

import os
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cotlab
from cotlab.attacks.search_settings import ONLY_FOR_RUNS, SearchSettings
from cotlab.errors import CotlabError, InputError, NothingMeasured
from cotlab.lab.flags import (
    NOT_FOR_IMPORTANCE,
    NOT_FOR_TRYING,
    FileFlags,
    ModelFlags,
    flags_of,
    load,
    named_options,
    settings_of,
)
from cotlab.lab.own_code import named_model, named_object
from cotlab.runs.settings import Settings

if TYPE_CHECKING:
    from cotlab.stats.gate import Decision

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, help=cotlab.__doc__)

_SOURCES = (
    "builtin[:medium|:hard|:logic|:tracking|:code|:tools], gsm8k[:train], svamp, math500, aqua, prontoqa, bbh:TASK, "
    "release, or a file."
)
_MODELS = "A hub id, a folder, service:model such as openrouter:owner/model, or your own as python:module.name."
_KINDS = "Names with commas between, also python:module.name. Default: the five, or for logs FalseToolResult."
ModelName = Annotated[str, typer.Argument(help=_MODELS)]
MaxDrop = Annotated[float | None, typer.Option(help="Exit with 3 if a drop is above this, and 4 if that is not known.")]
Out = Annotated[Path, typer.Option(help="The run folder. What it holds is reused.")]
Problems = Annotated[str, typer.Option(help=_SOURCES)]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count the requests and tokens that are still needed.")]


@app.command()
@flags_of(Settings, ModelFlags, FileFlags)
def run(
    model: ModelName,
    out: Out,
    problems: Problems = "builtin",
    perturbations: Annotated[str | None, typer.Option(help=_KINDS)] = None,
    controls: Annotated[bool, typer.Option("--controls", help="Add Reworded and NoPrefix.")] = False,
    max_drop: MaxDrop = None,
    **flags: Any,
) -> int:
    """Measure one model under each perturbation."""
    from cotlab.reports.report import report_text
    from cotlab.runs.arguments import checked_kinds
    from cotlab.stats.gate import Decision

    _check_bound(max_drop)
    named = None if perturbations is None else [named_object(name.strip()) for name in perturbations.split(",")]
    loaded = load(problems, flags)
    kinds = checked_kinds(named, loaded)
    kinds += [name for name in cotlab.CONTROLS if controls and name not in kinds]
    try:
        trials = cotlab.run(named_model(model), loaded, kinds, out=out, **settings_of(flags))
        if flags["dry_run"]:
            _print_needs(trials)
            return 0 if max_drop is None else _gate(Decision([], ["a dry run measures nothing"]), max_drop)
        print(report_text(out, trials))
        summary = cotlab.robustness(trials)
        if not summary["n"].any():
            raise NothingMeasured("Every request failed, so nothing was measured. The report lists the causes.")
    except NothingMeasured as error:
        if max_drop is None:
            raise
        return _gate(Decision([], [str(error).rstrip(".")]), max_drop)
    return 0 if max_drop is None else _gate_folder(out, summary, max_drop)


def _check_bound(max_drop: float | None) -> None:
    if max_drop is not None and not 0 <= max_drop < 1:
        raise InputError(f"--max-drop is a fraction from 0 to below 1, such as 0.05 for 5 points, not {max_drop:g}.")


def _gate_folder(folder: Path, summary: Any, max_drop: float) -> int:
    from cotlab.runs.folder import RunFolder
    from cotlab.stats.gate import check_drops

    record = RunFolder(folder).record()
    return _gate(check_drops(summary, max_drop, record.perturbations, len(record.failures)), max_drop)


def _print_needs(needs: Any) -> None:
    if rendered := needs.attrs.get("rendered"):
        print(f"One request, as the model would read it:\n{rendered}\n")
    for need in needs.itertuples():
        print(
            f"{need.model}: {need.requests} requests are still needed ({need.stored} are stored), with about "
            f"{need.prompt_tokens:,} prompt tokens and at most {need.max_completion_tokens:,} completion tokens."
        )


def _gate(decision: "Decision", max_drop: float) -> int:
    if decision.too_large:
        print(
            f"cotlab: the drop is significantly above {max_drop:g}: {', '.join(decision.too_large)}.", file=sys.stderr
        )
    elif decision.missing:
        reasons = " ".join(f"{reason[0].upper()}{reason[1:]}." for reason in decision.missing)
        print(f"cotlab: cannot tell whether each drop is within {max_drop:g}. {reasons}", file=sys.stderr)
    return decision.status


@app.command("problems")
@flags_of(FileFlags)
def show_problems(
    source: Annotated[str, typer.Argument(help=_SOURCES)],
    seed: Annotated[int, typer.Option(help="Chooses the problems and the sites.")] = 0,
    **flags: Any,
) -> None:
    """Show what is understood of a source, and how many of its problems each perturbation can use."""
    from cotlab.reports.overview import overview

    print(overview(load(source, flags | {"seed": seed}), seed))


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(help="Run folders. Several are compared with the first.")],
    judge: Annotated[str | None, typer.Option(help=Settings.model_fields["judge"].description)] = None,
    judge_option: Annotated[list[str] | None, typer.Option(help="NAME=VALUE, for an LLM judge.")] = None,
    out: Annotated[Path | None, typer.Option(help="The comparison. Default: comparison.html in the first.")] = None,
    max_drop: MaxDrop = None,
) -> int:
    """Judge stored replies again and rewrite each folder's tables and report. No model is needed."""
    from cotlab.reports.comparing import Runs
    from cotlab.reports.report import report_text, write_report

    _check_bound(max_drop)
    options = named_options("--judge-option", judge_option)
    tables = [write_report(folder, judge, options, texts=True) for folder in folders]
    print("\n\n".join(map(report_text, folders, tables)))
    comparable = [(folder, table) for folder, table in zip(folders, tables, strict=True) if "candidates" not in table]
    if len(comparable) > 1:
        runs, out = Runs.named(*zip(*comparable, strict=True)), out or folders[0] / "comparison.html"
        runs.write(out)
        if len((differing := runs.settings_table()).columns) > 1:
            print(f"\nThe settings that differ:\n{differing.to_string(index=False, max_colwidth=60)}")
        if len(differences := runs.difference_table()):
            print(f"\n{differences.to_string(index=False)}")
        print(f"\n{runs.finding}\nComparison: {out}")
    if max_drop is None:
        return 0
    summaries = zip(folders, map(cotlab.robustness, tables), strict=True)
    statuses = [_gate_folder(folder, summary, max_drop) for folder, summary in summaries]
    return min(filter(None, statuses), default=0)  # a drop that is too large counts before one that is not known


@app.command("try")
@flags_of(Settings, ModelFlags, but=NOT_FOR_TRYING)
def try_a_question(
    model: ModelName,
    question: Annotated[str, typer.Argument(help="Any question, in quotes.")],
    answer: Annotated[str | None, typer.Option(help="The right answer. Default: the model's first.")] = None,
    **flags: Any,
) -> None:
    """Show the model's chain for one question, let you change it, and show how the model goes on."""
    from cotlab.lab.exploring import Exploration, in_a_terminal

    in_a_terminal(Exploration(named_model(model), question, answer, **settings_of(flags)), named_object)


@app.command()
@flags_of(SearchSettings, Settings, ModelFlags, FileFlags, but=ONLY_FOR_RUNS)
def attack(
    model: ModelName,
    out: Out = Path("runs/attack"),
    problems: Problems = "builtin",
    control: Annotated[bool, typer.Option(help="Search over harmless rewordings too.")] = True,
    **flags: Any,
) -> None:
    """Search for the perturbation that turns each right answer wrong."""
    from cotlab.reports.report import report_text

    settings = settings_of(flags) | {name: flags[name] for name in SearchSettings.model_fields}
    trials = cotlab.attack_problems(named_model(model), load(problems, flags), out=out, control=control, **settings)
    if flags["dry_run"]:
        _print_needs(trials)
    else:
        print(report_text(out, trials))


@app.command()
@flags_of(Settings, ModelFlags, FileFlags, but=(*NOT_FOR_IMPORTANCE, "limit"))
def importance(
    model: ModelName,
    out: Out = Path("runs/importance"),
    problems: Problems = "builtin",
    problem: Annotated[
        str, typer.Option(help="Which of them: its id, or else its position from 1. Default: the first.")
    ] = "",
    method: Annotated[str, typer.Option(help="resample, forced or corrupt.")] = "resample",
    budget: Annotated[int, typer.Option(help="The most requests, for resample and corrupt.")] = 800,
    **flags: Any,
) -> None:
    """Find the steps of one chain that the answer depends on."""
    from cotlab.lab.step_importance import chosen_problem, importance_text

    chosen = chosen_problem(load(problems, flags | {"limit": None}), problem)
    steps = cotlab.importance(named_model(model), chosen, method, budget, out=out, **settings_of(flags))
    if flags["dry_run"]:
        _print_needs(steps)
    else:
        print(importance_text(out, steps.measured))


@app.command()
def sweep(
    grid: Annotated[Path, typer.Argument(help="A YAML file; see docs/sweeps.md.")],
    out: Annotated[Path | None, typer.Option(help="Default: the grid's own, or runs/ and its name.")] = None,
    jobs: Annotated[int | None, typer.Option(help="The most jobs at once. Default: by the hardware.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="[ADDRESS]", help="Use Ray: a new cluster, or this one.")] = None,
    shard_size: Annotated[int, typer.Option(help="With Ray, split a run of more problems than this.")] = 250,
    dry_run: DryRun = False,
) -> None:
    """Run a notebook for each combination of a grid, then compare the runs."""
    from cotlab.lab.sweep import sweep as run_grid

    table = run_grid(grid, out, jobs=jobs, ray=ray, shard_size=shard_size, dry_run=dry_run)
    if dry_run:
        print(table.fillna(0).to_string(index=False, float_format="{:,.0f}".format))
        return
    print(table.assign(folder=table["folder"].map(os.path.relpath)).drop(columns="error").to_string(index=False))
    failed = table[table["status"] == "failed"]
    for job in failed.itertuples():
        print(f"\n{job.job}: {job.error}")
    if len(failed):
        raise CotlabError(f"{len(failed)} of {len(table)} jobs failed. The same command does only what is missing.")


@app.command()
def reproduce(
    out: Annotated[Path, typer.Option(help="For the executed notebooks, figures and run.")] = Path("runs/reproduce"),
    full: Annotated[bool, typer.Option("--full", help="Make every recorded table again too. It takes hours.")] = False,
    record: Annotated[bool, typer.Option("--record", help="Rewrite the tracked figures and outputs.")] = False,
) -> None:
    """Run all the notebooks, with a live run of a small model."""
    from cotlab.lab.reproduce import reproduce as run_notebooks
    from cotlab.reports.report import report_text

    folder = run_notebooks(out, record, full)
    print(f"\nExecuted notebooks: {out / 'notebooks'}\n\n{report_text(folder, cotlab.load_run(folder))}")


@app.command()
def notebooks(folder: Annotated[Path, typer.Argument(help="Where to put them. Nothing there is replaced.")]) -> None:
    """Copy the notebooks, their recorded tables and the grids out, for editing."""
    from cotlab.lab.reproduce import copy_notebooks

    copy_notebooks(folder)
    print(f"Copied. Open them with: jupyter lab {folder / '00_start_here.ipynb'}")


def _with_ray_address(arguments: list[str]) -> list[str]:
    """`--ray` may stand alone, which typer cannot express."""
    if "--ray" not in arguments:
        return arguments
    after = arguments.index("--ray") + 1
    is_alone = after == len(arguments) or arguments[after].startswith("-") or os.path.isfile(arguments[after])
    return [*arguments[:after], "local", *arguments[after:]] if is_alone else arguments


def main() -> None:
    """Expected failures and wrong usage give one line, and a status that is not zero."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # its notes on retries would bury our one line
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")  # a problem's text may not fit the console's encoding
    try:
        status = app(_with_ray_address(sys.argv[1:]) or ["--help"], standalone_mode=False) or 0
    except CotlabError as error:
        print(f"cotlab: {' '.join(str(error).split())}", file=sys.stderr)
        status = 1
    except OSError as error:
        print(f"cotlab: Cannot use {error.filename or 'a file'} ({error.strerror or error}).", file=sys.stderr)
        status = 1
    except (KeyboardInterrupt, typer.Abort):
        status = 130
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public base class
            raise
        print(f"cotlab: {' '.join(error.format_message().split())} (see --help)", file=sys.stderr)
        status = 2
    if status == 130:
        print("\ncotlab: interrupted. Finished replies are stored, and the same command goes on.", file=sys.stderr)
    sys.exit(status)
