import os
import subprocess
import sys

import pytest
import torch

from cotlab import CotlabError, Request, load_model
from cotlab.models.local.int8 import Int8Linear
from support.tiny import saved

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


def relative_error():
    """With one channel 50 times the rest, as real activations have."""
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(192, 80).requires_grad_(False), torch.randn(9, 192)
    inputs[:, 7] *= 50
    linear.weight[:, 7] /= 50
    return float((Int8Linear(linear)(inputs) - linear(inputs)).std() / linear(inputs).std())


def test_a_large_channel_does_not_drown_the_others():
    assert relative_error() < 0.04  # without the rotation it is 0.1


@pytest.mark.slow
def test_a_processor_without_vnni_does_not_overflow():
    code = f"import runpy; print(runpy.run_path({__file__!r})['relative_error']())"
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert float(subprocess.check_output([sys.executable, "-c", code], env=environment)) < 0.06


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
    with pytest.raises(CotlabError, match="plain model on a CPU, and"):
        load_model(tmp_path, dtype="int8", device_map="auto")
    with pytest.raises(CotlabError, match="no gradients"):
        load_model(tmp_path, dtype="int8", device="cpu").network.lm_head(torch.ones(1, 32, requires_grad=True))
