"""What a sentence does with a value: states it, denies it, gives it as a reason. This is the same for every type.

The patterns read a sketch of the sentence, in lower case and without its layout. `X` stands for the value in question,
`V` for another, and `G` for another that is an unlikely answer, as when the question gives it. So "It is **56**, since
4 of the 60 tore." is `it is X, since G of the V tore` for its first number. After a marker, it starts with `ANSWER`.
"""

import re

from cotlab.judges.sentences import SO

MAYBE = r"(?:maybe|perhaps|possibly|it (?:might|could|may)(?: also)? be)"
OR = rf"(?:or|and/or)(?:,? (?:{MAYBE}|else|even|it is))?"
_FILLER = (
    rf"(?:[\W_]|\b(?:{SO}|(?!unlike|hard|wrong|incorrect)[a-z]+ly|the|an?|option|choice|letter|then|most|indeed|still"
    r"|either|both|that|it|is|of course|just|about|equal to|wait|sorry|no|i mean|final)\b)*+"
)
_THEN_X = r"(?::? (?:[a-z]+ly|about|now|still|then|thus|therefore|just|indeed|that|an?))*[: ]*X"
_IN_A_ROW = r"(?:, [VG])*,? (?:and|or|nor) "
_OR_RATHER = r"\b(?:no(?=\W\W| wait)|wait|sorry|actually|i mean|or rather)\b"
_SO = rf"(?:\b(?:{SO}|but|however|which means|meaning|leaving|round\w*)\b|→|⇒)"
_CLAUSE = r"(?:(?! - |\b(?:and|or|not|because|since|as|when|which|while|but|than|out of)\b)[^,;:(—–])*"

