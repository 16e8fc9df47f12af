"""Linear layers with 8-bit weights and activations, for a CPU.

Each token and each row of weights has a scale of its own, so a reply does not depend on its neighbours' sizes. A few
channels of an activation are far larger than the rest, and would use up the 8 bits. So inputs and weights are both
turned by the same rotation, which leaves their product alone and spreads those channels out (after QuaRot, arXiv
2404.00456).
"""

import math
import warnings
from functools import cache
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn
from torch.nn.functional import pad

from cotlab.errors import CotlabWarning, ModelError
from cotlab.models.local import hardware, native
from cotlab.models.local.linear import pack_linear_layers
from cotlab.models.local.native import ROTATED_TOGETHER

ROWS_AT_ONCE = 64
"""So many rows of weights are in float32 at a time."""
_FOURS = torch.tensor([[1, 1, 0, 0] * 2, [0, 0, 1, 1] * 2], dtype=torch.float32, device="cpu").T
"""Without VNNI, these of each eight products are summed together."""


def _product(inputs: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """The inputs are unsigned, and 128 stands for 0."""
    return torch.ops.onednn.qlinear_pointwise(
        inputs, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def _sums_are_wide() -> bool:
    """Whether the processor has VNNI. Without it, neighbouring products are first summed in 16 bits."""
    inputs = torch.full((4, 64), 255, dtype=torch.uint8, device="cpu")
    scales, zeros = torch.ones(64, device="cpu"), torch.zeros(64, dtype=torch.long, device="cpu")
    for weight in (127, 63):
        try:
            codes = torch.full((64, 64), weight, dtype=torch.int8, device="cpu")
            packed = torch.ops.onednn.qlinear_prepack(codes, None)
            if (_product(inputs, packed, scales, zeros) == 64 * 127 * weight).all():
                return weight == 127
        except (RuntimeError, AttributeError):
            break
    raise ModelError("This build of torch cannot multiply in 8 bits on this processor. Leave out dtype='int8'.")


def _steps(weights: Tensor, sums_are_wide: bool) -> Tensor:
    """For each row, the size of a step that lets no sum overflow.

    An input's code is at most 255, so in a sum of 16 bits the weights of one sign may add up to 128, less 2 for
    rounding. Four weights to a sum are then as fine as two of 7 bits each, and take a quarter fewer multiplications.
    """
    if sums_are_wide:
        return weights.abs().amax(1) / 127
    eights = pad(weights, (0, -weights.shape[1] % 8)).view(len(weights), -1, 8)
    positive = eights.relu() @ _FOURS
    negative = positive - eights @ _FOURS
    return torch.maximum(positive, negative).amax((1, 2)) / 126


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        size, dtype = math.gcd(linear.in_features, ROTATED_TOGETHER), hardware.choose_dtype(None, linear.weight.device)
        # Its entries are 1 and -1, which are exact in any precision. Twice applied, it multiplies by its size.
        self.rotation = torch.from_numpy(hadamard(size)).to(dtype)
        routine = native.product_routine(linear.out_features, linear.in_features, dtype)
        sums_are_wide = native.has_vnni() if routine else _sums_are_wide()
        parts, scales = [], []
        for rows in linear.weight.detach().split(ROWS_AT_ONCE):
            turned = (rows.float().reshape(-1, size) @ self.rotation.float()).view(rows.shape)
            scales.append(_steps(turned, sums_are_wide).clamp_(min=1e-30))
            parts.append(turned.div_(scales[-1][:, None]).round_().to(torch.int8))
        codes, self.scales, self.bias = torch.cat(parts), torch.cat(scales) / size, linear.bias
        self.own = native.Product(routine, dtype, codes, self.scales, self.bias) if routine else None
        self.packed = None if self.own else torch.ops.onednn.qlinear_prepack(codes, [64, codes.shape[1]])
        self.zeros = torch.zeros_like(self.scales, dtype=torch.long)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            raise ModelError("With dtype='int8' a model gives no gradients. Use another dtype, or another search.")
        if self.own:
            return self.own(inputs)
        runs = inputs.reshape(-1, len(self.rotation)).to(self.rotation.dtype)
        turned = (runs @ self.rotation).view(-1, inputs.shape[-1]).float()
        steps = turned.abs().amax(1, keepdim=True).clamp_(min=1e-30).div_(127)
        codes = turned.div_(steps).add_(128.5).to(torch.uint8)
        outputs = _product(codes, self.packed, self.scales, self.zeros).mul_(steps)
        if self.bias is not None:
            outputs += self.bias
        return outputs.to(inputs.dtype).view(*inputs.shape[:-1], -1)


def convert_to_int8(network: Any) -> None:
    """All but the linear layers get the default precision."""
    dtype = hardware.choose_dtype(None, network.device)
    if not native.product_routine(ROTATED_TOGETHER, ROTATED_TOGETHER, dtype):
        message = (
            "On this machine dtype='int8' saves memory but little time, and it changes some replies. "
            "It is fast on Linux with gcc, on an x86 processor that has AVX2 and no AMX."
        )
        warnings.warn(message, CotlabWarning, stacklevel=2)
    pack_linear_layers(network, Int8Linear)
    for weight in network.parameters():  # `network.to` would also round the rotary frequencies
        weight.data = weight.data.to(dtype)
