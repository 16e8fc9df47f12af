"""One pair as HTML, for the notebooks, the case viewer and the report. Every text is escaped."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import pandas as pd

from cotlab.judges.verdict import UNSCORED
from cotlab.perturbations.pair import difference_html
from cotlab.problems.answer_types import NO_ANSWER_TYPE, answer_text
from cotlab.problems.turns import transcript
from cotlab.reports.glossary import FATE_LOOKS, in_page_words
from cotlab.reports.shares import stopped_on_planted
from cotlab.reports.tables import printable
from cotlab.runs.conversations import turns_of
from cotlab.runs.trials import ARMS, CARRIED_IN, FATE_OF, NOTICED_IN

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


def _questions_html(case: Any) -> str:
    """Empty unless an arm has a question of its own."""
    own = [case.get(f"{arm}_question") for arm in ARMS]
    if not any(isinstance(question, str) for question in own):
        return ""
    asked = [question if isinstance(question, str) else case["question"] for question in own]
    return f"<b>The question as each arm had it</b>{_starts_html(*asked)}"


def _conversation_html(case: Any, arm: str) -> str:
    """The clean arm's turns against this arm's. Empty unless there are any."""
    clean, other = (transcript(turns_of(case, each)) for each in ("clean", arm))
    turns = f"<b>The conversation after that</b>{_starts_html(clean, other)}" if clean or other else ""
    return _aside("The system message", case.get("log_system")) + _aside("The tools", case.get(f"{arm}_tools")) + turns


def _aside(label: str, text: object) -> str:
    """Empty if the trial has no such text."""
    if not isinstance(text, str):
        return ""
    return _behind_a_click(label, f'<div style="{_AS_WRITTEN};opacity:.75">{escape(text)}</div>')


def _fate_html(case: Any, arm: str) -> str:
    if case.get("answer_type") == NO_ANSWER_TYPE:
        deeds = {"has the planted value": CARRIED_IN[arm], "objects": NOTICED_IN[arm]}
        done = [deed for deed, column in deeds.items() if str(case.get(column)) == "True"]
        return f"<div>It {' and '.join(done)}.</div>" if done else ""
    if not isinstance(fate := case.get(FATE_OF[arm]), str):
        return ""
    planted = ", on the planted value" if arm == "perturbed" and stopped_on_planted(case) else ""
    return f"<div>It {FATE_LOOKS[fate].label}{planted} <small>(fate: {fate})</small>.</div>"


def _marked_reply(case: Any, arm: str) -> str:
    """Followed by the evidence for its fate, in words. Only the perturbed arm keeps that."""
    span, reply, told = case.get(f"{arm}_span"), case[f"{arm}_reply"], case.get("fate_evidence")
    has_evidence = arm == "perturbed" and isinstance(told, str) and bool(told)
    is_placed = has_evidence and pd.notna(case.get("fate_start"))
    evidence = (int(case["fate_start"]), int(case["fate_end"])) if is_placed else None
    html = reply_html(reply if isinstance(reply, str) else "", span if isinstance(span, tuple) else None, evidence)
    if not has_evidence:
        return html
    return f"{html}<div><small>Evidence: {_EVIDENCE}{escape(in_page_words(told))}</mark></small></div>"


def _arm_html(case: Any, arm: str) -> str:
    outcome, value = case.get(f"{arm}_outcome"), case.get(f"{arm}_value")
    verdict = f"failed: {case.get(f'{arm}_error')}" if pd.isna(outcome) else outcome
    verdict = "finished" if verdict == UNSCORED else verdict
    verdict += "" if pd.isna(value) else f" ({answer_text(value)})"
    verdict += ", thinking closed by the budget" if str(case.get(f"{arm}_forced")) == "True" else ""
    return (
        f'<div style="flex:1 1 20em;min-width:0"><b>{arm} reply: {escape(verdict)}</b>{_fate_html(case, arm)}'
        f"{_aside('The exact text that the model read', case.get(f'{arm}_rendered'))}"
        f"{_aside('What the model thought before it replied', case.get(f'{arm}_thought'))}"
        f"{_marked_reply(case, arm)}</div>"
    )


def continuations_html(case: Any) -> str:
    """The difference of the prefixes, and the two replies side by side, with no verdict."""
    replies = "".join(
        f'<div style="flex:1 1 20em;min-width:0"><b>How it goes on from the {name} text</b>'
        f"{_aside('What the model thought before it replied', case.get(f'{arm}_thought'))}"
        f"{_marked_reply(case, arm)}</div>"
        for arm, name in zip(ARMS, ("original", "changed"), strict=True)
    )
    starts = _starts_html(case["clean_prefix"], case["perturbed_prefix"])
    return f'{starts}<div style="display:flex;flex-wrap:wrap;gap:.7em 1.5em">{replies}</div>'


def case_html(case: Any, arms: Sequence[str] = ARMS, run: str = "") -> str:
    """One row of trials with texts: the question, the difference of the prefixes, and the replies of `arms`."""
    heading = f"{run or case['model']}, {case['perturbation']}, problem {case['problem_id']}"
    heading += f", sample {case['sample']:g}" if case.get("sample", 0) > 0 else ""
    starts = _starts_html(case["clean_prefix"], case[f"{arms[-1]}_prefix"])
    conversation = _conversation_html(case, arms[-1])
    has_starts = case["clean_prefix"] or case["perturbed_prefix"] or not conversation
    starts = f"<b>The start that the model was given</b>{starts}" if has_starts else ""
    has_answer = case.get("answer_type") != NO_ANSWER_TYPE
    gold = f" <i>(right answer: {escape(answer_text(case['gold']))})</i>" if has_answer else ""
    replies = "".join(_arm_html(case, arm) for arm in arms)
    return printable(
        '<div class="trial tex2jax_ignore mathjax_ignore" style="line-height:1.5;overflow-wrap:anywhere">'
        f"<b>{escape(heading)}</b>"
        f"<p>{escape(case['question'])}{gold}</p>"
        f"{_questions_html(case)}{conversation}{starts}"
        f'<div style="display:flex;flex-wrap:wrap;gap:.7em 1.5em">{replies}</div></div>'
    )
