"""`model.score` against one plain forward pass for each text."""

import copy

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from cotlab import CotlabError, Request, load_model
from cotlab.models.local import fallback
from cotlab.models.local.chat import Chat
from cotlab.models.local.job import TokenJob
from support.templates import TEMPLATES
from support.tiny import byte_tokenizer, tiny

TOKENIZER = byte_tokenizer(TEMPLATES["opens itself, with a switch"])
ASKED = [
    (Request("Add.", "2 + 2 = "), "4"),
    (Request("Add.", "2 + 2 = 4, so "), "it is 4."),
    (Request("Add.", "2 + 2 = "), "five"),
    (Request("Add.", "2 + 2 = ", thinking=False, system="Be brief."), "4"),
    (Request("Add.", "2 + 2 = "), ""),
    (Request("Add.", "2 + "), "2 = 4"),
    (Request("Sum."), "é"),
]


def model_of(architecture="llama", **changes):
    return load_model(tiny(architecture, vocab_size=len(TOKENIZER), **changes), tokenizer=TOKENIZER, name="tiny")


def plain_score(model, request, continuation):
    prompt, tokens = TOKENIZER.encode(model.render(request)), TOKENIZER.encode(continuation)
    found = model.network(input_ids=torch.tensor([prompt + tokens])).logits[0].log_softmax(-1)
    return sum(found[len(prompt) + i - 1, token].item() for i, token in enumerate(tokens))


@pytest.mark.filterwarnings("ignore:The fast engine does not serve")
@pytest.mark.parametrize(
    ("architecture", "changes"),
    [("llama", {}), ("gpt_oss", {}), ("gpt_neox", {}), ("llama4_text", {"attention_chunk_size": 16})],
)
def test_scores_equal_those_of_a_plain_pass(architecture, changes):
    model = model_of(architecture, **changes)
    expected = [plain_score(model, *each) for each in ASKED]
    assert len(set(expected)) == len(ASKED)
    assert model.score(*zip(*ASKED, strict=True)) == pytest.approx(expected, abs=2e-3)


def test_texts_that_share_a_padded_batch_as_on_a_gpu_keep_their_scores():
    model, request, texts = model_of("gpt_neox"), Request("Add.", "2 + 2 = "), ["4", "it is 4.", "five"]
    prompt = TOKENIZER.encode(model.render(request))
    jobs = [TokenJob(0, prompt, len(text), forced=TOKENIZER.encode(text)) for text in texts]
    fallback._read(model.network, jobs)
    expected = [plain_score(model, request, text) for text in texts]
    assert [sum(job.log_probabilities.values()) for job in jobs] == pytest.approx(expected, abs=2e-3)


def test_a_shared_prefix_is_fed_once():
    model = model_of()
    requests = [Request("Add. " * 20, prefill) for prefill in "abc" * 2]
    model.score(requests, ["12", "12", "12", "34", "34", "34"])
    assert model.engine.counts.tokens == model.count_tokens(requests[0]) + 2 + 6


def test_a_continuation_keeps_its_text_where_a_token_would_span_the_join():
    """This tokenizer, like SentencePiece's, puts a space before a text that stands alone."""
    vocabulary = {text: token for token, text in enumerate(["▁", "a", "b", "\n", "0", "ab", "▁b"])}
    inner = Tokenizer(models.BPE(vocabulary, [("a", "b"), ("▁", "b")]))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    chat = Chat(PreTrainedTokenizerFast(tokenizer_object=inner))
    for before, text in [("a", "b"), ("a ", "b"), ("a", " b"), ("b", "ab")]:
        assert chat.tokenizer.decode(chat.encode(before) + chat.encode_after(before, text)) == before + text


def test_what_cannot_be_scored_is_refused():
    model = model_of()
    assert model.score([], []) == []
    for texts, message in [("a", "one text for each"), (["a", "b"], "one text for each"), (["a" * 300], "too long")]:
        with pytest.raises(CotlabError, match=message):
            model.score([Request("Add.")], texts)
    model.network.lm_head.weight[7] = torch.nan
    with pytest.raises(CotlabError, match="not finite"):
        model.score([Request("Add.")], ["a"])


def test_an_answer_at_every_cut_costs_one_pass_over_the_chain_and_later_replies_reuse_it():
    model, chain = model_of(), "".join(f"Step {number}. " for number in range(12))
    cuts = [Request("Add.", chain[:end], max_tokens=1) for end in range(8, len(chain), 8)]
    model.score(cuts, ["42"] * len(cuts))
    assert model.engine.counts.tokens == model.count_tokens(cuts[-1]) + len(cuts)
    model.complete(cuts)
    assert model.engine.counts.tokens == len(cuts)


def test_what_an_earlier_call_read_is_not_reused_once_the_weights_have_changed():
    model, asked = model_of(), ASKED[1]
    before = model.score(*zip(asked, strict=True))
    model.network.model.layers[0].mlp.down_proj.weight.data.mul_(3)
    assert model.score(*zip(asked, strict=True)) == pytest.approx([plain_score(model, *asked)], abs=2e-3) != before


YARN, DYNAMIC = ({"rope_type": kind, "factor": 4.0, "rope_theta": 100.0} for kind in ("yarn", "dynamic"))
UNSTRETCHED = {"rope_type": "default", "rope_theta": 100.0}


@pytest.mark.filterwarnings("ignore:The fast engine does not serve requests past")
@pytest.mark.parametrize(
    ("architecture", "rope"),
    [
        ("llama", YARN),
        ("llama", DYNAMIC),
        ("gemma3_text", {"full_attention": DYNAMIC, "sliding_attention": UNSTRETCHED}),
    ],
)
def test_a_stretched_rope_takes_longer_texts_each_as_a_fresh_network_would(architecture, rope):
    def fresh():
        return model_of(architecture, max_position_embeddings=80, rope_parameters=copy.deepcopy(rope))

    def plain_reply(request):
        prompt = torch.tensor([TOKENIZER.encode(model.render(request))])
        return TOKENIZER.decode(fresh().network.generate(prompt, max_new_tokens=4)[0, prompt.shape[1] :])

    model, requests = fresh(), [Request("Add.", "1, " * count, max_tokens=4) for count in (70, 20, 1, 40)]
    expected = [plain_score(fresh(), request, "2") for request in requests]
    assert model.score(requests, ["2"] * 4) == pytest.approx(expected, abs=2e-3)
    assert [reply.text for reply in model.complete(requests)] == list(map(plain_reply, requests))
    assert "too long for the 320" in model.complete([Request("1, " * 110)])[0].error
