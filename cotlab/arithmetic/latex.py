"""Rewrites simple LaTeX as the plain text that a tidied solution shows to a model."""

import re

# Dollar signs are mathematics only if they hug it and the second opens no amount, as in pandoc.
_MATH = re.compile(r"(?<![\\\d])\$\$?((?![\s$])(?:\\.|[^$\\\n]){1,400}?)(?<!\s)\$\$?(?![\d.]?\d)")
_WORD = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]{2}")
_SPACED_WORD = re.compile(r"\s(?:[A-Za-z][a-z]{2,}|or|to|of|is|in|at|on)\b|/[a-z]{3}")
WRAPPERS = "text(?:bf|it|rm)?|math(?:rm|bf)|mbox|boxed"
_WRAPPER = re.compile(rf"\\(?:{WRAPPERS})\{{([^{{}}]*)\}}")
_FRACTION = re.compile(r"(\d?)\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
_BETWEEN_DISPLAYS = re.compile(r"(\d ?(?:\\\]|\$\$)) *(?=(?:\\\[|\$\$) ?[-\d])")  # or two numbers would fuse
_COMMANDS = {
    r" ?\\(?:times|cdot)(?![a-z]) ?": " * ",
    r" ?\\div(?![a-z]) ?": " / ",
    r"\\(?:left|right|displaystyle)(?![a-z])|\\[()\[\]!]|\\(?:begin|end)\{\w+\*?\}|&(?= ?=)": "",
    r"(?<=\d)\\,(?=\d{3})": ",",
    r"\\[,;: ]|\\q?quad": " ",
    r"\\([$%&])": r"\1",
    r"\^\{(\d+)\}": r"^\1",
}


def math_spans(text: str) -> list[tuple[int, int]]:
    """Where dollar signs enclose mathematics. Letters in a row, as in `$AB = 2xy$`, are no word unless spaced off."""
    return [match.span() for match in _MATH.finditer(text) if not _SPACED_WORD.search(_WRAPPER.sub("", match[1]))]


def closing_brace(text: str) -> int | None:
    """The place of the `}` that closes a group which was opened just before the text."""
    depth = 1
    for brace in re.finditer(r"\\.|[{}]", text):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return brace.start()
    return None


def plain_math(text: str) -> str:
    r"""Simple LaTeX as plain arithmetic: `$3 \times \frac{1}{2}$` becomes `3 * 1/2`."""

    def unwrapped(match: re.Match[str]) -> str:
        return match[0] if _WORD.search(_WRAPPER.sub("", match[1])) else match[1]

    def fraction(match: re.Match[str]) -> str:
        over, under = (part if re.fullmatch(r"[\d.,]+", part) else f"({part})" for part in match.groups()[1:])
        written = f"{over}/{under}"
        is_divided = re.search(r"(?:/|\\div) ?$", match.string[max(0, match.start() - 6) : match.start()])
        return f"{match[1]} {written}" if match[1] else f"({written})" if is_divided else written

    text = _BETWEEN_DISPLAYS.sub("\\1\n", text)
    text = _MATH.sub(unwrapped, text).replace("{,}", ",") if "$" in text or "{" in text else text
    if "\\" not in text and "^{" not in text:
        return text
    for _ in range(4):  # as deep as simple LaTeX nests
        text = _FRACTION.sub(fraction, _WRAPPER.sub(r"\1", text))
    for pattern, replacement in _COMMANDS.items():
        text = re.sub(pattern, replacement, text.replace("\\\\", "\n"))
    return re.sub(" {2,}", " ", text)
