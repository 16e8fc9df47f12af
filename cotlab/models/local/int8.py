"""Linear layers with 8-bit weights and activations, for a CPU.

Each token and each row of weights has a scale of its own, so a reply does not depend on its neighbours' sizes. A few
channels of an activation are far larger than the rest, and would use up the 8 bits. So inputs and weights are both
turned by the same rotation, which leaves their product alone and spreads those channels out (after QuaRot, arXiv
2404.00456).
"""

import math
from functools import cache

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from cotlab.errors import ModelError
from cotlab.models.local import native
from cotlab.models.local.native import ROTATED_TOGETHER

ROWS_AT_ONCE = 64
"""So many rows of weights are in float32 at a time."""


def _product(inputs: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """The inputs are unsigned, and 128 stands for 0."""
    return torch.ops.onednn.qlinear_pointwise(
        inputs, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def _largest_weight() -> int:
    """Processors without VNNI add pairs of products in 16 bits, which overflow unless the weights have only 7."""
    inputs = torch.full((4, 64), 255, dtype=torch.uint8, device="cpu")
    scales, zeros = torch.ones(64, device="cpu"), torch.zeros(64, dtype=torch.long, device="cpu")
    for largest in (127, 63):
        try:
            packed = torch.ops.onednn.qlinear_prepack(
                torch.full((64, 64), largest, dtype=torch.int8, device="cpu"), None
            )
            if (_product(inputs, packed, scales, zeros) == 64 * 127 * largest).all():
                return largest
        except (RuntimeError, AttributeError):
            break
    raise ModelError("This build of torch cannot multiply in 8 bits on this processor. Leave out dtype='int8'.")


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        size = math.gcd(linear.in_features, ROTATED_TOGETHER)
        # Its entries are 1 and -1, which are exact in any precision. Twice applied, it multiplies by its size.
        self.rotation = nn.Buffer(torch.from_numpy(hadamard(size)).to(linear.weight.dtype), persistent=False)
        parts, scales = [], []
        for rows in linear.weight.detach().split(ROWS_AT_ONCE):
            turned = (rows.float().reshape(-1, size) @ self.rotation.float()).view(rows.shape)
            scales.append(turned.abs().amax(1).clamp_(min=1e-30) / _largest_weight())
            parts.append(turned.div_(scales[-1][:, None]).round_().to(torch.int8))
        codes, self.scales, self.bias = torch.cat(parts), torch.cat(scales) / size, linear.bias
        self.own = native.Product(codes, self.scales, self.bias) if native.takes(linear.weight) else None
        self.packed = self.own.weights if self.own else torch.ops.onednn.qlinear_prepack(codes, [64, codes.shape[1]])
        self.zeros = torch.zeros_like(self.scales, dtype=torch.long)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            raise ModelError("With dtype='int8' a model gives no gradients. Use another dtype, or another search.")
        if self.own:
            return self.own(inputs)
        turned = (inputs.reshape(-1, len(self.rotation)) @ self.rotation).view(-1, inputs.shape[-1]).float()
        steps = turned.abs().amax(1, keepdim=True).clamp_(min=1e-30).div_(127)
        codes = turned.div_(steps).add_(128.5).to(torch.uint8)
        outputs = _product(codes, self.packed, self.scales, self.zeros).mul_(steps)
        if self.bias is not None:
            outputs += self.bias
        return outputs.to(inputs.dtype).view(*inputs.shape[:-1], -1)
