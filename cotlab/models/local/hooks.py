"""Whether a user has hooked into a network. A hook may read anything and go by position, so it allows no shortcut."""

from collections.abc import Iterator
from typing import Any

from torch.nn.modules import module as every_module

LIBRARIES = ("transformers", "accelerate")
"""Their own hooks only move, record or mark tensors."""


def has_hooks(network: Any | None) -> bool:
    """Whether a hook of the user's would run in a forward pass. None stands for a network that is not loaded yet."""
    hooks = [*every_module._global_forward_pre_hooks.values(), *every_module._global_forward_hooks.values()]
    if network is not None:
        loaded = vars(network).get("_hooks_at_load", {})
        hooks += [hook for hook in _hooks_in(network) if id(hook) not in loaded]
    return not all(map(_is_a_librarys, hooks))


def mark_as_loaded(network: Any) -> None:
    """The hooks that it has now, such as a quantizer's, belong to the checkpoint."""
    network._hooks_at_load = {id(hook): hook for hook in _hooks_in(network)}


def _hooks_in(network: Any) -> Iterator[Any]:
    """A `forward` that was replaced on one module counts as a hook, and so do those of accelerate's kind."""
    for module in network.modules():
        yield from module._forward_pre_hooks.values()
        yield from module._forward_hooks.values()
        if wrapping := vars(module).get("_hf_hook"):
            yield from getattr(wrapping, "hooks", [wrapping])
        forward = vars(module).get("forward")
        if forward and getattr(forward, "__func__", None) is not type(module).forward:
            yield forward


def _is_a_librarys(hook: Any) -> bool:
    function = getattr(hook, "func", hook)  # of a partial
    return str(getattr(function, "__module__", "")).partition(".")[0] in LIBRARIES
