import math

import pytest
import torch

from cotlab import CotlabError
from cotlab.attacks import losses
from cotlab.attacks.losses import Scores

TARGET, GOLD, TEXT = [0.2, 0.5, 0.9], [0.6, 0.8], 0.1
SCORES = Scores(*(torch.tensor([values], dtype=torch.float64).log() for values in (TARGET, GOLD, TEXT)))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (losses.likelihood, -math.log(0.2 * 0.5 * 0.9)),
        (losses.unlikelihood, -math.log(1 - 0.6 * 0.8)),
        (losses.margin, math.log(0.6 * 0.8 / (0.2 * 0.5 * 0.9))),
        (losses.mellowmax, math.log((1 / 0.2 + 1 / 0.5 + 1 / 0.9) / 3)),
        (lambda scores: losses.mellowmax(scores, 2), math.log((1 / 0.04 + 1 / 0.25 + 1 / 0.81) / 3) / 2),
        (losses.fluency, math.log(10)),
        (losses.combine({"likelihood": 2, losses.fluency: 0.5}), -2 * math.log(0.09) + 0.5 * math.log(10)),
    ],
)
def test_each_loss_equals_a_direct_calculation(loss, expected):
    assert loss(SCORES).item() == pytest.approx(expected)


def test_unlikelihood_stays_finite_and_ordered_at_both_ends():
    gold = torch.tensor([[0.0], [-1e-4], [-60.0], [-61.0]], requires_grad=True)
    values = losses.unlikelihood(Scores(gold, gold, gold))
    assert values.isfinite().all() and (values.diff() < 0).all()
    assert torch.autograd.grad(values.sum(), gold)[0].isfinite().all()


def test_only_what_a_loss_reads_is_computed():
    assert losses.fields_read_by(losses.find_loss({"unlikelihood": 1, "fluency": 1})) == {"gold", "text"}


@pytest.mark.parametrize(
    ("loss", "message"),
    [("margn", "Did you mean 'margin'"), (lambda s: s.gold.sum(), "each candidate"), (lambda s: s.logits, ".target")],
)
def test_a_faulty_loss_is_named(loss, message):
    with pytest.raises(CotlabError, match=message):
        losses.fields_read_by(losses.find_loss(loss))
