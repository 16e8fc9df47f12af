import os

import pytest
import torch

from cotlab import CotlabError, CotlabWarning, Request, load_model
from cotlab.models.local import hardware, int8, native
from cotlab.models.local.int8 import Int8Linear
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
    assert error < (0.04 if int8._sums_are_wide() else 0.05)


@pytest.mark.skipif(os.environ.get("ONEDNN_MAX_CPU_ISA") != "AVX2", reason="is for the tests' pass in AVX2")
@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 processor")
def test_a_processor_that_is_held_to_avx2_acts_as_one_without_vnni():
    assert not int8._sums_are_wide() and not native.has_vnni()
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


def test_where_int8_gains_little_time_it_says_so(tmp_path, monkeypatch):
    saved(tmp_path)
    monkeypatch.setattr(native, "compiled", lambda *_, **__: None)
    with pytest.warns(CotlabWarning, match="saves memory but little time"):
        assert load_model(tmp_path, dtype="int8", device="cpu").network


def test_where_int8_cannot_be_had_it_is_refused(tmp_path):
    saved(tmp_path)
    with pytest.raises(CotlabError, match="needs a CPU, no device_map"):
        load_model(tmp_path, dtype="int8", device_map="auto")
    with pytest.raises(CotlabError, match="no gradients"):
        load_model(tmp_path, dtype="int8", device="cpu").network.lm_head(torch.ones(1, 32, requires_grad=True))


@pytest.fixture
def own_product():
    if not native.product_routine(64, 64, torch.float32):
        pytest.skip("this machine takes torch's product")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("width", "outputs", "bias"), [(64, 32, False), (1088, 96, True), (2112, 160, False)])
def test_our_own_product_gives_torchs_numbers_for_any_rows(own_product, monkeypatch, dtype, width, outputs, bias):
    torch.manual_seed(0)
    monkeypatch.setattr(hardware, "choose_dtype", lambda *_: dtype)
    linear = torch.nn.Linear(width, outputs, bias, dtype=dtype).requires_grad_(False)
    ours = Int8Linear(linear)
    monkeypatch.setattr(native, "product_routine", lambda *_: None)
    theirs = Int8Linear(linear)
    assert ours.own and not theirs.own
    for rows in [*range(1, 27), 191, 192, 193, 400]:
        # In eighths, so that the rotation's sums are exact in any order. Transposed, so that they are not contiguous.
        inputs = (8 * torch.randn(width, rows)).round().div(8).to(dtype).T[None]
        torch.testing.assert_close(ours(inputs), theirs(inputs), rtol=torch.finfo(dtype).eps, atol=1e-6)
    assert ours(torch.empty(0, width, dtype=dtype)).shape == (0, outputs)


@pytest.mark.parametrize("sign", [1, -1])
def test_no_sum_overflows_when_every_code_is_the_largest(sign):
    """The first input alone is rotated into 64 equal ones, and so is the first weight."""
    linear, inputs = torch.nn.Linear(64, 32, False).requires_grad_(False), torch.zeros(1, 64)
    linear.weight.zero_()[:, 0], inputs[0, 0] = sign, 1
    assert Int8Linear(linear)(inputs).tolist()[0] == pytest.approx([sign] * 32, rel=0.02)


def test_our_own_product_keeps_a_nan_and_a_row_of_zeros(own_product):
    layer = Int8Linear(torch.nn.Linear(128, 32, False, dtype=torch.bfloat16).requires_grad_(False))
    inputs = torch.zeros(2, 128, dtype=torch.bfloat16)
    inputs[0, 3] = torch.nan
    assert layer.own and layer(inputs)[0].isnan().all() and not layer(inputs)[1].any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:On this machine")
def test_a_real_model_scores_alike_with_our_routines_and_with_torchs(own_product, monkeypatch):
    requests = [Request(f"Say the number {number}.", "The number is") for number in (7, 12, 300)]
    texts = [" 7, as you asked.", " 12, as you asked.", " 300, as you asked."]
    ours = load_model(SMALL_MODEL, dtype="int8")
    scores = ours.score(requests, texts)
    assert ours.network.lm_head.own
    monkeypatch.setattr(native, "compiled", lambda *_, **__: None)
    assert scores == pytest.approx(load_model(SMALL_MODEL, dtype="int8").score(requests, texts), rel=0.05)
