"""Many continuations of one text in one forward pass, on the stock transformers modules.

The text's keys and values are computed once. Each continuation is fed only from where it leaves the text, all of them
as one flat sequence, and a mask lets each token see its own ancestors alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from cotlab.models.local.passes import attend, forward_flat, running

IMPLEMENTATION = "cotlab_tree"
Cache = dict[int, tuple[Tensor, Tensor]]
"""Each layer's keys and values."""


@dataclass
class Tree:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    shared: list[int] = field(default_factory=list)
    """How many cached tokens each token sees."""
    stems: list[int] = field(default_factory=list)
    branches: list[int] = field(default_factory=list)
    """Where each token's stem and its own branch begin. In a stem the two are the same."""

    def add_stem(self, tokens: Sequence[int], shared: int) -> int:
        """Tokens that follow the first `shared` cached ones. Returns the index of the first."""
        return self._add(tokens, shared, shared, len(self.tokens))

    def add_branch(self, tokens: Sequence[int], stem_end: int) -> int:
        """Tokens that follow the stem whose last token has this index."""
        return self._add(tokens, self.positions[stem_end] + 1, self.shared[stem_end], self.stems[stem_end])

    def _add(self, tokens: Sequence[int], position: int, shared: int, stem: int) -> int:
        first, count = len(self.tokens), len(tokens)
        self.tokens += tokens
        self.positions += range(position, position + count)
        self.shared += [shared] * count
        self.stems += [stem] * count
        self.branches += [first] * count
        return first


class _Pass:
    def __init__(self, tree: Tree, cache: Cache, device: torch.device) -> None:
        self.cache, self.length = cache, max(tree.shared)
        self.written: Cache = {}
        columns = [tree.tokens, tree.positions, tree.shared, tree.stems, tree.branches]
        self.tokens, self.positions, shared, stems, branches = torch.tensor(columns, device=device)
        cached = torch.arange(self.length, device=device)
        related = (branches == stems[:, None]) | (branches == branches[:, None])
        self._distance = self.positions[:, None] - torch.cat([cached, self.positions])
        self._visible = torch.cat([cached < shared[:, None], related], dim=1) & (self._distance >= 0)
        self._masks: dict[int | None, Tensor] = {}

    def mask(self, window: int | None, like: Tensor) -> Tensor:
        if window not in self._masks:
            visible = self._visible & (self._distance < window) if window else self._visible
            self._masks[window] = like.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
        return self._masks[window]


def tree_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    cotlab_layout: _Pass,
    sliding_window: int | None = None,
    s_aux: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if length := cotlab_layout.length:
        old = cotlab_layout.cache[module.layer_idx]
        key, value = (torch.cat([o[:, :, :length], new], dim=2) for o, new in zip(old, (key, value), strict=True))
    cotlab_layout.written[module.layer_idx] = key, value
    key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for each in (key, value))
    sinks = None if s_aux is None else s_aux.view(-1, 1, 1)
    output = attend(query, key, value, cotlab_layout.mask(sliding_window, query)[None, None], options, sinks)
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, tree_attention)


def forward(network: Any, tree: Tree, cache: Cache, wanted: Sequence[int]) -> tuple[Tensor, Cache]:
    """The logits after the wanted tokens; and the keys and values, which are a new cache if the tree is one stem."""
    layout = _Pass(tree, cache, network.device)
    return forward_flat(network, IMPLEMENTATION, layout, wanted), layout.written


def forward_plainly(network: Any, tree: Tree, wanted: Sequence[int]) -> Tensor:
    """The same logits for a tree that shares nothing, from an ordinary padded batch. Any architecture can do this."""
    paths = {
        first: [i for i, branch in enumerate(tree.branches) if branch in (first, tree.stems[first])]
        for first in dict.fromkeys(tree.branches[i] for i in wanted)
    }
    width, rows = max(map(len, paths.values())), {first: row for row, first in enumerate(paths)}
    tokens = [[tree.tokens[i] for i in path] + [0] * (width - len(path)) for path in paths.values()]
    with running(network):
        logits = network(input_ids=torch.tensor(tokens, device=network.device), use_cache=False).logits
    places = torch.tensor([(rows[tree.branches[i]], tree.positions[i]) for i in wanted], device=network.device)
    return logits[places[:, 0], places[:, 1]]
