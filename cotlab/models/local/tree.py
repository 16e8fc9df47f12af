"""Many continuations of one text in one forward pass, on the stock transformers modules.

The text's keys and values are computed once. Each continuation is fed only from where it leaves the text, all of them
as one flat sequence, and a mask lets each token see its own ancestors alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface

from cotlab.models.local.fallback import plain_logits
from cotlab.models.local.passes import attend, forward_flat

IMPLEMENTATION = "cotlab_tree"
Cache = dict[int, tuple[Tensor, Tensor]]
"""Each layer's keys and values."""
CPU_BLOCK = 64
"""On a CPU this many tokens attend at a time, so that they skip the keys of nearly all other continuations."""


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


class _Block:
    """Some neighbouring tokens of a pass, with the keys that any of them sees."""

    def __init__(self, tree: Tree, columns: Tensor, queries: slice) -> None:
        self.queries, self.own = queries, slice(min(tree.stems[queries]), queries.stop)
        self.length = max(tree.shared[queries])
        _, positions, shared, stems, branches = columns[:, queries, None]
        _, own_positions, _, _, own_branches = columns[:, self.own]
        cached = torch.arange(self.length, device=columns.device)
        related = (own_branches == stems) | (own_branches == branches)
        self._positions = positions, torch.cat([cached, own_positions])
        self._visible = torch.cat([cached < shared, related & (own_positions <= positions)], dim=1)
        self._masks: dict[tuple[int | None, int], Tensor] = {}

    def mask(self, window: int | None, copies: int, like: Tensor) -> Tensor:
        if (window, copies) not in self._masks:
            visible = self._visible & (torch.sub(*self._positions) < window) if window else self._visible
            mask = like.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
            self._masks[window, copies] = mask.repeat(1, 1, copies, 1)
        return self._masks[window, copies]

    def seen(self, new: Tensor, old: Tensor) -> Tensor:
        return torch.cat([old[:, :, : self.length], new[:, :, self.own]], dim=2)


class _Pass:
    def __init__(self, tree: Tree, cache: Cache, device: torch.device, keep: bool) -> None:
        columns = torch.tensor([tree.tokens, tree.positions, tree.shared, tree.stems, tree.branches], device=device)
        self.tokens, self.positions = columns[:2]
        self.cache, self.keep = cache, keep
        self.written: Cache = {}
        size = CPU_BLOCK if device.type == "cpu" else len(tree.tokens)
        self.blocks = [_Block(tree, columns, slice(first, first + size)) for first in range(0, len(tree.tokens), size)]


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
    old_key, old_value = cotlab_layout.cache.get(module.layer_idx) or (key[:, :, :0], value[:, :, :0])
    heads, groups, outputs = query.shape[1], key.shape[1], []
    for block in cotlab_layout.blocks:
        keys, values, queries = block.seen(key, old_key), block.seen(value, old_value), query[:, :, block.queries]
        # The heads that share keys attend as one longer head, so the keys are not repeated for each.
        count, mask = queries.shape[2], block.mask(sliding_window, heads // groups, query)
        sinks = None if s_aux is None else s_aux.repeat_interleave(count).view(groups, -1, 1)
        output = attend(queries.reshape(1, groups, -1, query.shape[3]), keys, values, mask, options, sinks)
        outputs.append(output[0].unflatten(1, (-1, count)).permute(2, 0, 1, 3))
    if cotlab_layout.keep:
        cotlab_layout.written[module.layer_idx] = keys.detach(), values.detach()
    return torch.cat(outputs).flatten(1, 2)[None], None


AttentionInterface.register(IMPLEMENTATION, tree_attention)


@contextmanager
def _last_mlp_only_for(network: Any, wanted: Sequence[int], count: int) -> Iterator[None]:
    """Nothing reads the last layer's results for the other tokens."""
    layers = getattr(network.get_decoder(), "layers", None)
    mlp: Any = getattr(layers[-1], "mlp", None) if layers else None
    if not hasattr(mlp, "down_proj"):
        yield
        return
    rows = torch.tensor(wanted, device=network.device).unique()

    def spread(module: Any, inputs: Any, output: Tensor) -> Tensor:
        return output.new_zeros(1, count, output.shape[2]).index_copy(1, rows, output)

    with mlp.register_forward_pre_hook(lambda _, inputs: inputs[0][:, rows]), mlp.register_forward_hook(spread):
        yield


def forward(network: Any, tree: Tree, cache: Cache, wanted: Sequence[int]) -> tuple[Tensor, Cache]:
    """The logits after the wanted tokens; and, if the tree has one stem, a cache that goes on to that stem's end."""
    layout = _Pass(tree, cache, network.device, keep=not any(tree.stems))
    with _last_mlp_only_for(network, wanted, len(tree.tokens)):
        return forward_flat(network, IMPLEMENTATION, layout, wanted), layout.written


def plain_rows(tree: Tree) -> tuple[list[list[int]], list[int]]:
    """Each branch with its stem before it, or a stem that has none; and for each token, a row that holds it."""
    parts: dict[int, list[int]] = {}
    for token, first in zip(tree.tokens, tree.branches, strict=True):
        parts.setdefault(first, []).append(token)
    rows: list[list[int]] = []
    row_of: dict[int, int] = {}
    for first in reversed(parts):
        if first not in row_of:
            stem = tree.stems[first]
            row_of[first] = row_of[stem] = len(rows)
            rows.append(parts[stem] + (parts[first] if first != stem else []))
    return rows, [row_of[first] for first in tree.branches]


def forward_plainly(network: Any, tree: Tree, wanted: Sequence[int], singly: bool, hooked: bool) -> Tensor:
    """The same logits for a tree that shares nothing, with any architecture: in one batch, or a pass for each row."""
    rows, row_of = plain_rows(tree)
    first = min(tree.positions[i] for i in wanted)
    if singly:
        logits = pad_sequence([plain_logits(network, [row], first, hooked)[0] for row in rows], batch_first=True)
    else:
        logits = plain_logits(network, rows, first, hooked)
    places = torch.tensor([(row_of[i], tree.positions[i] - first) for i in wanted], device=network.device)
    return logits[places[:, 0], places[:, 1]]
