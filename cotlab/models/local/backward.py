"""Gradients through the packed linear layers, so that an attack needs no second network."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from cotlab.models.local import hardware, native
from cotlab.models.local.linear import CompactLinear, PackedLinear

_transposed: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()


def _input_gradient(layer: Any, gradient: Tensor, keep: bool) -> Tensor:
    """Unpacking a compact layer takes longer than the whole pass, so `keep` saves it transposed, in 16 bits too."""
    if isinstance(layer, native.Product):
        return gradient @ layer.words.mT.contiguous().flatten(0, 1).view(torch.bfloat16)
    if isinstance(layer, PackedLinear):
        return gradient @ layer.packed.to_dense()
    if layer not in _transposed:
        weight, _ = torch.ops.quantized.linear_unpack_fp16(layer.packed)
        if not keep:
            return gradient.float() @ weight / layer.scale
        _transposed[layer] = torch.ops.quantized.linear_prepack_fp16(weight.T.contiguous(), None)
    return torch.ops.quantized.linear_dynamic_fp16(gradient.float(), _transposed[layer]) / layer.scale


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: Any, keep: bool, forward: Any, inputs: Tensor) -> Tensor:
        context.layer, context.keep = layer, keep
        return forward(inputs)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[None, None, None, Tensor]:
        return None, None, None, _input_gradient(context.layer, gradient, context.keep).to(gradient.dtype)


def _has_room_to_transpose(network: Any) -> bool:
    """Only in float32, where the two 16-bit layouts together are as large as the plain weights."""
    config = network.config.get_text_config()
    weights = 12 * config.num_hidden_layers * config.hidden_size**2 + config.vocab_size * config.hidden_size  # roughly
    return network.dtype == torch.float32 and 2 * weights < hardware.free_bytes(network.device) // 4


@contextmanager
def passing_gradients(network: Any) -> Iterator[None]:
    """Within it, the packed layers pass gradients to their inputs."""
    layers = [each for each in network.modules() if isinstance(each, native.Product | PackedLinear | CompactLinear)]
    keep = bool(layers) and _has_room_to_transpose(network)
    with ExitStack() as patches:
        for layer in layers:
            patches.enter_context(patch.object(layer, "forward", partial(_Product.apply, layer, keep, layer.forward)))
        yield
