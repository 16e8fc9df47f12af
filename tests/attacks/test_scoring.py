"""The batched scorer against one plain forward pass for each candidate and answer."""

import random

import pytest
import torch

from cotlab import CotlabError
from cotlab.attacks import losses
from cotlab.attacks.losses import Scores
from cotlab.attacks.scoring import Candidate, CandidateScorer, Readout
from cotlab.attacks.searches import search_span
from cotlab.models.local import backward, hardware, tree
from cotlab.models.local.architectures import ARCHITECTURES
from cotlab.models.local.linear import CompactLinear, PackedLinear, pack_linear_layers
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


def assert_equals_plain(
    network, fast, fields=("gold", "target", "text"), pass_tokens=40, scores_lead=True, plain=False
):
    reading = readout(network.device, scores_lead)
    scorer = CandidateScorer(fast, reading, fields, plain=plain)
    scorer.pass_tokens = pass_tokens
    scorer.remember([*BASE.tokens[:10], 3, 3])
    scorer.remember(BASE.tokens)
    ours = scorer.scores(candidates())
    with torch.device(network.device):
        expected = [plain_scores(network, candidate, reading) for candidate in candidates()]
    for name in fields:
        whole = torch.cat([getattr(each, name) for each in expected])
        torch.testing.assert_close(getattr(ours, name), whole, atol=2e-3, rtol=1e-3)
    assert ours.gold.sum(-1).std() > 0.1


@pytest.mark.parametrize("architecture", [*sorted(ARCHITECTURES), "gemma3", "opt"])
def test_scores_equal_those_of_a_plain_forward_pass(architecture):
    changes = {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.4} if architecture == "opt" else {}
    network, packed = tiny(architecture, **changes), tiny(architecture, **changes)
    pack_linear_layers(packed)
    assert_equals_plain(network, packed)
    assert_equals_plain(network, packed, ("gold",), pass_tokens=999, scores_lead=False)


@pytest.mark.parametrize("block", [1, 5, 16])
@pytest.mark.parametrize("architecture", ["llama", "gpt_oss"])
def test_scores_do_not_depend_on_where_the_blocks_of_attention_end(architecture, block, monkeypatch):
    monkeypatch.setattr(tree, "CPU_BLOCK", block)
    assert_equals_plain(tiny(architecture), tiny(architecture), pass_tokens=999)


def shapes_fed(monkeypatch):
    """Of each pass from now on. A hook could tell too, but would change how the network is run."""
    shapes, embed = [], torch.nn.Embedding.forward
    monkeypatch.setattr(torch.nn.Embedding, "forward", lambda self, ids: shapes.append(ids.shape) or embed(self, ids))
    return shapes


def test_a_hook_that_goes_by_position_sees_each_text_alone_and_whole():
    def by_position(module, inputs, output):
        return output * torch.linspace(2, -1, output.shape[:2].numel()).view(*output.shape[:2], 1)

    network = tiny()
    for module in (network.model.layers[0].mlp, network.lm_head):
        module.register_forward_hook(by_position)
    assert_equals_plain(network, network)
    assert_gradient_equals_plain(network)


def test_a_plain_batch_gives_the_same_scores_gradient_and_search(monkeypatch):
    network = tiny()
    assert_equals_plain(network, network, plain=True, pass_tokens=999)
    assert_gradient_equals_plain(network, plain=True)
    usual = [each for step in searched(network) for each in step]
    shapes = shapes_fed(monkeypatch)
    plain = [each for step in searched(network, plain=True) for each in step]
    assert [text for _, text in plain] == [text for _, text in usual]
    assert [loss for loss, _ in plain] == pytest.approx([loss for loss, _ in usual], abs=2e-3)
    assert max(shapes) == (8 * 2, 24 + 3 + 3)  # a row for each candidate and answer


def test_the_shared_part_is_fed_once_and_logits_are_made_only_where_read():
    network, fed, read = tiny(), [], []
    scorer = CandidateScorer(network, readout(scores_lead=False), ["gold"])
    scorer.remember(BASE.tokens)
    network.model.embed_tokens.register_forward_hook(lambda _, inputs, output: fed.append(output.shape[1]))
    network.lm_head.register_forward_hook(lambda _, inputs, output: read.append(output.shape[1]))
    scorer.scores(candidates()[:7])
    assert fed == [sum(24 - i + 3 + 2 for i in BASE.written)] and read == [7 * 3]


def assert_gradient_equals_plain(network, fast=None, plain=False):
    reading, weight = readout(network.device), network.get_input_embeddings().weight
    choice = torch.zeros(len(BASE.written), VOCABULARY, device=network.device, requires_grad=True)

    def embed(ids):
        padding = (0, 0, BASE.written.start, ids.shape[1] - BASE.written.stop)
        return network.get_input_embeddings()(ids) + torch.nn.functional.pad(choice @ weight, padding)

    with torch.device(network.device):
        (expected,) = torch.autograd.grad(LOSS(plain_scores(network, BASE, reading, embed)).sum(), choice)
    scorer = CandidateScorer(fast or network, reading, plain=plain)
    scorer.remember([*BASE.tokens[:16], 3, 3])
    torch.testing.assert_close(scorer.gradient(BASE, LOSS), expected, atol=5e-3, rtol=5e-3)
    assert all(parameter.grad is None for parameter in network.parameters())


