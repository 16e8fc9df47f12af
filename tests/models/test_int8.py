import os
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import LlamaConfig

from cotlab import CotlabError, CotlabWarning, Request, load_model
from cotlab.models.local import hardware, int8, native
from cotlab.models.local.attention import PagedStep, paged_attention
from cotlab.models.local.cache import Cache
from cotlab.models.local.int8 import Int8Linear
from cotlab.models.local.reads import Feed
from support.fakes import SMALL_MODEL
from support.tiny import saved

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


def test_a_large_channel_does_not_drown_the_others():
    """One channel is 50 times the rest, as in real activations. Without the rotation the error is 0.1."""
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(192, 80).requires_grad_(False), torch.randn(9, 192)
    inputs[:, 7] *= 50
    linear.weight[:, 7] /= 50
    error = (Int8Linear(linear)(inputs) - linear(inputs)).std() / linear(inputs).std()
    assert error < {127: 0.04, 63: 0.05}[int8._largest_weight()]


@pytest.mark.skipif(os.environ.get("ONEDNN_MAX_CPU_ISA") != "AVX2", reason="is for the tests' pass in AVX2")
@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 processor")
def test_a_processor_that_is_held_to_avx2_acts_as_one_without_vnni():
    assert int8._largest_weight() == 63 and native.compiled() is None
    assert hardware.choose_dtype(None, torch.device("cpu")) == torch.float32


def test_a_token_does_not_feel_its_neighbours():
    layer, inputs = Int8Linear(torch.nn.Linear(64, 16).requires_grad_(False)), torch.randn(3, 64)
    inputs[1] *= 1000
    torch.testing.assert_close(layer(inputs)[:1], layer(inputs[:1]), atol=1e-5, rtol=0)


@pytest.mark.parametrize("backend", ["auto", "generate"])
def test_int8_is_recorded_keyed_apart_and_near_float32(tmp_path, backend):
    saved(tmp_path)
    models = [load_model(tmp_path, dtype=dtype, device="cpu", backend=backend) for dtype in ("int8", "float32", None)]
    assert models[0].run_settings["dtype"] == "int8" != models[2].run_settings["dtype"]
    assert models[0].fingerprint not in (models[1].fingerprint, models[2].fingerprint)
    assert isinstance(models[0].network.lm_head, Int8Linear)
    short, exact = (
        torch.tensor(model.score([Request("Add.")] * 26, list("abcdefghijklmnopqrstuvwxyz"))) for model in models[:2]
    )
    assert 0 < (short - exact).std() < 0.25 * exact.std()
    assert models[0].complete([Request("Add.", max_tokens=3)])[0].error is None


def test_where_int8_cannot_be_had_it_is_refused(tmp_path):
    saved(tmp_path)
    with pytest.raises(CotlabError, match="needs a CPU, no device_map"):
        load_model(tmp_path, dtype="int8", device_map="auto")
    with pytest.raises(CotlabError, match="no gradients"):
        load_model(tmp_path, dtype="int8", device="cpu").network.lm_head(torch.ones(1, 32, requires_grad=True))


@pytest.fixture
def own_product():
    if not native.compiled():
        pytest.skip("this processor takes torch's product")


@pytest.mark.parametrize(("width", "outputs", "bias"), [(64, 32, False), (1088, 96, True), (2112, 160, False)])
def test_our_own_product_gives_torchs_numbers_for_any_number_of_rows(own_product, monkeypatch, width, outputs, bias):
    torch.manual_seed(0)
    linear = torch.nn.Linear(width, outputs, bias, dtype=torch.bfloat16).requires_grad_(False)
    ours = Int8Linear(linear)
    monkeypatch.setattr(native, "compiled", lambda: None)
    theirs = Int8Linear(linear)
    monkeypatch.undo()
    assert ours.own and not theirs.own
    for rows in [*range(1, 40), 191, 192, 193, 400]:
        # In eighths, so that the rotation's sums are exact in any order. Transposed, so that they are not contiguous.
        inputs = (8 * torch.randn(width, rows)).round().div(8).bfloat16().T[None]
        assert torch.equal(ours(inputs), theirs(inputs)), rows
    assert ours(torch.empty(0, width, dtype=torch.bfloat16)).shape == (0, outputs)


def test_our_own_product_keeps_a_nan_and_a_row_of_zeros(own_product):
    layer = Int8Linear(torch.nn.Linear(128, 32, False, dtype=torch.bfloat16).requires_grad_(False))
    inputs = torch.zeros(2, 128, dtype=torch.bfloat16)
    inputs[0, 3] = torch.nan
    assert layer.own and layer(inputs)[0].isnan().all() and not layer(inputs)[1].any()


def test_a_compiler_that_fails_is_named_and_torchs_product_is_used(own_product, monkeypatch):
    monkeypatch.setattr(native, "_FLAGS", ["-mno-such-instructions"])
    with pytest.warns(CotlabWarning, match="could not be built"):
        assert native.compiled.__wrapped__() is None


@pytest.mark.parametrize(
    ("heads", "key_heads", "size", "window", "spread"), [(16, 4, 128, None, 1), (9, 3, 64, 70, 1), (6, 1, 192, None, 6)]
)
def test_our_own_attention_is_attention(own_product, heads, key_heads, size, window, spread):
    """Two rows share a prompt, one of them over several spans; a third has nothing to feed."""
    config = LlamaConfig(num_hidden_layers=1, num_key_value_heads=key_heads, head_dim=size)
    pool = Cache(SimpleNamespace(dtype=torch.bfloat16, device=torch.device("cpu"), config=config, modules=list))
    pool.is_native = True
    long = pool.seat(range(90), pool.known([]))
    short = pool.seat([*range(41), 0], pool.known(range(41)))
    pool.extend(long, 601, 99)
    pool.resize(pool.extent)
    torch.manual_seed(0)
    query, key, value = (
        spread * torch.randn(1, count, 602, size).bfloat16() for count in (heads, key_heads, key_heads)
    )
    step = PagedStep([Feed(long, 0, [0] * 601), Feed(long, 601, []), Feed(short, 41, [0])], pool)
    with torch.inference_mode():
        layer = SimpleNamespace(layer_idx=0)
        output, _ = paged_attention(layer, query, key, value, None, cotlab_layout=step, sliding_window=window)

    distance = step.positions[:, None] - step.positions
    seen = (distance >= 0) & (distance < (window or 999))
    seen[:601, 601] = seen[601, 41:601] = False
    exact = scaled_dot_product_attention(query.double(), key.double(), value.double(), seen, enable_gqa=True)
    torch.testing.assert_close(output.double(), exact.transpose(1, 2), rtol=2**-8, atol=1e-3 * spread)


@pytest.mark.slow
def test_a_real_model_scores_alike_with_our_routines_and_with_torchs(own_product, monkeypatch):
    requests = [Request(f"Say the number {number}.", "The number is") for number in (7, 12, 300)]
    texts = [" 7, as you asked.", " 12, as you asked.", " 300, as you asked."]
    ours = load_model(SMALL_MODEL, dtype="int8")
    scores = ours.score(requests, texts)
    assert ours.network.lm_head.own
    monkeypatch.setattr(native, "compiled", lambda: None)
    assert scores == pytest.approx(load_model(SMALL_MODEL, dtype="int8").score(requests, texts), rel=0.05)
