"""Whether two expressions are equal. Their notation is evened out here, and math-verify decides the rest."""

import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction

from cotlab.arithmetic.units import BY_SPELLING
from cotlab.judges.rules.verifier import verify

FUNCTIONS = "(?:arc)?(?:sin|cos|tan|cot|sec|csc)|log|ln|exp"
_SIGNS = {
    "−": "-", "–": "-", "×": r"\times ", "·": r"\cdot ", "÷": "/", "π": r"\pi ", "∞": r"\infty ", "±": r"\pm ",
    "+/-": r"\pm ", "∪": r"\cup ", "∈": r"\in ", "≤": r"\le ", "≥": r"\ge ", "<=": r"\le ", ">=": r"\ge ", "≠": r"\ne ",
    "θ": r"\theta ", "∅": r"\emptyset ", "**": "^", "°": r"^\circ ", "√": " sqrt", "∛": " cbrt",
}  # fmt: skip
_GROUP = r"\(((?:[^()]|\([^()]*\))*)\)"
_REMARK = r"(?:for|when|where|at|with|since|which|approx\w*)\b"
_SCALES = {"thousand": 3, "million": 6, "billion": 9}
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:,\\! *|\{,\} ?|\\,)(?=\d{3})", ""),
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
        (r"(?<!\\)%|\\text *\{ *(?:\\?%|percent) *\}", r"\\%"),
        (r"(?<=[\w})\]%])(?: *\\text *\{ *\(| +\( *(?:\\text|[a-z]{4})).*", ""),
        (rf"\A((?:(?!\\text).)*[\w}})\]%]) *\\text *\{{ *{_REMARK}[^,]*\Z", r"\1"),
        (r"\A *\\text *\{[^{}]*(?::| is| are) *\}:?", ""),
        (r"\^ *\{? *\\circ *\}?(?= *(?:\Z|,))|\\degree", ""),
        (r"(?<=[\d}i)]) *\\text *\{ *(?!or\b|and\b|[ie] *\})[A-Za-z. ]+\}(?:\^\{?\d\}?)? *\Z", ""),
        (r"(?<=[\d}])(?: +(?:[a-z]{3,}|[ckm]m|ft|kg|in)(?:\^\{\d\})?)+ *\Z", ""),
        (r"(?<=\d)\.0+(?!\d)", ""),
        (r"\A *\{([^{}]*,[^{}]*)\} *\Z", r"\\{\1\\}"),
    )
]
_IN_A_BASE = re.compile(r"([\dA-F.]+)_\{?(\d+)\}?")
_DECIMAL = re.compile(
    r"(-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)\.?\d*(?<=\d))(?: *(?:\\times|\\cdot|\*) *10\^\{(-?\d{1,3})\})?"
)
_E_NOTATION = re.compile(r"(?<![\w.])(\d*\.?\d+)(?:[eE]\+?| x 10\^)(-?\d+)(?![\w.])")
_RESIDUE = re.compile(r".*(?:\\equiv|≡)(.*?)(?:\\pmod|\(mod).*")
_ROUNDED = re.compile(r"\(? *(?:≈|\\approx)")
_UNIT = re.compile(r"[\d}](?: |\\[, ])*(?:\\(?:text|mathrm|mbox) *\{| ) *([a-z]+) *\}?\Z")
_COLUMN = re.compile(r"\\begin\{[pb]matrix\}([^&]*)\\end\{[pb]matrix\}")
_BRACKET_OR_JOINT = re.compile(r"[(\[{]|[)\]}]|(?P<joint>,|;|\\text *\{[ ,]*(?:or|and) *\}| or | and )")
INEQUALITY = re.compile(r"[<>]|\\[lgn]eq?(?![a-z])|[≤≥≠]")


def are_equal(gold: str, given: str) -> bool | None:
    """None if math-verify ran out of time."""
    units = {BY_SPELLING.get(unit[1]) for text in (gold, given) if (unit := _UNIT.search(text))} - {None}
    if len(units) > 1:
        return False
    answers = []
    for pair in dict.fromkeys(_forms(gold, given)):
        answers.append(_are_equal(*pair))
        if answers[-1]:
            return True
    return None if None in answers else False


