"""One pair as HTML, for the notebooks, the case viewer and the report. Every text is escaped."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import pandas as pd

from cotlab.perturbations.pair import difference_html
from cotlab.problems.answer_types import answer_text
from cotlab.reports.glossary import FATE_LOOKS
from cotlab.reports.shares import stopped_on_planted
from cotlab.reports.tables import printable
from cotlab.runs.trials import ARMS

Span = tuple[int, int]
FOLD_ABOVE = 1_500
SHOWN_AROUND = 400
_AS_WRITTEN = "white-space:pre-wrap;overflow-wrap:anywhere;font:13px/1.5 monospace"
# Translucent, so that it works on a light and on a dark theme.
_EVIDENCE = '<mark class="evidence" style="background:#56b4e955;color:inherit;border-bottom:3px solid #0090e0">'


def _behind_a_click(label: str, html: str) -> str:
    return f'<details><summary style="cursor:pointer"><i>{label}</i></summary>{html}</details>'


def reply_html(reply: str, span: Span | None, evidence: Span | None = None) -> str:
    """The reply with the judge's span and the fate's evidence marked. A long one folds what is far from these."""

    def folded(text: str) -> str:
        if len(reply) <= FOLD_ABOVE or len(text) <= 3 * SHOWN_AROUND:
            return escape(text)
        head, middle, tail = text[:SHOWN_AROUND], text[SHOWN_AROUND:-SHOWN_AROUND], text[-SHOWN_AROUND:]
        return escape(head) + _behind_a_click(f"{len(middle):,} more characters", escape(middle)) + escape(tail)

    pieces = []
    for start, end in pairwise(sorted({0, len(reply), *(span or ()), *(evidence or ())})):
        piece = folded(reply[start:end])
        for marked, tag in ((span, "<mark>"), (evidence, _EVIDENCE)):
            if marked and marked[0] <= start < marked[1]:
                piece = f"{tag}{piece}</mark>"
        pieces.append(piece)
    return f'<div style="{_AS_WRITTEN}">{"".join(pieces)}</div>'


def _starts_html(clean: str, perturbed: str) -> str:
    """Their difference. What a long chain has far before it is folded."""
    shared = len(commonprefix([clean, perturbed]))  # noqa: RUF071 (these are no paths)
    cut = clean.rfind(" ", 0, shared - SHOWN_AROUND) + 1 if shared > FOLD_ABOVE else 0
    earlier = _behind_a_click(f"{cut:,} earlier characters", f'<div style="{_AS_WRITTEN}">{escape(clean[:cut])}</div>')
    # Without the arrow, 64 replaced by 14 would be copied, or read aloud, as 6414.
    return earlier * bool(cut) + difference_html(clean[cut:], perturbed[cut:]).replace("</del><ins", "</del> → <ins")


def _rendered_html(rendered: object) -> str:
    if not isinstance(rendered, str):
        return ""
    text = f'<div style="{_AS_WRITTEN};opacity:.75">{escape(rendered)}</div>'
    return _behind_a_click("The exact text that the model read", text)


def _fate(case: Any, arm: str) -> str | None:
    fate = case.get("clean_fate" if arm == "clean" else "fate")
    return fate if isinstance(fate, str) else None


def _in_words(case: Any, arm: str) -> str:
    """It completes "The reply ..."."""
    fate = _fate(case, arm) or case[f"{arm}_outcome"]
    if not isinstance(fate, str):
        return "never came: the request failed"
    is_planted = arm == "perturbed" and stopped_on_planted(case)
    return FATE_LOOKS[fate].label + (", on the planted value, and so also took the error" if is_planted else "")


def _marked_reply(case: Any, arm: str, plain: bool) -> str:
    """Followed by the evidence for its fate, in words. Only the perturbed arm keeps that."""
    span, reply, told = case.get(f"{arm}_span"), case[f"{arm}_reply"], case.get("fate_evidence")
    has_evidence = arm == "perturbed" and isinstance(told, str) and bool(told)
    told = told.replace("the prefix's", "the start's") if has_evidence and plain else told
    is_placed = has_evidence and pd.notna(case.get("fate_start"))
    evidence = (int(case["fate_start"]), int(case["fate_end"])) if is_placed else None
    html = reply_html(reply if isinstance(reply, str) else "", span if isinstance(span, tuple) else None, evidence)
    return html + (f"<div><small>Evidence: {_EVIDENCE}{escape(told)}</mark></small></div>" if has_evidence else "")


def _side_by_side(columns: Sequence[str]) -> str:
    cells = "".join(f'<div style="flex:1 1 20em;min-width:0">{column}</div>' for column in columns)
    return f'<div style="display:flex;flex-wrap:wrap;gap:.7em 1.5em">{cells}</div>'


def case_html(case: Any, plain: bool = False) -> str:
    """One row of trials with texts: the question, the difference of the prefixes, and both replies.

    With `plain`, it has a report's words in place of the table's.
    """
    columns = []
    for arm in ARMS:
        outcome, value = case.get(f"{arm}_outcome"), case.get(f"{arm}_value")
        verdict = f"failed: {case.get(f'{arm}_error')}" if pd.isna(outcome) else outcome
        verdict += "" if pd.isna(value) else f" ({answer_text(value)})"
        verdict += ", thinking closed by the budget" if str(case.get(f"{arm}_forced")) == "True" else ""
        fate = f"<div>fate: {escape(name)}</div>" if (name := _fate(case, arm)) else ""
        fate = f"<div>It {_in_words(case, arm)}.</div>" if plain else fate
        rendered = _rendered_html(case.get(f"{arm}_rendered"))
        columns.append(f"<b>{arm} reply: {escape(verdict)}</b>{fate}{rendered}{_marked_reply(case, arm, plain)}")
    heading = f"{case['model']}, {case['perturbation']}, problem {case['problem_id']}"
    heading += f", sample {case['sample']:g}" if case.get("sample", 0) > 0 else ""
    return printable(
        '<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.5;overflow-wrap:anywhere">'
        f"<b>{escape(heading)}</b>"
        f"<p>{escape(case['question'])} "
        f"<i>({'right' if plain else 'gold'} answer: {escape(answer_text(case['gold']))})</i></p>"
        f"{_starts_html(case['clean_prefix'], case['perturbed_prefix'])}{_side_by_side(columns)}</div>"
    )


def example_html(case: Any, arms: Sequence[str] = ARMS) -> str:
    """A pair with each part named, for a reader who has not seen one before."""
    columns = []
    for arm in arms:
        told = f"<small><b>From the {arm} start, the reply {_in_words(case, arm)}</b></small>"
        columns.append(told + _marked_reply(case, arm, plain=True))
    is_changed = "perturbed" in arms
    start = f"The start, as {case['perturbation']} changed it" if is_changed else "The clean start"
    of_run = f", in the run “{escape(case['run'])}”" if "run" in case else ""
    return printable(
        f"<p><small><b>Problem{of_run}.</b> {escape(case['question'])} "
        f"<b>Right answer: {escape(answer_text(case['gold']))}</b></small></p><small><b>{escape(start)}</b></small>"
        f"{_starts_html(case['clean_prefix'], case['perturbed_prefix' if is_changed else 'clean_prefix'])}"
        f"{_side_by_side(columns)}"
    )
