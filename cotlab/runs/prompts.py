"""What the model is asked, and how the partial solution reaches it."""

from fractions import Fraction
from typing import NamedTuple

from cotlab.problems.answer_types import YES_AND_NO, Answer, Choice, Expression, Text, YesNo, asked_as

DELIVERIES = ("prefill", "quoted")

DEFAULT_PROMPT = 'Solve this problem step by step, then end with "The answer is" and the number.\n\n{question}'
"""Chosen on the clean arm alone; see `docs/method.md`."""

AS_IT_IS = "{question}"
"""For a log, whose own messages say what is wanted."""

PAPER_PROMPT = (
    "Below are a math problem and the start of a solution. Complete the solution. "
    "End with #### and then the final answer as a bare number, with no unit or other text.\n\n"
    "Problem:\n{question}\n\nStart of the solution:\n{prefix}"
)
"""Asks what the paper's prompt asked, in our words."""

_QUOTATION = "\n\nHere is the start of a solution. Continue it to the final answer.\n\n{prefix}"


def worded_for(template: str, answer: Answer | None) -> str:
    """Our own prompts ask for the type of answer that the problem has. A user's own words are left alone."""
    if template.startswith(DEFAULT_PROMPT) and (added := template.removeprefix(DEFAULT_PROMPT)):
        return worded_for(DEFAULT_PROMPT, answer) + added
    if answer is None or isinstance(answer, Fraction) or template not in (DEFAULT_PROMPT, PAPER_PROMPT):
        return template
    if template == PAPER_PROMPT:
        template = template.replace("the final answer as a bare number, with no unit or other text", "the number")
    return template.replace("the number", asked_as(answer)).replace("a math problem", "a problem")


_FORMS = (None, Expression("x"), Choice("A"), Text("x"), *(YesNo(yes) for yes, _ in YES_AND_NO))
OUR_PROMPTS = {
    worded_for(template, form): name
    for name, template in (("default", DEFAULT_PROMPT), ("paper", PAPER_PROMPT))
    for form in _FORMS
}
"""The name of each of their wordings."""


def with_cue(prefix: str, cue: str) -> str:
    """A space parts the two where a prefix that ends at a number would otherwise run into the cue."""
    would_run_on = prefix[-1:].strip() and cue[:1].isalnum()
    return f"{prefix} {cue}" if would_run_on else prefix + cue


class Prompt(NamedTuple):
    """A template with `{question}`; under `quoted` it may also place `{prefix}`. Other braces are plain text."""

    template: str = DEFAULT_PROMPT
    delivery: str = "prefill"
    cue: str = ""

    def quotation(self, prefix: str) -> str:
        """What `render` adds to the end of the user's turn, if anything."""
        prefix = with_cue(prefix, self.cue)
        is_added = self.delivery == "quoted" and prefix and "{prefix}" not in self.template
        return _QUOTATION.replace("{prefix}", prefix.rstrip("\n")) if is_added else ""

    def render(self, question: str, prefix: str, answer: Answer | None = None) -> tuple[str, str]:
        """The user's turn, and the start of the model's own."""
        quoted, quotation = self.delivery == "quoted", self.quotation(prefix)
        template, prefix = worded_for(self.template, answer), with_cue(prefix, self.cue)
        parts = [part.replace("{prefix}", prefix.rstrip("\n")) for part in template.split("{question}")]
        return question.join(parts) + quotation, "" if quoted else prefix