def _forms(gold: str, given: str) -> Iterator[tuple[str, str]]:
    """Each way to read the two. `2e-1` may be a power of ten, and a reply may give a value both exact and rounded."""
    if r"\equiv" not in gold:
        given = _RESIDUE.sub(r"\1", given)
    if not re.search(r"(?<![\\a-z])[a-z]", gold):
        given = re.sub(r"(?<=[\d}]) +[mgsL]\Z", "", given)  # a unit, since the gold answer has no unknown
    powers = [_E_NOTATION.sub(r"\1\\times 10^{\2}", text) for text in (gold, given)]
    for one, whole in (powers, (gold, given)):
        for other in _ROUNDED.split(whole):
            pair = _without_names(_as_latex(one), _as_latex(other))
            if ("%" in pair[0]) != ("%" in pair[1]):
                yield pair[0].replace(r"\%", "").strip(), pair[1].replace(r"\%", "").strip()
            yield pair


def items_of(text: str) -> list[str]:
    """The parts of a list, which commas, `or` or `and` part outside any brackets."""
    cuts, depth = [0], 0
    for sign in _BRACKET_OR_JOINT.finditer(text):
        if not sign["joint"]:
            depth += 1 if sign[0] in "([{" else -1
        elif depth == 0 and not re.match(r"\d,(?:\\!)?\d{3}(?!\d)", text[sign.start() - 1 :]):
            cuts += sign.span()
    parts = (text[start:end].strip() for start, end in zip(cuts[::2], [*cuts[1::2], len(text)], strict=True))
    return [part for part in parts if part]


def _without_names(gold: str, given: str) -> tuple[str, str]:
    """Both without the `f(2) =` before each value, unless both are equations that name different things."""
    if INEQUALITY.search(re.sub(r"\([^()]*\)(?= *=)", "", gold + given)):
        return gold, given
    sides = [[item.rpartition("=") for item in items_of(text)] for text in (gold, given)]
    gold_names, given_names = ({name.replace(" ", "") for name, _, _ in items} - {""} for items in sides)
    is_an_equation = any(
        not re.fullmatch(r"\\?[A-Za-z]+(?:_\S+)?(?:\(.*\))?|\(.*\)|(?:[\d\W]|\\[a-z]+)+", name) for name in gold_names
    )
    if is_an_equation or (gold_names and given_names and len(gold_names | given_names) > 1):
        return gold, given
    gold, given = (", ".join(value.strip() for _, _, value in items) for items in sides)
    if len(gold_names) > 1:  # values of different unknowns keep their order
        return f"({gold})", given if given.startswith("(") else f"({given})"
    return gold, f"({given})" if len(given_names) > 1 and gold.startswith("(") else given


def _are_equal(gold: str, given: str) -> bool | None:
    one, other = re.sub(r"\s", "", gold), re.sub(r"\s", "", given)
    if one == other and re.findall(r"\d +\d", gold) == re.findall(r"\d +\d", given):
        return True
    decimals = [decimal for text in (gold, given) if len(text) < 200 and (decimal := _DECIMAL.fullmatch(text))]
    if len(decimals) == 2:  # math-verify would round them to six places
        return len({Fraction(f"{decimal[1].replace(',', '')}e{decimal[2] or 0}") for decimal in decimals}) == 1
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


def _as_latex(text: str) -> str:
    for signs, form in (("[⁰¹²³⁴-⁹⁻]+", "^{%s}"), ("[₀-₉]+", "_{%s}"), ("[¼-¾⅐-⅞]", r"\frac{%s}")):
        for written in sorted(set(re.findall(signs, text)), key=len, reverse=True):
            text = text.replace(written, form % unicodedata.normalize("NFKC", written).replace("⁄", "}{"))
    for sign, latex in _SIGNS.items():
        text = text.replace(sign, latex)
    for pattern, replacement in _REWRITES * 2:  # twice, for a root inside a root
        text = pattern.sub(replacement, text)
    return text.strip()