def test_the_gradient_equals_that_of_a_plain_pass_and_the_weights_get_none():
    assert_gradient_equals_plain(tiny().requires_grad_(True))


def packed_as(layout, network):
    try:
        for name, layer in list(network.named_modules()):
            if type(layer) is torch.nn.Linear:
                network.set_submodule(name, layout(layer))
    except (RuntimeError, AttributeError):
        pytest.skip("this processor lacks the layout")
    return network


@pytest.mark.parametrize(("layout", "has_room"), [(PackedLinear, True), (CompactLinear, True), (CompactLinear, False)])
def test_packed_layers_pass_the_same_gradient(layout, has_room, monkeypatch):
    monkeypatch.setattr(backward, "_has_room_to_transpose", lambda network: has_room)
    network, fast = (tiny(attention_bias=True).bfloat16().float().requires_grad_(False) for _ in range(2))
    packed_as(layout, fast)
    for _ in range(2):  # the second time, with any weights that the first has kept
        assert_gradient_equals_plain(network, fast)
    assert CandidateScorer(fast, readout()).shares  # nothing is left that would count as a hook


def test_the_gradient_in_bfloat16_is_that_of_the_plain_layers():
    network, fast = tiny().bfloat16(), tiny().bfloat16()
    pack_linear_layers(fast)
    plain, ours = (CandidateScorer(each, readout()).gradient(BASE, LOSS).flatten() for each in (network, fast))
    assert (plain - ours).norm() < 0.05 * plain.norm()


def test_the_gradients_pass_leaves_its_candidate_remembered():
    network, fed = tiny(), []
    scorer, fresh = CandidateScorer(network, readout()), CandidateScorer(network, readout())
    scorer.remember(candidates()[2].tokens)
    scorer.gradient(BASE, LOSS)
    with network.model.embed_tokens.register_forward_hook(lambda *_: fed.append(1)):
        scorer.remember(BASE.tokens)
    assert not fed
    torch.testing.assert_close(vars(scorer.scores(candidates())), vars(fresh.scores(candidates())), atol=2e-3, rtol=0)


def searched(network, guided=True, budget=60, plain=False):
    scorer, allowed = CandidateScorer(network, readout(network.device), plain=plain), list(range(20, VOCABULARY))
    return list(search_span(scorer, LOSS, BASE, lambda c: str(c.tokens), allowed, guided, budget, 8, random.Random(0)))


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
            assert (
                loss(CandidateScorer(network, reading, losses.fields_read_by(loss)).scores(candidates()))
                .isfinite()
                .all()
            )


def test_running_out_of_memory_shrinks_the_pass(monkeypatch):
    network, most, usual = tiny(), [60], torch.nn.Embedding.forward

    def fail_if_wide(module, tokens):
        if tokens.shape[1] > most[0]:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return usual(module, tokens)

    monkeypatch.setattr(torch.nn.Embedding, "forward", fail_if_wide)
    monkeypatch.setattr(hardware, "release", lambda device: None)  # collecting garbage is slow
    assert_equals_plain(tiny(), network, pass_tokens=999)
    most[0] = 0
    with pytest.raises(CotlabError, match="Out of memory"):
        CandidateScorer(network, readout()).scores(candidates())


@pytest.mark.parametrize("plain", [False, True])
def test_little_free_memory_narrows_the_pass_and_too_little_is_said_before_it_runs(plain, monkeypatch):
    network, fed = tiny(), shapes_fed(monkeypatch)
    monkeypatch.setattr(hardware, "release", lambda device: None)
    assert_equals_plain(tiny(), network, pass_tokens=999, plain=plain)
    widest, fed[:] = max(map(torch.Size.numel, fed)), []
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 900_000)
    assert_equals_plain(tiny(), network, pass_tokens=999, plain=plain)
    assert max(map(torch.Size.numel, fed)) < widest
    fed.clear()
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 1000)
    scorer = CandidateScorer(network, readout(), plain=plain)
    with pytest.raises(CotlabError, match="Too little memory is free for the gradient"):
        scorer.gradient(BASE, LOSS)
    with pytest.raises(CotlabError, match="Out of memory"):
        scorer.scores(candidates())
    assert not fed


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES))
def test_on_cuda(architecture):
    network = tiny(architecture).cuda()
    assert_equals_plain(network, network)
    assert_equals_plain(network, network, plain=True)
    if not architecture.startswith("gemma"):  # it scales its embeddings, which the plain pass here does not
        assert_gradient_equals_plain(network)
    assert sum(map(len, searched(network.bfloat16()))) == 60
