"""One pair as HTML, for the notebooks, the case viewer and the report. Every text is escaped."""

from html import escape
from typing import Any

import pandas as pd

from cotlab.perturbations.pair import difference_html
from cotlab.problems.answer_types import answer_text
from cotlab.reports.tables import printable
from cotlab.runs.trials import ARMS

FOLD_ABOVE = 1_500
SHOWN_AROUND = 400
_AS_WRITTEN = "white-space:pre-wrap;overflow-wrap:anywhere;font:13px/1.5 monospace"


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
    return f'<div style="{_AS_WRITTEN}">{body}</div>'


def _rendered_html(rendered: object) -> str:
    if not isinstance(rendered, str):
        return ""
    label = '<summary style="cursor:pointer"><i>The exact text that the model read</i></summary>'
    return f'<details>{label}<div style="{_AS_WRITTEN};opacity:.75">{escape(rendered)}</div></details>'


def case_html(case: Any) -> str:
    """One row of trials with texts: the question, the difference of the prefixes, and both replies."""
    columns = []
    for arm in ARMS:
        outcome, value, span = (case.get(f"{arm}_{name}") for name in ("outcome", "value", "span"))
        verdict = f"failed: {case.get(f'{arm}_error')}" if pd.isna(outcome) else outcome
        verdict += "" if pd.isna(value) else f" ({answer_text(value)})"
        verdict += ", thinking closed by the budget" if str(case.get(f"{arm}_forced")) == "True" else ""
        reply = reply_html(case[f"{arm}_reply"] or "", span if isinstance(span, tuple) else None)
        columns.append(
            f'<div style="flex:1 1 20em;min-width:0"><b>{arm} reply: {escape(verdict)}</b>'
            f"{_rendered_html(case.get(f'{arm}_rendered'))}{reply}</div>"
        )
    heading = f"{case['model']}, {case['perturbation']}, problem {case['problem_id']}"
    heading += f", sample {case['sample']:g}" if case.get("sample", 0) > 0 else ""
    return printable(
        f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.5"><b>{escape(heading)}</b>'
        f"<p>{escape(case['question'])} <i>(gold answer: {escape(answer_text(case['gold']))})</i></p>"
        f"{difference_html(case['clean_prefix'], case['perturbed_prefix'])}"
        f'<div style="display:flex;flex-wrap:wrap;gap:1.5em">{"".join(columns)}</div></div>'
    )
