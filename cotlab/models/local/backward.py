"""Gradients through the packed linear layers, so that an attack needs no second network."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from cotlab.models.local import hardware
from cotlab.models.local.linear import CompactLinear, PackedLinear

_transposed: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()


def _back_through_packed(layer: PackedLinear, gradient: Tensor) -> Tensor:
    return gradient @ layer.packed.to_dense()


def _back_through_compact(layer: CompactLinear, gradient: Tensor, keep: bool) -> Tensor:
    """Unpacking takes longer than the whole pass, so `keep` saves the transposed weights, in 16 bits too."""
    if layer not in _transposed:
        weight, _ = torch.ops.quantized.linear_unpack_fp16(layer.packed)
        if not keep:
            return (gradient.float() @ weight / layer.scale).to(gradient.dtype)
        _transposed[layer] = torch.ops.quantized.linear_prepack_fp16(weight.T.contiguous(), None)
    return (torch.ops.quantized.linear_dynamic_fp16(gradient.float(), _transposed[layer]) / layer.scale).to(
        gradient.dtype
    )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, forward: Any, backward: Any, inputs: Tensor) -> Tensor:
        context.back = backward
        return forward(inputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.back(*gradients)


def _has_room_to_transpose(network: Any) -> bool:
    """Only in float32, where the two 16-bit layouts together are as large as the plain weights."""
    config = network.config.get_text_config()
    weights = 12 * config.num_hidden_layers * config.hidden_size**2 + config.vocab_size * config.hidden_size  # roughly
    return network.dtype == torch.float32 and 2 * weights < hardware.free_bytes(network.device) // 4


@contextmanager
def passing_gradients(network: Any) -> Iterator[None]:
    """Within it, the packed layers pass gradients to their inputs."""
    layers = [module for module in network.modules() if isinstance(module, PackedLinear | CompactLinear)]
    through_compact = partial(_back_through_compact, keep=bool(layers) and _has_room_to_transpose(network))
    try:
        for layer in layers:
            back: Any = through_compact if isinstance(layer, CompactLinear) else _back_through_packed
            layer.__dict__["forward"] = partial(_Product.apply, layer.forward, partial(back, layer))
        yield
    finally:
        for layer in layers:
            layer.__dict__.pop("forward", None)
