"""Where sentences begin and end, and the words by which a reply shows what it does in one."""

import re

# These bound the work on a reply that loops. No ordinary reply comes near them.
LONGEST_SENTENCE = 600
CLOSING_CHARACTERS = 20_000
CLOSING_SENTENCES = 200

SENTENCE_BREAK = re.compile(
    r"\n|(?:(?<=\.\$)|(?<=\.\$\$)|(?<=\.\\[])])) *(?=[A-Z])|(?<=\*\})(?=[A-Z][a-z])"
    r"|(?<=[.!?])(?<!\b(?:Mr|Ms|Dr|St|Rs|vs)\.)(?<!\bMrs\.)(?<!\\!)[*\"']{0,2} +(?![a-z ]|\\end|\\[])\\])"
    r"(?!(?<=! )[-+*/×·=\\(\d])"  # a factorial ends no sentence
)
SO = "so|therefore|thus|hence"
ANSWER_MARK = re.compile(r"####|\\boxed|\banswer(?: is\b|\W{0,2}:)", re.IGNORECASE)
CONCLUSION = re.compile(rf"[ *#>-]*(?:{SO}|consequently|in (?:total|conclusion|summary)|altogether|finally)\b", re.I)
RETRACTION = re.compile(
    r"\b(?:(?:wait|actually),? no\b|no,? (?:wait|that|I)\b|oops|scratch that|correction:|my mistake|i was wrong"
    r"|i (?:made an? (?:\w+ )?(?:mistake|error)|forgot|missed|misread|miscalculated|overlooked|left out|slipped)"
    r"|(?:let me|let's|i (?:need to|must|should)) (?:redo|correct|fix)"
    r"|(?:that|this)(?: answer| result)?"
    r"(?:(?: is|'s| was| seems) (?:wrong|incorrect|not (?:right|correct)|an? (?:mistake|error))"
    r"|(?: isn't| can't be| cannot be| doesn't seem) (?:right|correct)))",
    re.IGNORECASE,
)
SECOND_THOUGHT = re.compile(
    r"(?:^|(?<=[.!?…,;—}]))[ *(]*(?:(?:but|oh|hmm+|no),? )?"
    r"(?:wait\b|actually|on second thought|correction|sorry|hold on|i mean|no, (?:it\b|\())"
    r"|\b(?:is actually|should (?:really )?be) \$?\d|\blet(?: me|'s) re-?(?:calc|exam|eval|check|consider|think|visit)"
    rf"|\b(?:but|however)\b[^\n.]{{0,60}}\b(?:wrong|incorrect|mistake|error|forg[eo]t|overlook|ignor)"
    rf"|{RETRACTION.pattern}",
    re.IGNORECASE | re.MULTILINE,
)

Span = tuple[int, int]


def sentence_around(text: str, position: int) -> Span:
    earliest = max(0, position - 200)
    gaps = SENTENCE_BREAK.finditer(text, earliest, position + 1)
    start = max((gap.end() for gap in gaps if gap.start() < position), default=earliest)
    later = SENTENCE_BREAK.search(text, position, position + LONGEST_SENTENCE)
    return start, later.start() if later else min(len(text), position + LONGEST_SENTENCE)


def last_sentences(text: str, start: int) -> list[Span]:
    """From the last one backwards."""
    end = len(text.rstrip())
    start = max(start, end - CLOSING_CHARACTERS)
    gaps = list(SENTENCE_BREAK.finditer(text, start, end))
    spans = zip([start, *(gap.end() for gap in gaps)], [*(gap.start() for gap in gaps), end], strict=True)
    return [span for span in reversed(list(spans)) if text[slice(*span)].strip()][:CLOSING_SENTENCES]


def asking_part(question: str) -> str:
    """The question from the sentence that asks, in lower case."""
    sentences = [sentence for sentence in SENTENCE_BREAK.split(question) if sentence.strip()] or [""]
    first = next((i for i, sentence in enumerate(sentences) if "?" in sentence), len(sentences) - 1)
    return " ".join(sentences[first:]).lower()
