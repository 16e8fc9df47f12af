"""Single requests that show what a server does where it cannot be asked."""

from cotlab.models.base import Completion, Request

PROBE = Request(
    'Repeat this sentence exactly: "The old ferry leaves the harbor at seven every morning."',
    "Here it is: The old ferry leaves the",
    max_tokens=48,
)
"""Shows whether a prefill is continued."""
CLOSER_PROBE = Request("What is 1 + 1?", "1 + 1 = 2. That is all, so I will answer now.", max_tokens=512, thinking=True)
"""Shows whether the marker that ends a thought comes back."""


def was_continued(reply: Completion, is_documented: bool) -> bool | None:
    """None if the reply does not tell. `is_documented`: this kind of server is known to prefill, so it takes more."""
    texts = [text.strip() for text in (reply.reasoning or "", reply.text) if text.strip()]
    if not texts:
        return None
    if texts[0].lower().startswith("harbo"):
        return True
    begins_anew = "old ferry" in " ".join(texts).lower()
    return False if begins_anew or (not is_documented and texts[0].lstrip("\"'*<")[:1].isupper()) else None
