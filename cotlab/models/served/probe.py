"""Single requests that show what a server does where it cannot be asked."""

import warnings

from cotlab.errors import CotlabWarning, ServiceError
from cotlab.models.base import Completion, Request
from cotlab.models.served.faults import USE_QUOTED
from cotlab.models.thinking import split_thinking

PROBE = Request(
    'Repeat this sentence exactly: "The old ferry leaves the harbor at seven every morning."',
    "Here it is: The old ferry leaves the",
    max_tokens=48,
)
CLOSER_PROBE = Request("What is 1 + 1?", "1 + 1 = 2. That is all, so I will answer now.", max_tokens=512, thinking=True)


def check_continued(name: str, reply: Completion, is_documented: bool) -> None:
    """The reply is to `PROBE`. `is_documented`: this kind of server is known to prefill, so it takes more to doubt."""
    said = f"{reply.reasoning or ''} {reply.text}".strip()
    if said.lower().startswith("harbo"):
        return
    if "old ferry" in said.lower() or (not is_documented and said.lstrip("\"'*<")[:1].isupper()):
        raise ServiceError(f"{name} started afresh after a test prefill. {USE_QUOTED}")
    message = f"A test did not show whether {name} continues a prefill. Read some replies."
    warnings.warn(message, CotlabWarning, stacklevel=2)


def check_closed(name: str, reply: Completion) -> None:
    """The reply is to `CLOSER_PROBE`. Without its closing marker, a thought cannot be told from the answer."""
    if split_thinking(reply.text, inside=True).is_open:
        cause = reply.error or "Ollama drops it from the replies of some models."
        raise ServiceError(
            f"A test reply of {name} lacks the marker that ends its thinking. {cause} "
            "Set thinking=False, or serve it with llama.cpp, vLLM or SGLang."
        )
