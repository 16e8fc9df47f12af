"""The command line: each command is a few lines over the API."""

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import cotlab
from cotlab.errors import CotlabError
from cotlab.models.base import DEFAULT_MAX_TOKENS

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, help=cotlab.__doc__)


@app.command()
def run(
    model: Annotated[str, typer.Argument(help="A hub id (owner/model) or a folder.")],
    out: Annotated[Path, typer.Option(help="The run folder. Replies that it holds are reused.")],
    problems: Annotated[str, typer.Option(help="builtin[:medium|:hard], gsm8k[:train] or release.")] = "builtin",
    limit: Annotated[int | None, typer.Option(help="Take a seeded sample of this many problems.")] = None,
    perturbations: Annotated[str | None, typer.Option(help="Names with commas between. Default: the five.")] = None,
    controls: Annotated[bool, typer.Option("--controls", help="Add Reworded and NoPrefix.")] = False,
    design: Annotated[str | None, typer.Option(help="matched or paper.")] = None,
    delivery: Annotated[str | None, typer.Option(help="prefill or quoted.")] = None,
    prompt: Annotated[str | None, typer.Option(help="Your own prompt, with {question} in it.")] = None,
    seed: Annotated[int, typer.Option(help="Chooses the problems, the sites and the wordings.")] = 0,
    max_tokens: Annotated[int, typer.Option(help="The longest reply.")] = DEFAULT_MAX_TOKENS,
    device: Annotated[str | None, typer.Option(help="cuda, cuda:1, mps or cpu. Default: the best there is.")] = None,
    dtype: Annotated[str | None, typer.Option(help="float32, bfloat16 or float16. Default: by hardware.")] = None,
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit of a hub model.")] = None,
) -> None:
    """Measure one model under each perturbation."""
    from cotlab.report import report_text

    kinds = cotlab.PERTURBATIONS if perturbations is None else [name.strip() for name in perturbations.split(",")]
    trials = cotlab.run(
        model,
        cotlab.load_problems(problems, limit, seed),
        [*kinds, *(name for name in cotlab.CONTROLS if controls and name not in kinds)],
        out=out,
        design=design,
        delivery=delivery,
        prompt=prompt,
        seed=seed,
        max_tokens=max_tokens,
        model_options={"device": device, "dtype": dtype, "revision": revision},
    )
    print(report_text(out, trials))
    if not cotlab.robustness(trials)["n"].any():
        raise CotlabError("Every request failed, so nothing was measured. The report lists the causes.")


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(help="Run folders.")],
    judge: Annotated[str | None, typer.Option(help="audited, paper or last_number. Default: the run's own.")] = None,
) -> None:
    """Judge stored replies again and rewrite each folder's tables and report. No model is needed."""
    from cotlab.report import report_text, write_report

    print("\n\n".join(report_text(folder, write_report(folder, judge)) for folder in folders))


@app.command()
def reproduce(
    out: Annotated[Path, typer.Option(help="For the executed notebooks, figures and run.")] = Path("runs/reproduce"),
    record: Annotated[bool, typer.Option("--record", help="Rewrite the tracked figures and outputs.")] = False,
) -> None:
    """Run all the notebooks, with a live run of a small model."""
    from cotlab.report import report_text
    from cotlab.reproduce import reproduce as run_notebooks

    folder = run_notebooks(out, record)
    print(f"\nExecuted notebooks: {out / 'notebooks'}\n\n{report_text(folder, cotlab.load_run(folder))}")


def main() -> None:
    """Expected failures and wrong usage give one line, and a status that is not zero."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # its notes on retries would bury our one line
    try:
        status = app(sys.argv[1:] or ["--help"], standalone_mode=False) or 0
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
