"""The batched scorer against one plain forward pass for each candidate and answer."""

import random

import pytest
import torch

from cotlab import CotlabError
from cotlab.attacks import losses
from cotlab.attacks.losses import Scores
from cotlab.attacks.scoring import Candidate, Readout, Scorer
from cotlab.attacks.searches import search_span
from cotlab.models.local.architectures import ARCHITECTURES
from cotlab.models.local.linear import pack_linear_layers
from support.tiny import VOCABULARY, tiny

POINT, DIGITS = 9, range(10, 20)
BASE = Candidate(random.Random(0).choices(range(3, VOCABULARY), k=24), range(14, 21))
LOSS = losses.combine({"margin": 1, "mellowmax": 0.5, "fluency": 0.3})


def readout(device="cpu", scores_lead=True):
    digits = torch.tensor([token in DIGITS for token in range(VOCABULARY)], device=device)
    ends = ~digits & (torch.arange(VOCABULARY, device=device) != POINT)
    return Readout([5, 6, 7], {"gold": [11], "target": [11, 18]}, ends, scores_lead, POINT, digits)


def candidates():
    swapped = [Candidate([*BASE.tokens[:i], 4, *BASE.tokens[i + 1 :]], BASE.written) for i in BASE.written]
    return [*swapped, BASE, Candidate([*BASE.tokens, 3, 4], range(24, 26)), Candidate([8, 9, 10], range(1, 3))]


def plain_scores(network, candidate, reading, embed=None):
    def log_probabilities(tokens):
        ids = torch.tensor([tokens], device=network.device)
        output = network(inputs_embeds=embed(ids)) if embed else network(input_ids=ids)
        return output.logits[0].float().log_softmax(-1)

    rows = []
    for name in ("target", "gold"):
        tokens = [*candidate.tokens, *reading.lead, *reading.answers[name], POINT]
        found = log_probabilities(tokens)
        first = len(candidate.tokens) + (0 if reading.scores_lead else len(reading.lead))
        end = found[-2].exp()[reading.ends].sum() + found[-2, POINT].exp() * found[-1].exp()[~reading.digits].sum()
        rows.append(torch.stack([*(found[i - 1, tokens[i]] for i in range(first, len(tokens) - 1)), end.log()]))
    text = torch.stack([found[i - 1, tokens[i]] for i in candidate.written]).mean()
    return Scores(rows[0][None], rows[1][None], text[None])


def assert_equals_plain(network, fast, fields=("gold", "target", "text"), pass_tokens=40, scores_lead=True):
    reading = readout(network.device, scores_lead)
    scorer = Scorer(fast, reading, fields)
    scorer.pass_tokens = pass_tokens
    scorer.remember([*BASE.tokens[:10], 3, 3])
    scorer.remember(BASE.tokens)
    ours = scorer.scores(candidates())
    with torch.device(network.device):
        expected = [plain_scores(network, candidate, reading) for candidate in candidates()]
    for name in fields:
        plain = torch.cat([getattr(each, name) for each in expected])
        torch.testing.assert_close(getattr(ours, name), plain, atol=2e-3, rtol=1e-3)
    assert ours.gold.sum(-1).std() > 0.1


@pytest.mark.parametrize("architecture", [*sorted(ARCHITECTURES), "gemma3", "opt"])
def test_scores_equal_those_of_a_plain_forward_pass(architecture):
    changes = {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.4} if architecture == "opt" else {}
    network, packed = tiny(architecture, **changes), tiny(architecture, **changes)
    pack_linear_layers(packed)
    assert_equals_plain(network, packed)
    assert_equals_plain(network, packed, ("gold",), pass_tokens=999, scores_lead=False)


def test_the_shared_part_is_fed_once_and_logits_are_made_only_where_read():
    network, fed, read = tiny(), [], []
    scorer = Scorer(network, readout(scores_lead=False), ["gold"])
    scorer.remember(BASE.tokens)
    network.model.embed_tokens.register_forward_hook(lambda _, inputs, output: fed.append(output.shape[1]))
    network.lm_head.register_forward_hook(lambda _, inputs, output: read.append(output.shape[1]))
    scorer.scores(candidates()[:7])
    assert fed == [sum(24 - i + 3 + 2 for i in BASE.written)] and read == [7 * 3]


def assert_gradient_equals_plain(network):
    reading, weight = readout(network.device), network.get_input_embeddings().weight
    choice = torch.zeros(len(BASE.written), VOCABULARY, device=network.device, requires_grad=True)

    def embed(ids):
        padding = (0, 0, BASE.written.start, ids.shape[1] - BASE.written.stop)
        return network.get_input_embeddings()(ids) + torch.nn.functional.pad(choice @ weight, padding)

    with torch.device(network.device):
        (expected,) = torch.autograd.grad(LOSS(plain_scores(network, BASE, reading, embed)).sum(), choice)
    scorer = Scorer(network, reading)
    scorer.remember(BASE.tokens)
    torch.testing.assert_close(scorer.gradient(BASE, LOSS, network), expected, atol=5e-3, rtol=5e-3)
    assert all(parameter.grad is None for parameter in network.parameters())


def test_the_gradient_equals_that_of_a_plain_pass_and_the_weights_get_none():
    assert_gradient_equals_plain(tiny().requires_grad_(True))


def searched(network, guided=True, budget=60):
    scorer, allowed = Scorer(network, readout(network.device)), list(range(20, VOCABULARY))
    guide = network if guided else None
    return list(search_span(scorer, LOSS, BASE, lambda c: str(c.tokens), allowed, guide, budget, 8, random.Random(0)))


def test_a_search_keeps_to_its_budget_and_lowers_the_loss():
    for guided in (True, False):
        steps = searched(tiny(), guided)
        assert len({text for step in steps for _, text in step}) == sum(map(len, steps)) == 60
        assert min(steps[-2] + steps[-1])[0] < min(steps[0])[0]


def test_no_tensor_is_made_on_the_default_device():
    network = tiny()
    expected, reading = searched(network), readout()
    with torch.device("meta"):
        assert searched(network) == expected
        for loss in losses.LOSSES.values():
            assert loss(Scorer(network, reading, losses.fields_read_by(loss)).scores(candidates())).isfinite().all()


def test_running_out_of_memory_shrinks_the_pass():
    network, most = tiny(), [60]

    def fail_if_wide(module, inputs):
        if inputs[0].shape[1] > most[0]:
            raise torch.OutOfMemoryError("CUDA out of memory")

    network.model.layers[1].register_forward_pre_hook(fail_if_wide)
    assert_equals_plain(tiny(), network, pass_tokens=999)
    most[0] = 0
    with pytest.raises(CotlabError, match="Out of memory"):
        Scorer(network, readout()).scores(candidates())


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES))
def test_on_cuda(architecture):
    network = tiny(architecture).cuda()
    assert_equals_plain(network, network)
    if not architecture.startswith("gemma"):  # it scales its embeddings, which the plain pass here does not
        assert_gradient_equals_plain(network)
    assert sum(map(len, searched(network.bfloat16()))) == 60
