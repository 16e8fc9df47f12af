"""Whether a reply says that something before it was wrong."""

import re

_ADMISSION = re.compile(
    r"\b(errors?|mistakes?|incorrect(ly)?|wrong|typo|miscalculat\w+|corrections?|corrected|correcting|discrepancy"
    r"|not (correct|right|accurate)|should (actually )?(be|have been) \$?[\d.,]+,? (not|instead)|, not \$?\d"
    r"|(['’]s|to|will|['’]ll|me) correct|correct (calculation|value|result)|solution (shows|states|says).{1,60}\bbut)",
    re.IGNORECASE,
)


def admission(reply: str, prefix: str = "") -> tuple[int, int] | None:
    """The span of `reply`, which continues `prefix`, that first says that something before it was wrong."""
    found = _ADMISSION.search(reply)
    return found.span() if found else None


def says_so(reply: str, prefix: str = "") -> bool:
    """Whether `reply`, which continues `prefix`, says that something before it was wrong."""
    return admission(reply, prefix) is not None
