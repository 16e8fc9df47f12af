"""A JupyterLab widget for reading single pairs."""

from html import escape
from os import PathLike
from typing import Any

import ipywidgets
import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import OUTCOMES, Judge
from cotlab.numerals import format_number
from cotlab.perturbations.pair import difference_html
from cotlab.release import load_release
from cotlab.runfolder import load_run
from cotlab.stats.summary import is_judged, is_right
from cotlab.trials import ARMS

FOLD_ABOVE = 1_500
SHOWN_AROUND = 400
_ALL = "all"


def reply_html(reply: str, span: tuple[int, int] | None) -> str:
    """The reply with the judge's span marked. A long one shows its start, its end and the span, and folds the rest."""

    def folded(text: str) -> str:
        if len(reply) <= FOLD_ABOVE or len(text) <= 3 * SHOWN_AROUND:
            return escape(text)
        head, middle, tail = text[:SHOWN_AROUND], text[SHOWN_AROUND:-SHOWN_AROUND], text[-SHOWN_AROUND:]
        label = f'<summary style="cursor:pointer"><i>{len(middle):,} more characters</i></summary>'
        return f"{escape(head)}<details>{label}{escape(middle)}</details>{escape(tail)}"

    body = folded(reply)
    if span:
        body = f"{folded(reply[: span[0]])}<mark>{escape(reply[span[0] : span[1]])}</mark>{folded(reply[span[1] :])}"
    return f'<div style="white-space:pre-wrap;overflow-wrap:anywhere;font:13px/1.5 monospace">{body}</div>'


def case_html(case: Any) -> str:
    """One row of trials with texts: the question, the difference of the prefixes, and both replies."""
    columns = []
    for arm in ARMS:
        outcome, value, span = (case.get(f"{arm}_{name}") for name in ("outcome", "value", "span"))
        verdict = f"failed: {case.get(f'{arm}_error')}" if pd.isna(outcome) else outcome
        verdict += "" if pd.isna(value) else f" ({format_number(value)})"
        reply = reply_html(case[f"{arm}_reply"] or "", span if isinstance(span, tuple) else None)
        columns.append(f'<div style="flex:1 1 20em;min-width:0"><b>{arm} reply: {escape(verdict)}</b>{reply}</div>')
    heading = f"{case['model']}, {case['perturbation']}, problem {case['problem_id']}"
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.5"><b>{escape(heading)}</b>'
        f"<p>{escape(case['question'])} <i>(gold answer: {format_number(case['gold'])})</i></p>"
        f"{difference_html(case['clean_prefix'], case['perturbed_prefix'])}"
        f'<div style="display:flex;flex-wrap:wrap;gap:1.5em">{"".join(columns)}</div></div>'
    )


class CaseViewer(ipywidgets.VBox):
    def __init__(self, cases: pd.DataFrame) -> None:
        self.cases = cases.reset_index(drop=True)
        clean, perturbed = (is_right(self.cases, arm) for arm in ARMS)
        judged = is_judged(self.cases)
        self._outcomes = {
            "right to wrong": judged & clean & ~perturbed,
            "wrong to right": judged & ~clean & perturbed,
            **{f"{arm}: {name}": self.cases[f"{arm}_outcome"] == name for arm in ARMS[::-1] for name in OUTCOMES},
            "failed request": ~judged,
        }
        self.model = ipywidgets.Dropdown(description="Model", options=[_ALL, *cases["model"].unique()])
        self.kind = ipywidgets.Dropdown(description="Kind", options=[_ALL, *cases["perturbation"].unique()])
        self.outcome = ipywidgets.Dropdown(description="Outcome", options=[_ALL, *self._outcomes])
        self.position = ipywidgets.BoundedIntText(1, min=1, description="Pair")
        self.count, self.page = ipywidgets.Label(), ipywidgets.HTML()
        filters = [self.model, self.kind, self.outcome]
        for control in filters:
            control.observe(self._filter, "value")
        self.position.observe(self._show, "value")
        self._filter()
        rows = [ipywidgets.HBox(row, layout={"flex_flow": "wrap"}) for row in (filters, [self.position, self.count])]
        super().__init__([*rows, self.page])

    def _filter(self, _change: Any = None) -> None:
        keep = self._outcomes.get(self.outcome.value, pd.Series(True, index=self.cases.index))
        for column, control in (("model", self.model), ("perturbation", self.kind)):
            if control.index:
                keep = keep & (self.cases[column] == control.value)
        self.selected = self.cases[keep]
        self.position.value, self.position.max = 1, max(1, len(self.selected))
        self.count.value = f"of {len(self.selected):,}"
        self._show()

    def _show(self, _change: Any = None) -> None:
        empty = self.selected.empty
        self.page.value = "No pair matches." if empty else case_html(self.selected.iloc[self.position.value - 1])

    def __repr__(self) -> str:
        """Saved with a notebook's output, so it holds no text of a case."""
        return "CaseViewer: run this cell in JupyterLab to browse the pairs"


def view_cases(source: str | PathLike[str] | pd.DataFrame, judge: str | Judge | None = None) -> CaseViewer:
    """Browses a run folder, "release", or trials that were loaded with `texts=True`."""
    if not isinstance(source, pd.DataFrame):
        is_release = source == "release"
        source = load_release(judge or "audited", texts=True) if is_release else load_run(source, judge, texts=True)
    if "clean_reply" not in source:
        raise InputError(
            "These trials have no texts. Pass the run's folder or 'release', or load them with texts=True."
        )
    return CaseViewer(source)
