"""The command line: each command is a few lines over the API."""

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import cotlab
from cotlab.errors import CotlabError, InputError
from cotlab.models.base import DEFAULT_MAX_TOKENS

DROP_TOO_LARGE = 3
"""The exit status of `--max-drop`, which no other failure has."""

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, help=cotlab.__doc__)

_SOURCES = "builtin[:medium|:hard], gsm8k[:train], release, or a file."
ModelName = Annotated[str, typer.Argument(help="A hub id, a folder, or service:model such as openrouter:owner/model.")]
Out = Annotated[Path, typer.Option(help="The run folder. What it holds is reused.")]
Problems = Annotated[str, typer.Option(help=_SOURCES)]
Limit = Annotated[int | None, typer.Option(help="Take a seeded sample of this many problems.")]
Seed = Annotated[int, typer.Option(help="Chooses the problems, the sites and the wordings.")]
Delivery = Annotated[str | None, typer.Option(help="prefill or quoted.")]
Prompt = Annotated[str | None, typer.Option(help="Your own prompt, with {question} in it.")]
MaxTokens = Annotated[int, typer.Option(help="The longest reply.")]
Device = Annotated[str | None, typer.Option(help="cuda, cuda:1, mps or cpu. Default: the best there is.")]
Dtype = Annotated[str | None, typer.Option(help="float32, bfloat16 or float16. Default: by hardware.")]
BaseUrl = Annotated[str | None, typer.Option(help="A served model's address, such as http://localhost:8000/v1.")]
ModelOptions = Annotated[list[str] | None, typer.Option("--model-option", help="NAME=VALUE; see docs/models.md.")]
Judge = Annotated[str | None, typer.Option(help="audited, paper, last_number, llm:MODEL or llm-always:MODEL.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count the requests and tokens that are still needed.")]
Columns = Annotated[str | None, typer.Option(help="A file's columns, as in question=Task,answer=Result.")]
Decimal = Annotated[str | None, typer.Option(help="A file's decimal mark: . or ,")]
Encoding = Annotated[str | None, typer.Option(help="A file's encoding, if it is no Unicode or Windows-1252.")]
Sheet = Annotated[str | None, typer.Option(help="A workbook's sheet.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out a file's bad rows, with a warning.")]


