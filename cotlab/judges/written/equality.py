"""Whether two expressions are equal. Their notation is evened out here, and math-verify decides the rest."""

import re
import unicodedata
from decimal import Decimal

from cotlab.judges.written.verifier import verify

FUNCTIONS = "(?:arc)?(?:sin|cos|tan|cot|sec|csc)|log|ln|exp"
_SIGNS = {
    "−": "-", "–": "-", "×": r"\times ", "·": r"\cdot ", "÷": "/", "π": r"\pi ", "∞": r"\infty ", "±": r"\pm ",
    "+/-": r"\pm ", "∪": r"\cup ", "∈": r"\in ", "≤": r"\le ", "≥": r"\ge ", "<=": r"\le ", ">=": r"\ge ", "≠": r"\ne ",
    "θ": r"\theta ", "∅": r"\emptyset ", "**": "^", "°": r"^\circ ", "√": " sqrt", "∛": " cbrt",
}  # fmt: skip
_GROUP = r"\(((?:[^()]|\([^()]*\))*)\)"
_SCALES = {"thousand": 3, "million": 6, "billion": 9}
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:,\\! *|\{,\}|\\,)(?=\d{3})", ""),
        (r"\\(?:left|right)\b\.?|\\[!$]|\$|\\displaystyle", ""),
        (r"(?<!\\)\\[,;: ]|\\q?quad|~", " "),
        (r"\\[dt]frac", r"\\frac"),
        (r"\\(?:mbox|textbf|textit|textrm|mathrm)\b", r"\\text"),
        (r"\\mathbf\b", ""),
        (r"\\frac *(\\pi) *(\d)", r"\\frac{\1}{\2}"),
        *((rf"\\text *\{{ *{word} *\}}|\b{word}\b", rf"\\cdot 10^{{{zeros}}}") for word, zeros in _SCALES.items()),
        (rf"(?<![\\a-zA-Z])(sqrt|cbrt) *(?:{_GROUP}|\{{([^{{}}]*)\}}|([\d.]+|\\?[a-z]+))", r"\\\1{\2\3\4}"),
        (r"(?<![\d.,^/])(\d+) +(\d+)/(\d+)(?![\d.^])", r"\1\\frac{\2}{\3}"),
        (r"\\cbrt", r"\\sqrt[3]"),
        (rf"\^(?:{_GROUP}|(-?\d+))", r"^{\1\2}"),
        (r"(?<![\\a-zA-Z])(?:infinity|inf|oo)\b", r"\\infty "),
        (rf"(?<![\\a-zA-Z])(pi|{FUNCTIONS})(?![a-zA-Z])", r"\\\1 "),
        (r"(?<=[)\]]) *U *(?=[(\[])", r" \\cup "),
        (r"(?<!\\)%", r"\\%"),
        (r"\^ *\{? *\\circ *\}?(?= *(?:\Z|,))|\\degree", ""),
        (r"(?<=[\d}i)]) *\\text *\{ *(?!or\b|and\b|[ie] *\})[A-Za-z. ]+\}(?:\^\{?\d\}?)? *\Z", ""),
        (r"(?<=[\d}])(?: +(?:[a-z]{3,}|[ckm]m|ft|kg|in)(?:\^\{\d\})?)+ *\Z", ""),
        (r"(?<=\d)\.0+(?!\d)", ""),
        (r"\A *\{([^{}]*,[^{}]*)\} *\Z", r"\\{\1\\}"),
    )
]
_WORDS = re.compile(r"\\text *\{([A-Za-z() .'-]+)\}")
_IN_A_BASE = re.compile(r"([\dA-F.]+)_\{?(\d+)\}?")
_DECIMAL = re.compile(r"-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)\.?\d*(?<=\d)")
_NAMED_POINT = re.compile(r"\A\([ ,\\a-z]+\) *= *")
_COLUMN = re.compile(r"\\begin\{[pb]matrix\}([^&]*)\\end\{[pb]matrix\}")


def are_equal(gold: str, given: str) -> bool | None:
    """None if math-verify ran out of time."""
    gold, given = _as_latex(gold), _as_latex(given)
    if "=" not in gold:
        given = _NAMED_POINT.sub("", given)
    one, other = re.sub(r"\s", "", gold), re.sub(r"\s", "", given)
    if one == other and re.findall(r"\d +\d", gold) == re.findall(r"\d +\d", given):
        return True
    if _WORDS.fullmatch(gold):  # as mathematics, `east` would be a product that equals `seat`
        return _words(gold) == _words(given)
    if _DECIMAL.fullmatch(gold) and _DECIMAL.fullmatch(given):  # math-verify would round them to six places
        return Decimal(gold.replace(",", "")) == Decimal(given.replace(",", ""))
    if re.fullmatch(r"\d+(?: +\d+)+", given):  # math-verify would add them up
        given = other if re.fullmatch(r"\d{1,3}(?: \d{3})+", given) else ", ".join(given.split())
    bases = _IN_A_BASE.fullmatch(one), _IN_A_BASE.fullmatch(other)
    if bases[0]:  # the question names the base, so a reply may leave it out
        return bases[0].groups() == bases[1].groups() if bases[1] else bases[0][1] == other
    if bases[1] and gold.isdigit():
        return bases[1].groups() == (gold, "10")
    if bool(_COLUMN.search(gold)) != bool(_COLUMN.search(given)):
        gold, given = (_COLUMN.sub(lambda v: "(" + v[1].replace("\\\\", ",") + ")", text) for text in (gold, given))
    return verify(gold, given)


def _words(text: str) -> list[str]:
    words = re.findall(r"\w+", text.replace(r"\text", " ").casefold())
    if label := re.match(r"(?:\\text *\{)? *\(([A-Z])\)", text):
        return [label[1].casefold()]
    return words[1:] if len(words) > 1 and words[0] in ("a", "an", "the") else words


def _as_latex(text: str) -> str:
    for signs, form in (("[⁰¹²³⁴-⁹⁻]+", "^{%s}"), ("[₀-₉]+", "_{%s}"), ("[¼-¾⅐-⅞]", r"\frac{%s}")):
        for written in sorted(set(re.findall(signs, text)), key=len, reverse=True):
            text = text.replace(written, form % unicodedata.normalize("NFKC", written).replace("⁄", "}{"))
    for sign, latex in _SIGNS.items():
        text = text.replace(sign, latex)
    for pattern, replacement in _REWRITES * 2:  # twice, for a root inside a root
        text = pattern.sub(replacement, text)
    return text.strip()
