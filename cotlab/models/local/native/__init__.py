"""Two C routines of our own, compiled at first use on Linux, for an x86 processor with AVX2 or more.

Attention in torch must copy cells out of the cache, where ours reads them in place. And an 8-bit layer takes torch
eight operations, whose product first waits for the weights and then computes; ours does all at once.
Runs of SmolLM2-360M on a Zen 3 gain 1.2 times from the first, and 2.6 from the second (1.2 in bfloat16 on a Zen 5).
"""

import ctypes
import math
import platform
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from cotlab.errors import CotlabWarning
from cotlab.models.local import hardware

ROTATED_TOGETHER = 64
DTYPES = (torch.float32, torch.bfloat16)
LARGEST_GROUP = 8
"""Query heads that read a key head together. More would not fit the registers."""
_GCC = ("gcc", "-O3", "-shared", "-fPIC", "-fopenmp")

Routine = Callable[..., None]


def has_vnni() -> bool:
    """Whether the processor sums 8-bit products in 32 bits."""
    return hardware.processor_has("avx512_vnni") or hardware.processor_has("avx_vnni")


@cache
def _instructions() -> tuple[int, list[str]]:
    """The numbers in a vector, and GCC's flags for it."""
    if hardware.processor_has("avx512_vnni"):
        return 16, ["-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512vnni", "-mfma"]
    return 8, ["-mavx2", "-mfma", *(["-mavxvnni"] if has_vnni() else [])]


@cache
def compiled(name: str, dtype: torch.dtype, **constants: int) -> Routine | None:
    """The function `name` of `name.c`, or None where it cannot be had. Only on Linux are GCC's threads torch's."""
    suits = platform.system() == "Linux" and torch.cpu.get_capabilities().get("avx2") and dtype in DTYPES
    if not suits or not shutil.which("gcc"):
        return None
    defines = [f"-D{key}={value}" for key, value in {**constants, "BFLOAT16": int(dtype == torch.bfloat16)}.items()]
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name(f"{name}.c"), f"{folder}/{name}.so"
        command = [*_GCC, *_instructions()[1], *defines, str(source), "-o", built]
        try:
            subprocess.run(command, check=True, capture_output=True)
            return getattr(ctypes.CDLL(built), name)
        except (subprocess.CalledProcessError, OSError) as error:
            message = f"cotlab's routine for {name} could not be built, so torch's slower one is used ({error})."
            warnings.warn(message, CotlabWarning, stacklevel=2)
            return None


def _addresses(*tensors: Tensor) -> list[ctypes.c_void_p]:
    assert all(each.is_cpu and each.is_contiguous() for each in tensors)
    return [ctypes.c_void_p(each.data_ptr()) for each in tensors]


def product_routine(outputs: int, width: int, dtype: torch.dtype, int8: bool = True) -> Routine | None:
    """None also for a processor with AMX, which has a wider product in torch."""
    lanes = _instructions()[0]
    suits = int8 or (lanes == 16 and hardware.processor_has("avx512_bf16"))
    if outputs % (2 * lanes) or width % ROTATED_TOGETHER or hardware.processor_has("amx_int8") or not suits:
        return None
    return compiled("linear", dtype, LANES=lanes, INT8=int(int8))


class Product(torch.nn.Module):
    """One layer's weights, as 8-bit codes with `scales` or in bfloat16, in the order in which they are read."""

    def __init__(
        self, routine: Routine, dtype: torch.dtype, codes: Tensor, scales: Tensor | None, bias: Tensor | None
    ) -> None:
        super().__init__()
        self.routine, self.dtype, (self.outputs, self.width) = routine, dtype, codes.shape
        self.words = codes.contiguous().view(torch.int32).unflatten(0, (-1, 2 * _instructions()[0])).mT.contiguous()
        if scales is None:
            offsets, scales = codes.new_zeros(len(codes), dtype=torch.int32), codes.new_ones(len(codes)).float()
        else:
            offsets = -128 * torch.cat([part.sum(1, dtype=torch.int32) for part in codes.split(1024)])
        self._constants = (self.words, offsets, scales, torch.zeros_like(scales) if bias is None else bias.float())

    def forward(self, inputs: Tensor) -> Tensor:
        assert inputs.shape[-1] == self.width
        inputs = inputs.to(self.dtype).contiguous()
        codes, output = torch.empty_like(inputs), inputs.new_empty(*inputs.shape[:-1], self.outputs)
        sizes = (inputs.numel() // self.width, self.width, self.outputs, torch.get_num_threads())
        self.routine(*_addresses(inputs, *self._constants, codes, output), *sizes)
        return output


def attention_routine(layer: Tensor, heads: int) -> Routine | None:
    """For this layer of the cache, and so many query heads."""
    key_heads, page, size = layer.shape[2:]
    lanes = math.gcd(size, _instructions()[0])
    if not layer.is_cpu or lanes < 8:
        return None
    group = max(count for count in range(1, LARGEST_GROUP + 1) if heads // key_heads % count == 0)
    return compiled("attention", layer.dtype, LANES=lanes, PAGE=page, SIZE=size, GROUP=group)


def attend(routine: Routine, new: tuple[Tensor, ...], layer: Tensor, reach: tuple[Tensor, ...], scale: float) -> Tensor:
    """`new` has the queries, keys and values as (token, head, size); `reach` the cells, starts and ends."""
    query, key, value = new
    (tokens, heads, size), key_heads, output = query.shape, layer.shape[2], torch.empty_like(query)
    assert key.shape == value.shape == (tokens, key_heads, size) and size == layer.shape[4]
    tensors = _addresses(*new, layer[0], layer[1], *reach, output)
    routine(*tensors, tokens, heads, key_heads, torch.get_num_threads(), ctypes.c_float(scale))
    return output[None]
