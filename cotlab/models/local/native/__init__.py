"""Two C routines of our own for `dtype="int8"`, on processors like AMD's Zen 4, where GCC is at hand.

At the few dozen rows of a decoding step, torch's product first waits for the weights and then computes; ours does both
at once. And attention in torch must copy cells out of the cache, where ours reads them in place. No other precision
uses these.
"""

import ctypes
import platform
import shutil
import subprocess
import tempfile
import warnings
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from cotlab.errors import CotlabWarning
from cotlab.models.local import hardware

PANEL, ROTATED_TOGETHER, HEAD_PART = 32, 64, 64
"""A layer's outputs, its inputs and a head's size must be multiples of these."""
_FLAGS = "-O3 -shared -fPIC -fopenmp -ffp-contract=off -mavx512f -mavx512dq -mavx512vnni -mavx512bf16".split()


@cache
def compiled() -> ctypes.CDLL | None:
    """On Linux, GCC's threads are those of torch. A processor with AMX has a wider product in torch."""
    has = hardware.processor_has
    suits = platform.system() == "Linux" and has("avx512_vnni") and has("avx512_bf16") and not has("amx_int8")
    if not suits or not shutil.which("gcc"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        sources, built = map(str, Path(__file__).parent.glob("*.c")), f"{folder}/cotlab.so"
        try:
            subprocess.run(["gcc", *_FLAGS, *sources, "-o", built], check=True, capture_output=True)
            library = ctypes.CDLL(built)
        except (subprocess.CalledProcessError, OSError) as error:
            message = f"cotlab's 8-bit routines could not be built, so torch's slower ones are used ({error})."
            warnings.warn(message, CotlabWarning, stacklevel=2)
            return None
    library.linear.argtypes = [*[ctypes.c_void_p] * 7, *[ctypes.c_long] * 4]
    library.attention.argtypes = [*[ctypes.c_void_p] * 9, *[ctypes.c_long] * 5, ctypes.c_float]
    return library


def _call(name: str, tensors: tuple[Tensor, ...], *numbers: float) -> None:
    assert all(each.is_cpu and each.is_contiguous() for each in tensors)
    getattr(compiled(), name)(*(each.data_ptr() for each in tensors), *numbers)


def takes(weight: Tensor) -> bool:
    outputs, width = weight.shape
    return weight.dtype == torch.bfloat16 and outputs % PANEL == width % ROTATED_TOGETHER == 0 and bool(compiled())


class Product:
    """One layer's rotated and rounded weights, laid out in the order in which they are read."""

    def __init__(self, codes: Tensor, scales: Tensor, bias: Tensor | None) -> None:
        self.outputs, self.width = codes.shape
        self.weights = codes.view(-1, PANEL, self.width // 4, 4).transpose(1, 2).contiguous()
        offsets = -128 * torch.cat([part.sum(1, dtype=torch.int32) for part in codes.split(1024)])
        self._constants = (self.weights, offsets, scales, torch.zeros_like(scales) if bias is None else bias.float())

    def __call__(self, inputs: Tensor) -> Tensor:
        flat = inputs.to(torch.bfloat16).contiguous().view(inputs.shape[:-1].numel(), self.width)
        codes, output = torch.empty_like(flat, dtype=torch.uint8), flat.new_empty(*inputs.shape[:-1], self.outputs)
        sizes = (len(flat), self.width, self.outputs, torch.get_num_threads())
        _call("linear", (flat, *self._constants, codes, output), *sizes)
        return output


def attend(new: tuple[Tensor, Tensor, Tensor], layer: Tensor, reach: tuple[Tensor, ...], scale: float) -> Tensor:
    """`new` has the queries, keys and values as transformers gives them; `reach` the cells, starts and ends."""
    query, key, value = (each[0].transpose(0, 1).to(torch.bfloat16).contiguous() for each in new)
    (tokens, heads, size), output = query.shape, torch.empty_like(query)
    assert layer.dtype == torch.bfloat16 and key.shape == value.shape == (tokens, layer.shape[2], layer.shape[4])
    tensors = (query, key, value, layer[0], layer[1], *reach, output)
    _call("attention", tensors, tokens, heads, key.shape[1], size, torch.get_num_threads(), scale)
    return output[None]
