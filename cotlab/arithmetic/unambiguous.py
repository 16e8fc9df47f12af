"""Finds the equations that can only be plain arithmetic, so that one which does not hold is a mistake.

The parser reads `(3) = 2 + 5` out of `f(3) = 2 + 5`. So two sides count here only if they are whole: what stands
before and after them must be of a sort that cannot change their value. Any other sign leaves them unjudged.
"""

import re
from collections.abc import Iterator
from itertools import combinations, pairwise

from cotlab.arithmetic.equations import Side, parse_equations
from cotlab.arithmetic.latex import math_spans
from cotlab.arithmetic.markup import without_markup
from cotlab.arithmetic.units import SPELLINGS, quantities

REACH = 60
"""In characters: how far an equation's surroundings are read."""
EDGE = "¦"
"""Stands in for what opens or closes a formula, or a line of one."""
UNKNOWN = "¤"
"""Stands in for a part of a formula that has no known value, such as a letter or a matrix."""

_DISPLAY = re.compile(
    r"\\\\|(\\\[.*?(?:\\\]|\Z)|\\\(.*?(?:\\\)|\Z)|\$\$.*?(?:\$\$|\Z)|\\begin\{.*?(?:\\end\{\w+\*?\}|\Z))", re.DOTALL
)
_IN_A_FORMULA = re.compile(
    r"""(?P<edge>\\\\|\\[()\[\]]|\$|\\q?quad|\n
        |\\(?:begin|end)\{(?:align|aligned|equation|eqnarray|gather|split|cases)\*?\})
    |(?P<unknown>\\(?:begin|end)\{\w+\*?\}|[^\W\d]|:)
    |\\(?:text(?:bf|it|rm)?|mbox)\{[^{}]*\}(?!\(|\\left)  # words, unless they name a function
    |\\[a-zA-Z]+|\\.""",
    re.VERBOSE,
)
_SIMPLE_FRACTION = re.compile(r" ?\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_BULLET = re.compile(r"^[ \t]*[-*•](?= )", re.MULTILINE)
_EQUALS_AT_AN_EDGE = re.compile(rf"(?<![\s{EDGE}&])[\s{EDGE}&]*=[ &]*(?:{EDGE}{{1,2}}(?=[-\d]))?")

_FLAGS = re.VERBOSE | re.IGNORECASE | re.MULTILINE
_GAP = rf"[\s{EDGE}]"
_RELATION = r"[<>≤≥→⇒⟹∴]|\\(?:implies|iff|therefore|(?:long)?rightarrow|[lg]eq?)\b"
_GLUED_UNIT = rf"(?![a-z]\b)(?:{SPELLINGS})\b"  # the letter of `2m` may be a variable
_OPENS = re.compile(
    rf"""(?:\A|(?<![<>!])=|{_RELATION}
        |(?:[,;!?]|(?<![ .])[.:]|^\W*\d+\)){_GAP}      # punctuation, but not that of a ratio or an ellipsis
        |(?<![\\\w])[a-z'’]{{2,}}{_GAP}                # a word
        |[^-–−+*×·/÷^(\s{EDGE}]{_GAP}*[\n{EDGE}]       # a line or a formula that does not run on
    ){_GAP}*\(*\Z""",
    _FLAGS,
)
_CLOSES = re.compile(
    rf"""\)*(?:[ ]*(?:\Z|[=≈✓]|\\approx|{_RELATION})
        |[ ]*(?:[.,;]|:(?![ ]*\d))(?:\Z|{_GAP}|["”])   # punctuation
        |[ ]*[\n{EDGE}](?!{_GAP}*(?:[+*×·/÷^&]|-[ ]))  # a line or a formula that does not run on
        |(?:[ ]+(?:a[ ]|\()?[a-z]{{2}}|[ ]+[mgl]\b|[ ]*(?:/[ ]?[a-z]{{2}}|[$€£¢°])|{_GLUED_UNIT})  # a word or a unit
            (?![a-z ]*(?:[+*×^]|/[ ]?[a-z]\b))
    )""",
    _FLAGS,
)

# Mathematics can also be written in words, and these are not passed over as a unit or as prose is.
_FUNCTIONS = "(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|sqrt|root|choose|over"
_ACTS_ON_WHAT_FOLLOWS = re.compile(
    rf"""(?:%|/\d+|\b(?:{_FUNCTIONS}|abs|floor|ceil(?:ing)?|square|cube|reciprocal|negative|average|mean|number|angle
        |half|twice|double|triple|thirds?|quarters?|fifths?|percent|than|times|plus|minus|equations?|cases?)
    )(?:[ ]+of)?[ {EDGE}]*\(*\Z
    |\b(?:the[ ](?:[a-z'’]+[ ]){{1,3}}of|(?:digit|divisor|factor|zeroe?)s?[ ](?:of|in))[ {EDGE}]*\(*\Z
    |[+*×/÷][ ]*(?:[a-z'’]+[ ]+)+\Z""",
    _FLAGS,
)
_CHANGES_A_NUMBER = re.compile(
    rf"""[\d)](?!x[ ]?[$\d.]|{_GLUED_UNIT})(?:[^\W\d]|['’"”]\W|\([a-z])  # 2ab, 3², 5' and 2(width)
    |\[[\d./ ]+\]|/\d+[ ]?%                                              # a floor, and 30/20%
    |[\d)][ ](?:{_FUNCTIONS}|pi|factorial|squared|cubed|hundred|thousand|[mb]illion|dozen|and[ ]a[ ]half
        |raised|to[ ]the[ ](?:power|\d)|(?:divided|multiplied)[ ]by[ ][a-z]+|(?:more|less)[ ]than)\b""",
    _FLAGS,
)
_JOINS_CLAUSES = re.compile(r"\b(?:and|or|but|so|then|is|are|was|because|since|while|when|where|if|gives)\b")
_NEXT_WORDS = re.compile(r"(?: *[^\W\d]+\b){0,4}(?: \d)?")
_OTHER_ARITHMETIC = re.compile(
    r"""(?:\b|\\[pb])mod(?:ulo|ular)?\b|\\equiv|≡|\bcongruences?\b|mathbb\{[FZ]\}[_/]
    |\b(?:unit['’]?s?|one['’]?s|last(?:[ ]\w+)?)[ ]digit
    |(?:\b(?:in|to)[ ]base[ ]|\bbase-)\W{0,3}(?:\d|[a-z]\b|two|three|four|five|six|seven|eight|nine|eleven|twelve)
    |\b(?:binary|ternary|octal|hexadecimal|xor|nim-sum)\b
    |\b(?:operation|operator|define)[^.\d\n]{0,30}(?<!\*)\*(?!\*)""",
    _FLAGS,
)


def plain_equalities(text: str) -> Iterator[tuple[Side, Side, int, int, int]]:
    """The two sides of each, where each side starts, and its end. They stop at a modulus, a base or a new operation."""
    plain, other = without_markup(_masked(text)), _OTHER_ARITHMETIC.search(text)
    for equation in parse_equations(plain.text):
        for left, right in pairwise(equation.sides):
            start, end = plain.written(left.start, right.end)
            if other and other.start() < end + REACH:
                return
            if _has_whole_start(plain.text, left, right) and _is_read_in_full(plain.text, left, right):
                yield left, right, start, plain.places[right.start], end


def _masked(text: str) -> str:
    r"""The text with `EDGE` and `UNKNOWN` in its formulas, and with `\frac{1}{2}` as `1/2`. Nothing moves."""

    def marked(found: re.Match[str]) -> str:
        return {"edge": EDGE, "unknown": UNKNOWN}[found.lastgroup] * len(found[0]) if found.lastgroup else found[0]

    characters = list(text)
    for start, end in math_spans(text) + [found.span() for found in _DISPLAY.finditer(text) if found[1]]:
        characters[start:end] = _IN_A_FORMULA.sub(marked, text[start:end])
    text = _SIMPLE_FRACTION.sub(lambda found: f" {found[1]}/{found[2]}".ljust(len(found[0])), "".join(characters))
    text = _BULLET.sub(lambda found: EDGE * len(found[0]), text)
    return _EQUALS_AT_AN_EDGE.sub(lambda found: re.sub("[^=]", " ", found[0]), text)


def _has_whole_start(text: str, left: Side, right: Side) -> bool:
    before = text[max(0, left.start - REACH) : left.start]
    if len(left.operands) == 1:  # in prose a lone number may be a label, as in `Day 2 = 3 * 50`
        opens_a_formula = before.rstrip(" ").endswith(EDGE)
        if right.is_number or not left.text.isdigit() or not opens_a_formula:
            return False
    return bool(_OPENS.search(before)) and not _ACTS_ON_WHAT_FOLLOWS.search(before)


def _is_read_in_full(text: str, left: Side, right: Side) -> bool:
    """Whether the equation ends with `right`, and the words that the parser passed over change nothing."""
    if not _CLOSES.match(text, right.end):
        return False
    bare = text[left.start : right.end]
    next_words = _NEXT_WORDS.match(text, right.end, right.end + REACH)
    worded = " ".join((bare + (next_words[0] if next_words else "")).split())
    spans_clauses = _JOINS_CLAUSES.search(bare if right.is_number else worded)
    return not (spans_clauses or _CHANGES_A_NUMBER.search(worded) or _mixes_units(worded, left))


def _mixes_units(written: str, left: Side) -> bool:
    """Whether it converts unsaid, as `1 hour + 30 minutes = 90 minutes` does and `3 hours * 60 minutes` does not."""
    units = sorted({quantity.unit for quantity in quantities(written)}, key=lambda unit: unit.size)
    return any(a.family == b.family and b.size / a.size not in left.operands for a, b in combinations(units, 2))
