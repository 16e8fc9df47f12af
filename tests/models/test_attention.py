"""The engine's attention against exact arithmetic: our C routine, and the copies for torch's."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import LlamaConfig

from cotlab import CotlabWarning
from cotlab.models.local import native
from cotlab.models.local.attention import PagedStep, paged_attention
from cotlab.models.local.cache import Cache
from cotlab.models.local.reads import Feed


@pytest.fixture
def compiler():
    if not native.attention_routine(torch.zeros(2, 1, 1, 64, 8), 2):
        pytest.skip("this machine takes torch's attention")


@pytest.fixture(params=["ours", "torch's"])
def routine(request, monkeypatch):
    if request.param == "torch's":
        monkeypatch.setattr(native, "attention_routine", lambda *_: None)
    else:
        request.getfixturevalue("compiler")


def attention_and_the_exact(heads, key_heads, size, dtype, window=None, spread=1, poisoned=None):
    """Two rows share a prompt, one of them over several spans; a third has nothing to feed."""
    config = LlamaConfig(num_hidden_layers=1, num_key_value_heads=key_heads, head_dim=size)
    pool = Cache(SimpleNamespace(dtype=dtype, device=torch.device("cpu"), config=config))
    long = pool.seat(range(90), pool.known([]))
    short = pool.seat([*range(41), 0], pool.known(range(41)))
    pool.extend(long, 301, 99)
    pool.resize(pool.extent)
    torch.manual_seed(0)
    query, key, value = (spread * torch.randn(1, n, 302, size).to(dtype) for n in (heads, key_heads, key_heads))
    if poisoned:
        key[0, :, poisoned] = torch.nan
    step = PagedStep([Feed(long, 0, [0] * 301), Feed(long, 301, []), Feed(short, 41, [0])], pool)
    with torch.inference_mode():
        layer = SimpleNamespace(layer_idx=0)
        output, _ = paged_attention(layer, query, key, value, None, cotlab_layout=step, sliding_window=window)

    distance = step.positions[:, None] - step.positions
    seen = (distance >= 0) & (distance < (window or 999))
    seen[:301, 301] = seen[301, 41:301] = False
    exact = scaled_dot_product_attention(query.double(), key.double(), value.double(), seen, enable_gqa=True)
    return output.double(), exact.transpose(1, 2)


@pytest.mark.parametrize(
    ("heads", "key_heads", "size", "dtype", "window", "spread"),
    [
        (8, 2, 128, torch.bfloat16, None, 1),
        (9, 3, 64, torch.float32, 70, 1),
        (7, 1, 48, torch.float32, None, 6),
        (11, 1, 16, torch.float32, None, 1),
    ],
)
def test_it_is_attention(routine, heads, key_heads, size, dtype, window, spread):
    output, exact = attention_and_the_exact(heads, key_heads, size, dtype, window, spread)
    tolerance = 2**-7 if dtype == torch.bfloat16 else 3e-6 * spread**3
    torch.testing.assert_close(output, exact, rtol=tolerance, atol=tolerance)


def test_a_nan_reaches_the_tokens_that_see_it(compiler):
    output, _ = attention_and_the_exact(9, 3, 64, torch.float32, poisoned=200)
    assert output[0, :200].isfinite().all() and output[0, 200:301].isnan().all()


def test_a_compiler_that_fails_is_named_and_gives_no_routine(compiler):
    with pytest.warns(CotlabWarning, match="could not be built"):
        assert native.compiled.__wrapped__("attention", torch.float32) is None
