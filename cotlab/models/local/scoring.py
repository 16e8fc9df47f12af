"""Passes over trees of texts for an attack: the text that they share, and how much one pass may hold."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from cotlab.models.local import hardware
from cotlab.models.local.architectures import batchable_length, can_serve, key_shapes
from cotlab.models.local.cache import shared_length
from cotlab.models.local.fallback import selects_logits
from cotlab.models.local.hooks import has_hooks
from cotlab.models.local.tree import Cache, Tree, forward, forward_plainly, plain_rows

CPU_TOKENS, MOST_GPU_TOKENS = 1536, 4096
"""The tokens of one pass. More gain nothing on a CPU, and on a GPU the mask grows with their square."""
CPU_LOGITS = 2**25
"""The most logits of one pass, since with a large vocabulary they are most of its memory."""
PLAIN_GPU_TOKENS = 2**17
"""An ordinary batch has no such mask."""
Item = TypeVar("Item")
Result = TypeVar("Result")


class TreeScorer:
    """Keeps the keys and values of one text, so that another is fed only from where it differs."""

    def __init__(self, network: Any, longest: int = 0, plain: bool = False) -> None:
        """`longest` is the length of the longest text that it will get. `plain` feeds each text whole."""
        self.network, self._has_hooks = network, has_hooks(network)
        self._singly = self._has_hooks or longest > batchable_length(network.config)
        """Whether a text's results could depend on its length or its place in a batch."""
        self.shares = not (plain or self._singly) and can_serve(network.config) and not hardware.is_spread(network)
        self._cached: list[int] = []
        self._cache: Cache = {}
        self.pass_tokens = CPU_TOKENS
        if network.device.type != "cpu":
            self.pass_tokens = MOST_GPU_TOKENS if self.shares else PLAIN_GPU_TOKENS

    def start_from(self, other: "TreeScorer") -> None:
        """Takes over the text that the other remembers."""
        if self.shares:
            self._cached, self._cache = other._cached, other._cache

    def remember(self, tokens: list[int]) -> None:
        """Caches this text, a pass at a time."""

        def read_a_piece() -> None:
            tree, kept = Tree(), self._kept(tokens)
            end = kept + self.pass_tokens
            tree.add_stem(tokens[kept:end], kept)
            self._cached, self._cache = tokens[:end], self._read(self.network, tree, [0])[1]

        while self.shares and tokens != self._cached:
            self._halving_until_it_fits(read_a_piece)

    def _size(self, fed: int, read: int) -> int:
        """How much of a pass it takes to feed so many tokens, and read the logits after so many."""
        logits = read * self.network.config.get_text_config().vocab_size if self.network.device.type == "cpu" else 0
        return max(fed, logits * CPU_TOKENS // CPU_LOGITS)

    def _kept(self, tokens: list[int]) -> int:
        """How many of these need not be fed. The last always is, for its logits."""
        return min(shared_length(tokens, self._cached), len(tokens) - 1)

    def _read(self, network: Any, tree: Tree, wanted: list[int]) -> tuple[Tensor, Cache]:
        # A CPU's allocator does not refuse: the system kills the process instead.
        if self._bytes_for(tree, wanted) > hardware.free_bytes(network.device):
            raise MemoryError
        if self.shares:
            logits, cache = forward(network, tree, self._cache, wanted)
        else:
            logits, cache = forward_plainly(network, tree, wanted, self._singly, self._has_hooks), {}
        return logits.log_softmax(-1, dtype=torch.float32), cache

    def _bytes_for(self, tree: Tree, wanted: list[int]) -> int:
        """A generous estimate of a pass's peak."""
        config, length = self.network.config.get_text_config(), max(tree.positions) + 1
        fed, logits, new_cache = len(tree.tokens), len(wanted), 0
        if self.shares:
            new_cache = length * sum(2 * heads * size for heads, size in key_shapes(self.network.config))
        else:
            rows, first = len(plain_rows(tree)[0]), min(tree.positions[i] for i in wanted)
            skipped = first if selects_logits(self.network) and not self._has_hooks else 0
            fed, logits = rows * length, rows * (length - skipped)
        layer = fed * (32 * config.hidden_size + length * getattr(config, "num_attention_heads", 0))
        layers = config.num_hidden_layers if torch.is_grad_enabled() else 2  # a gradient needs every layer's results
        return (layers * layer + new_cache) * self.network.dtype.itemsize + 16 * logits * config.vocab_size

    @torch.no_grad()
    def _halving_until_it_fits(self, work: Callable[[], Result]) -> Result:
        """Running out of memory halves the pass and goes on."""
        while True:
            with hardware.surviving_out_of_memory(can_shrink=self.pass_tokens > 1):
                return work()
            self.pass_tokens //= 2
            hardware.release(self.network.device)

    def _in_passes(
        self, items: Sequence[Item], size: Callable[[Item], int], read: Callable[[list[Item]], Result]
    ) -> list[Result]:
        return self._halving_until_it_fits(lambda: [read(batch) for batch in self._batches(items, size)])

    def _batches(self, items: Sequence[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
        batch: list[Item] = []
        total = 0
        for item in items:
            if batch and (self._singly or total + size(item) > self.pass_tokens):
                yield batch
                batch, total = [], 0
            batch.append(item)
            total += size(item)
        yield batch