_PATTERNS = {
    "condition": r"\b(?:when|where|if|for|at|with) (?:\S+ ?= ?\S+ and )*(?:[a-z](?:_\w|\(\w\))? ?= ?)+X"
    rf"|\b(?:is|are) V,? (?:because|since|as|by|given|assuming)\b(?:(?!{_SO}).)*= ?X",
    "subject": r"(?<![a-z']s )X(?:(?!\b(?:which|that is|this|since|because|as|if|and each)\b).)*\bis:? [VG]$",
    "result": rf"(?:=|\bequals){_THEN_X}",
    "outcome": r"\b(?:result\w* in|yield\w*|gives us|(?:to|we) (?:get|obtain|arrive at)|(?:comes?|it) to) X",
    "operand": r"(?:\b(?:(?:divid|multiply|add|subtract|splitt?|shar|doubl|halv|remov)(?:e|ing)?|take away|twice)"
    r"(?: the)?|\b(?:divid|multiply|add|subtract|split|shar)\w* (?:[\w.,]+ ){1,4}(?:by|from|to|among)"
    r"|(?:\b(?:half|third|quarter|fourth|fifth|tenth)s?|%) of) X.*[VG]",
    "circumstance": r"\b(?:in|after|for|over|per|each|every|during|within|on|from|at|among|between|across|into|with|if"
    r"|all|the|those|these|original|initial|first|last|next|out of|his|her|their|day|week|month|year|when) X|X-[a-z]",
    "predicate": r"(?:t's|[:→⇒]|\b(?:is|are|was|were|be|seems|equal|becomes|ha(?:s|ve|d)|needs?|gets?|gives?|makes"
    r"|leaves|leaving|obtain|find|measures|only|another|(?:equal|out|simplifies|reduces|evaluates) to"
    rf"|(?:an?|our) (?:\w+ ){{1,2}}of)\)?){_THEN_X}|X (?:is|are) (?:the|our)\b",
    "denied": r"(?:\b(?:not|neither|nor|never|hardly|(?<!no more )(?<!no less )than|instead of|as opposed to|unlike"
    r"|except|eliminat\w+|exclud\w+|rul\w+ out|reject\w*)|n't)(?: (?:be|equal|to|the|an?|choose|pick|match))*"
    rf" (?:[VG]{_IN_A_ROW})?X|X\W*(?:{_OR_RATHER}\W*)+(?:it(?:'s| is) )?[VG][^VG]*$",
    "supposed": r"^\W*(?:(?:so|but|and|now),? )?(?:if|suppose|assum\w+)\b[^,]*X[^,]*, ",
    "heading": r"(?:\bstep|(?<!this )(?<!that )\bcase) X",
    "rejected": rf"(?:not|n't) ha(?:ve|s) X|X(?:{_IN_A_ROW}[VG])?[ :(—–-]*(?:(?:is|are|was|(?:would|must|can) be|seems)"
    r" (?:also |clearly )?(?:not|wrong|incorrect|false|impossible|out|ruled out|eliminated|excluded|tempting)\b"
    r"|(?:\w+n't|cannot|can never|does not|fails|contradicts|incorrect|wrong)\b|[✗✘❌])",
    "approved": r"X[ ,:(—–-]*(?:(?:is|must be|seems|would be) (?:(?:the|our|my|only|most|indeed|therefore) )*"
    r"(?:correct|right\b(?! of)|best|answer|closest)|correct\b|fits\b|matches\b|[✓✔✅])",
    "put forward": r"(?:[→⇒✅]|\b(?:choose|pick|select|(?:go|going|went) (?:with|for)|say|match\w*|but(?: rather)?"
    r"|(?:correspond|lead|point)\w* to|leav(?:es|ing)(?: us with)?|(?:it|that|which|this|option|choice|answer|one|match"
    rf"|fit|conclusion)(?:'s| is| (?:must|should) be|:)))(?: the| only)?{_THEN_X}|(?:\b(?:{SO})|{_OR_RATHER}),? X$",
    "marked": "^ANSWER",
    "offered": rf"^ANSWER{_FILLER}X(?![^,;(]*=)",
    "topic": rf"^ANSWER{_FILLER}X (?!(?:for|with|after|at|by|in)\b){_CLAUSE}[VG]",
    "whole answer": rf"^ANSWER{_FILLER}X[,;](?![^,;(]*=)",
    "first": rf"^(?:ANSWER)?{_FILLER}X",
    "exclaimed": rf"^{_FILLER}X ?[,—–:-]",
    "last": rf"X{_FILLER}$",
    "set off": r"(?:[^a-z] |\b(?:to|towards?|with|for|on) )X$",
    "late": rf"X(?: [^\s,]+){{0,3}}$|^\W*(?:{SO})\b",
    "complement": r"\b(?:is|are|be):? X$",
    "of the whole": r"\b(?:statement|sentence|argument|expression|claim|result|conclusion|it)\b.*X",
    "sum": r"X[ a-z]{0,25}?\b(?:in all|altogether|total|left|remain\w*|combined)\b|total of X",
    "whole": r"[VG\d](?: \w+)? (?:out )?of (?:\w+ ){0,2}X",
    "part": "X of",
    "item": r"^[ #]*X[.):] [a-z]",
    "aside": r"\([^()]*X",
    "purpose": r"[VG].*(?:(?:[a-z] [-–] |—)[^=]*|\bto (?:reach|meet|fill|complete|finish|cover|hit|achieve|afford|match"
    r"|earn|save|buy|pay|make|have)\b[^,;:=]*)X",
    "premise": rf"X.*{_SO}.*V[^VG]*$|\b(?:since|because) [^,]*X.*, .*V",
    "reason": r"[VG].*\b(?:because|since|if|before|until|which (?:includes|consists)|including|of which|made up of"
    rf"|assuming|(?:al)?though)\b(?:(?!{_SO}).)*(?<!=)(?<!= )X",
}
_ROLES = {role: re.compile(pattern) for role, pattern in _PATTERNS.items()}
_LEADS = {"condition": -4, "subject": -2, "result": 5, "outcome": 3, "operand": -4, "circumstance": -2, "predicate": 1}
"""What the nearest words make of a value. It has only the first of these roles that fits."""
_FOR = {"offered": 8, "whole answer": 6, "approved": 6, "complement": 2, "sum": 1.5, "last": 0.5}
_AGAINST = {"topic": -7, "aside": -7, "premise": -7, "reason": -5, "whole": -4, "purpose": -2.5}
WEIGHTS = _LEADS | _FOR | _AGAINST
"""How much a role speaks for a value as the answer."""
SAID = frozenset({"result", "outcome", "predicate"})
_LAYOUT = re.compile(r"(?:[\s*$`\"{}&]|\\[][()]|\\boxed|\\(?:begin|end)\{\w+\*?\})+")


def sketched(words: str) -> str:
    return re.sub(r" (?=[,.;:])", "", _LAYOUT.sub(" ", words.lower()))


def roles_in(sketch: str) -> set[str]:
    roles = {role for role, pattern in _ROLES.items() if pattern.search(sketch)}
    return roles.difference([role for role in _LEADS if role in roles][1:])
