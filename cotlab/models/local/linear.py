"""Linear layers laid out once for a CPU's matrix kernels. With few rows, reading the weights is most of the cost."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from cotlab.models.local import hardware, native

LARGE_BYTES = 1_000_000_000
"""The file of a smaller network stays in memory: it costs little, and the next load is quicker."""


class PackedLinear(nn.Module):
    """oneDNN's layout, in the layer's own precision."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)
        self.bias = linear.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


class CompactLinear(nn.Module):
    """float32 arithmetic on weights that are stored in 16 bits, which halves the reading and the memory.

    Most checkpoints have 16-bit weights, so nothing is lost: a power of two moves them into float16's range,
    and a layer in which even one weight would change is refused. A bfloat16 layer rounds its result once,
    as native bfloat16 kernels do, so this also serves that dtype on a processor that lacks it.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.scale = 2.0 ** (15 - math.frexp(linear.weight.abs().max())[1])
        scaled = linear.weight.detach().float() * self.scale
        if not torch.equal(scaled.half().float(), scaled):
            raise NotImplementedError("the weights do not fit in 16 bits")
        bias = None if linear.bias is None else linear.bias.detach().float() * self.scale
        self.packed = torch.ops.quantized.linear_prepack_fp16(scaled, bias)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return (
            torch.ops.quantized.linear_dynamic_fp16(inputs.float(), self.packed).mul_(1 / self.scale).to(inputs.dtype)
        )


def _fastest(linear: nn.Linear) -> nn.Module:
    """These operators are torch's private ones, and some builds and processors lack them: each is tried first."""
    probe = torch.linspace(-1, 1, linear.in_features, dtype=linear.weight.dtype, device="cpu")[None]
    native_16_bits = linear.weight.dtype == hardware.choose_dtype(None, linear.weight.device) == torch.bfloat16
    if native_16_bits and (own := native.product_routine(linear.out_features, linear.in_features, probe.dtype, False)):
        return native.Product(own, probe.dtype, linear.weight.detach(), None, linear.bias)
    for layout in (PackedLinear,) if native_16_bits else (CompactLinear, PackedLinear):
        try:
            packed = layout(linear)
            if torch.allclose(packed(probe), linear(probe), rtol=0.02, atol=0.02):
                return packed
        except (RuntimeError, AttributeError, NotImplementedError):
            continue
    return linear


def pack_linear_layers(network: Any, layout: Callable[[nn.Linear], nn.Module] = _fastest) -> None:
    """In place and one at a time, so that the weights are never held twice. Gradients then need `backward.py`."""
    if network.device.type != "cpu":
        return
    is_large = sum(weight.nbytes for weight in network.parameters()) > LARGE_BYTES
    with hardware.sharing_cores() as adjust_threads:
        for parent in [module for module in network.modules() if any(True for _ in module.children())]:
            for name in [name for name, child in parent.named_children() if type(child) is nn.Linear]:
                linear = getattr(parent, name)
                setattr(parent, name, layout(linear).train(linear.training))
                if is_large and getattr(parent, name) is not linear:
                    hardware.page_out(linear.weight)
            adjust_threads()
    hardware.release(network.device)