def _named_values(flag: str, items: list[str]) -> dict[str, str]:
    if not all("=" in item for item in items):
        raise InputError(f"{flag} takes NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items)}


def _model_options(given: list[str] | None, **flags: Any) -> dict[str, Any]:
    import yaml

    try:
        return flags | {
            name: yaml.safe_load(value) for name, value in _named_values("--model-option", given or []).items()
        }
    except yaml.YAMLError:
        raise InputError("A value of --model-option is neither a word, a number nor JSON.") from None


def _load(source: str, limit: int | None, seed: int, columns: str | None, **file: Any) -> list[cotlab.Problem]:
    mapping = _named_values("--columns", columns.split(",")) if columns else None
    return cotlab.load_problems(source, limit, seed, columns=mapping, **file)


@app.command()
def run(
    model: ModelName,
    out: Out,
    problems: Problems = "builtin",
    limit: Limit = None,
    perturbations: Annotated[str | None, typer.Option(help="Names with commas between. Default: the five.")] = None,
    controls: Annotated[bool, typer.Option("--controls", help="Add Reworded and NoPrefix.")] = False,
    design: Annotated[str | None, typer.Option(help="matched or paper.")] = None,
    delivery: Delivery = None,
    prompt: Prompt = None,
    seed: Seed = 0,
    max_tokens: MaxTokens = DEFAULT_MAX_TOKENS,
    chain: Annotated[str | None, typer.Option(help="reference, or own for the model's own solution.")] = None,
    rewriter: Annotated[str | None, typer.Option(help="The model that writes two kinds of the paper's design.")] = None,
    judge: Judge = None,
    device: Device = None,
    dtype: Dtype = None,
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit of a hub model.")] = None,
    base_url: BaseUrl = None,
    model_option: ModelOptions = None,
    dry_run: DryRun = False,
    max_cost: Annotated[float | None, typer.Option(help="Stop at this reported cost.")] = None,
    max_total_tokens: Annotated[int | None, typer.Option(help="Stop at this many tokens, in and out.")] = None,
    reuse: Annotated[list[Path] | None, typer.Option(help="Take replies from the runs under this folder too.")] = None,
    max_drop: Annotated[float | None, typer.Option(help="Exit with 3 if a drop is significantly above this.")] = None,
    columns: Columns = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    skip_bad: SkipBad = False,
) -> int:
    """Measure one model under each perturbation."""
    from cotlab.reports.report import report_text

    if max_drop is not None and not 0 <= max_drop < 1:
        raise InputError(f"--max-drop is a fraction from 0 to below 1, such as 0.05 for 5 points, not {max_drop:g}.")
    kinds = cotlab.PERTURBATIONS if perturbations is None else [name.strip() for name in perturbations.split(",")]
    trials = cotlab.run(
        model,
        _load(problems, limit, seed, columns, decimal=decimal, encoding=encoding, sheet=sheet, skip_bad=skip_bad),
        [*kinds, *(name for name in cotlab.CONTROLS if controls and name not in kinds)],
        out=out,
        design=design,
        delivery=delivery,
        prompt=prompt,
        seed=seed,
        max_tokens=max_tokens,
        chain=chain,
        rewriter=rewriter,
        judge=judge or "audited",
        model_options=_model_options(model_option, device=device, dtype=dtype, revision=revision, base_url=base_url),
        dry_run=dry_run,
        max_cost=max_cost,
        max_total_tokens=max_total_tokens,
        reuse=reuse or (),
    )
    if dry_run:
        for need in trials.itertuples():
            print(
                f"{need.model}: {need.requests} requests are still needed ({need.stored} are stored), with about "
                f"{need.prompt_tokens:,} prompt tokens and at most {need.max_completion_tokens:,} completion tokens."
            )
        return 0
    print(report_text(out, trials))
    summary = cotlab.robustness(trials)
    if not summary["n"].any():
        raise CotlabError("Every request failed, so nothing was measured. The report lists the causes.")
    return 0 if max_drop is None else _gate(summary, max_drop)


def _gate(summary: Any, max_drop: float) -> int:
    above = summary[(summary["drop_low"] > max_drop) & ~summary["perturbation"].isin(cotlab.CONTROLS)]
    if len(above):
        print(
            f"cotlab: the drop is significantly above {max_drop:g}: {', '.join(above['perturbation'])}.",
            file=sys.stderr,
        )
        return DROP_TOO_LARGE
    if summary["failed"].any():
        raise CotlabError("Some requests failed, so --max-drop cannot vouch for this run. Run it again.")
    return 0


@app.command("problems")
def show_problems(
    source: Annotated[str, typer.Argument(help=_SOURCES)],
    limit: Limit = None,
    seed: Seed = 0,
    columns: Columns = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    skip_bad: SkipBad = False,
) -> None:
    """Show what is understood of a source, and how many of its problems each perturbation can use."""
    from cotlab.runs.pairs import overview

    file = {"decimal": decimal, "encoding": encoding, "sheet": sheet, "skip_bad": skip_bad}
    print(overview(_load(source, limit, seed, columns, **file), seed))


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(help="Run folders. Several are compared with the first.")],
    judge: Judge = None,
    out: Annotated[Path | None, typer.Option(help="The comparison. Default: comparison.html in the first.")] = None,
) -> None:
    """Judge stored replies again and rewrite each folder's tables and report. No model is needed."""
    from cotlab.reports.comparing import Runs
    from cotlab.reports.report import report_text, write_report
    from cotlab.runs.folder import RunFolder

    tables = [write_report(folder, judge) for folder in folders]
    print("\n\n".join(map(report_text, folders, tables)))
    comparable = [(folder, table) for folder, table in zip(folders, tables, strict=True) if "candidates" not in table]
    if len(comparable) > 1:
        runs, out = Runs.named(*zip(*comparable, strict=True)), out or folders[0] / "comparison.html"
        RunFolder(out.parent).write(out.name, runs.html())
        differences = runs.difference_table()
        table = differences.to_string(index=False) if len(differences) else "The runs share no pair."
        print(f"\n{table}\n\n{runs.finding}\nComparison: {out}")


@app.command()
def attack(
    model: ModelName,
    out: Out = Path("runs/attack"),
    problems: Problems = "builtin",
    limit: Limit = None,
    method: Annotated[str, typer.Option(help="gcg, random, search or best_of_n.")] = "gcg",
    budget: Annotated[int, typer.Option(help="The most candidates for one problem.")] = 512,
    kind: Annotated[str | None, typer.Option(help="For search and best_of_n. Default: MathError.")] = None,
    target: Annotated[str | None, typer.Option(help="The wrong answer to aim at.")] = None,
    loss: Annotated[str | None, typer.Option(help="likelihood, unlikelihood, margin, mellowmax or fluency.")] = None,
    readout: Annotated[str | None, typer.Option(help="forced or continued.")] = None,
    span: Annotated[int | None, typer.Option(help="The tokens that gcg and random may write.")] = None,
    control: Annotated[bool, typer.Option(help="Search over harmless rewordings too.")] = True,
    seed: Seed = 0,
    delivery: Delivery = None,
    prompt: Prompt = None,
    max_tokens: MaxTokens = 256,
    device: Device = None,
    dtype: Dtype = None,
    base_url: BaseUrl = None,
    model_option: ModelOptions = None,
    columns: Columns = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    skip_bad: SkipBad = False,
) -> None:
    """Search for the perturbation that turns each right answer wrong."""
    from cotlab.reports.report import report_text

    chosen = {"kind": kind, "target": target, "loss": loss, "readout": readout, "span": span}
    chosen |= {"delivery": delivery, "prompt": prompt, "max_tokens": max_tokens}
    settings: dict[str, Any] = {name: value for name, value in chosen.items() if value is not None}
    loaded = _load(problems, limit, seed, columns, decimal=decimal, encoding=encoding, sheet=sheet, skip_bad=skip_bad)
    settings["model_options"] = _model_options(model_option, device=device, dtype=dtype, base_url=base_url)
    print(
        report_text(
            out, cotlab.attack_problems(model, loaded, method, budget, seed, out=out, control=control, **settings)
        )
    )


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
