"""A passage as the extractor reads it. Every character keeps its position."""

import re
from typing import NamedTuple

from cotlab.judges.context import Background
from cotlab.judges.rules.base import AnswerRules, blanked

_WIDE_SIGNS = {wide: wide - 0xFEE0 for wide in range(ord("！"), ord("～") + 1)}
_CIRCLED_LETTERS = {ord("Ⓐ") + n: ord("A") + n for n in range(26)}
_PLAIN_SIGNS = _WIDE_SIGNS | _CIRCLED_LETTERS | str.maketrans("’\r\u00a0\u202f\u2009。", "'    .")
_STYLE = re.compile(r"</?(?:b|i|u|p|em|strong)>|\\(?=#)")
_DISPLAY = re.compile(
    r"\$\$[^$]{1,1500}\$\$|\\\[(?:(?!\\[][]).){1,1500}\\\]|\\begin\{(\w+\*?)\}(?:(?!\\begin).){1,1500}?\\end\{\1\}",
    re.DOTALL,
)
_BEFORE_A_DISPLAY = re.compile(r"(?:(?<=:)|(?<= is)|(?<= are))\s{1,4}(?=\\\[|\$\$|\\begin)")
_AFTER_A_DISPLAY = re.compile(r"(?:(?<=\\\])|(?<=\S\$\$)|(?<=\*\})) (?=[A-Z][a-z]+,? [a-z$\\])")


class Page(NamedTuple):
    layout: str
    """The passage with ordinary signs, and each displayed formula on the line that announces it."""
    text: str
    """The same, without the layout that means nothing to the rules."""
    rules: AnswerRules
    context: Background

    @classmethod
    def of(cls, passage: str, rules: AnswerRules, context: Background) -> "Page":
        evened = blanked(_STYLE, passage.translate(_PLAIN_SIGNS))
        layout = _DISPLAY.sub(lambda display: display[0].replace("\n", " "), evened)
        layout = _AFTER_A_DISPLAY.sub("\n", blanked(_BEFORE_A_DISPLAY, layout))
        return cls(layout, rules.plain(layout), rules, context)

    def until(self, end: int) -> "Page":
        return self._replace(layout=self.layout[:end], text=self.text[:end])
