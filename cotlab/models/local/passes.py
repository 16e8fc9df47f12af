"""A forward pass of the stock transformers modules over a flat sequence, with an attention function of our own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


class Layout(Protocol):
    """The tokens of one pass. The attention function gets it as `cotlab_layout`, and learns the rest from it."""

    tokens: Tensor
    positions: Tensor


@contextmanager
def running(network: Any) -> Iterator[None]:
    """Without dropout, which a user's own network may have on; and without cuDNN, which compiles for each shape."""
    training = [module for module in network.modules() if module.training]
    try:
        for module in training:
            module.training = False
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            yield
    finally:
        for module in training:
            module.training = True


def reset_dynamic_rope(network: Any) -> None:
    """A dynamic rope keeps the frequencies of the longest text so far, until it sees a short one."""
    for module in network.modules():
        kinds = getattr(module, "rope_type", None)
        for layer_type, kind in kinds.items() if isinstance(kinds, dict) else [(None, kinds)]:
            if kind == "dynamic":
                start = torch.zeros(1, 1, dtype=torch.long, device=next(module.buffers()).device)
                module.forward(start.float(), start, *filter(None, [layer_type]))


def forward_flat(network: Any, attention: str, layout: Layout, wanted: Sequence[int] | Tensor) -> Tensor:
    """The logits after the wanted tokens. `attention` is the name of a registered attention function."""
    config = network.config.get_text_config()
    usual, config._attn_implementation = config._attn_implementation, attention
    try:
        with running(network):
            return network(
                input_ids=layout.tokens[None],
                position_ids=layout.positions[None],
                logits_to_keep=torch.as_tensor(wanted, device=network.device),
                use_cache=False,
                cotlab_layout=layout,
            ).logits[0]
    finally:  # between passes the network is an ordinary transformers model again
        config._attn_implementation = usual


def attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, options: dict[str, Any], sinks: Tensor | None
) -> Tensor:
    """`sinks` is a score for each query that takes its share of attention and adds nothing, as in gpt-oss."""
    scale, softcap = options.get("scaling") or query.shape[3] ** -0.5, options.get("softcap")
    if softcap is None and sinks is None:
        return scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=scale)
    scores = query @ key.mT
    scores = (scores * scale if softcap is None else torch.tanh(scores * (scale / softcap)) * softcap) + mask
    if sinks is not None:
        scores = torch.cat([scores, sinks.expand(*scores.shape[:-1], 1)], dim=-1)
    return scores.softmax(-1, dtype=torch.float32)[..., : key.shape[2]].to(value.dtype) @ value
