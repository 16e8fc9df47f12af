import random
import threading

import pytest
import torch

from cotlab import CotlabError
from cotlab.models.local import engine as engine_module
from cotlab.models.local import fallback, hardware
from cotlab.models.local.architectures import ARCHITECTURES, WRAPPERS, can_serve
from cotlab.models.local.attention import Feed, Step
from cotlab.models.local.engine import Engine, _Row
from cotlab.models.local.job import Job
from cotlab.models.local.linear import CompactLinear, pack_linear_layers
from support.tiny import END, VOCABULARY, tiny


def workload(**sampling):
    """Families that share a prefix, a repeat, a prompt inside another, and one of a single token."""
    rng = random.Random(0)

    def tokens(count):
        return [rng.randrange(2, VOCABULARY) for _ in range(count)]

    stems = [tokens(length) for length in (3, 14, 30)]
    prompts = [stem + tokens(rng.randrange(12)) for stem in stems for _ in range(4)] + [stems[1], stems[1], [5]]
    rng.shuffle(prompts)
    return [Job(i, p, rng.randint(1, 40), frozenset([END]), seed=str(i), **sampling) for i, p in enumerate(prompts)]


def one_at_a_time(network):
    replies = []
    for job in workload():
        prompt = torch.tensor([job.prompt], device=network.device)
        output = network.generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=job.max_tokens
        )
        replies.append(output[0, len(job.prompt) :].tolist())
    return replies


def replies_of(finished):
    return [job.generated for job in sorted(finished, key=lambda job: job.index)]


@pytest.fixture(scope="module")
def expected():
    return one_at_a_time(tiny())


@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES | WRAPPERS))
def test_greedy_tokens_equal_those_of_generate(architecture):
    network = tiny(architecture)
    assert can_serve(network.config)
    expected = one_at_a_time(network)
    assert len({token for reply in expected for token in reply}) > 10
    pack_linear_layers(network)
    for rows, step_tokens in [(3, 7), (64, 512)]:
        engine = Engine(network, max_rows=rows)
        engine.step_tokens = step_tokens
        assert replies_of(engine.run(workload())) == expected
        assert engine.counts.shared >= 3 * (3 + 14 + 30)


def test_rows_that_outgrow_their_slots_are_read_again_only_if_memory_is_short(expected, monkeypatch):
    def tokens_read():
        engine = Engine(tiny(), max_rows=4)
        assert replies_of(engine.run(workload())) == expected
        return engine.counts.tokens - engine.counts.rejected_drafts + engine.counts.shared

    once = tokens_read()
    monkeypatch.setattr(engine_module, "FIRST_ROOM", 2)
    assert tokens_read() == once
    monkeypatch.setattr(hardware, "cache_budget", lambda network: 50_000)
    assert tokens_read() > once


def test_a_high_token_limit_does_not_narrow_the_batch():
    shapes = [Engine(tiny())._cache_shape([Job(0, [2], limit, usual_tokens=1500)] * 99) for limit in (1500, 8192)]
    assert shapes[0] == shapes[1] and shapes[0].length == 1501


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5_text"])
def test_the_fallback_hands_over_each_reply_when_it_ends(architecture):
    network, steps, threads = tiny(architecture), [], threading.active_count()
    expected = [network.generate(torch.tensor([[4 + n, 5]]), max_new_tokens=n, eos_token_id=None)[0] for n in (2, 5, 9)]
    network.register_forward_hook(lambda *_: steps.append(1))

    def finished():
        return fallback.generate(network, [Job(n, [4 + n, 5], n) for n in (9, 2, 5)], 16, 0)

    assert [(job.tokens, len(steps)) for job in finished()] == [(e.tolist(), len(e) - 2) for e in expected]
    steps.clear()
    abandoned = finished()
    next(abandoned)
    abandoned.close()
    assert len(steps) <= 3 and threading.active_count() == threads


def test_a_loop_is_drafted_and_still_exact():
    network = tiny(initializer_range=0.02)  # small weights make it repeat itself
    engine, prompt = Engine(network), torch.tensor([[5, 6, 7]])
    (job,) = engine.run([Job(0, prompt[0].tolist(), 150)])
    assert job.tokens == network.generate(prompt, do_sample=False, max_new_tokens=150, eos_token_id=None)[0].tolist()
    assert engine.counts.steps < 100


def test_a_finished_row_is_handed_over_and_replaced_at_once():
    engine = Engine(tiny(), max_rows=2)
    jobs = [Job(0, [2, 3], 30), *(Job(i, [3 + i, 3], 30, should_stop=lambda new: len(new) == 2) for i in range(1, 6))]
    assert [(job.index, engine.counts.steps) for job in engine.run(jobs)][:5] == [(i, 2 * i) for i in range(1, 6)]


def test_the_cache_is_bounded_by_free_memory_not_by_the_requests(monkeypatch):
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 200_000)
    shapes = [Engine(tiny())._cache_shape(workload() * times) for times in (1, 100)]
    assert shapes[0] == shapes[1] and 50_000 < 4 * torch.Size(shapes[0]).numel() <= 100_000


@pytest.mark.parametrize("path", ["engine", "fallback"])
def test_running_out_of_memory_shrinks_the_batch(expected, path):
    network, calls = tiny(), []

    def run():
        return Engine(network).run(workload()) if path == "engine" else fallback.generate(network, workload(), 16, 0)

    def fail_twice(module, inputs):
        calls.append(1)
        if len(calls) in (3, 9):
            raise torch.OutOfMemoryError("CUDA out of memory")

    def fail_always(module, inputs):
        raise torch.OutOfMemoryError("CUDA out of memory")

    network.model.layers[1].register_forward_pre_hook(fail_twice)
    assert replies_of(run()) == expected
    network.model.layers[1].register_forward_pre_hook(fail_always)
    with pytest.raises(CotlabError, match="Out of memory on a single request"):
        list(run())


def test_no_tensor_is_made_on_the_default_device(expected):
    network = tiny()
    sampled = replies_of(Engine(network).run(workload(temperature=1.0, top_p=0.9)))
    with torch.device("meta"):
        assert replies_of(Engine(network, max_rows=3).run(workload())) == expected
        assert replies_of(Engine(network).run(workload(temperature=1.0, top_p=0.9))) == sampled


def test_a_gpus_wide_groups_give_the_same_tokens(expected, monkeypatch):
    monkeypatch.setattr("cotlab.models.local.attention.CPU_CALL_COST", 10**9)
    assert replies_of(Engine(tiny(), max_rows=6).run(workload())) == expected


def test_a_sample_does_not_depend_on_its_neighbours_or_on_the_path(expected):
    network, settings = tiny(), {"temperature": 1.5, "top_p": 0.95}
    together = replies_of(Engine(network).run(workload(**settings)))
    assert together == [next(Engine(network).run([job])).generated for job in workload(**settings)] != expected
    assert together == replies_of(fallback.generate(network, workload(**settings), 4, 0))


def test_samples_follow_temperature_and_top_p():
    logits = 2 * torch.tensor([0.15, 0.5, 0.05, 0.3]).log()
    draws = [Job(0, [], 1, temperature=2, top_p=0.9, seed=str(i)).sample(logits) for i in range(4000)]
    shares = torch.bincount(torch.tensor(draws)) / len(draws)
    assert shares.tolist() == pytest.approx([0.15 / 0.95, 0.5 / 0.95, 0, 0.3 / 0.95], abs=0.025)
    assert shares[2] == 0


def test_a_draw_equals_that_from_the_sorted_vocabulary():
    logits = (3 * torch.randn(2000, generator=torch.Generator().manual_seed(0))).bfloat16().float()  # with ties
    ordered, order = logits.softmax(-1).sort(descending=True)
    for top_p in (0.05, 0.6, 0.95):
        cut = logits.index_fill(0, order[ordered.cumsum(-1) - ordered >= top_p], -torch.inf)
        for seed in map(str, range(200)):
            whole, limited = (Job(0, [], 1, temperature=1, top_p=p, seed=seed) for p in (1, top_p))
            assert limited.sample(logits) == whole.sample(cut)


def test_logits_that_are_not_finite_give_no_text():
    network = tiny()
    network.lm_head.weight[7] = torch.nan
    with pytest.raises(CotlabError, match="not finite"):
        list(Engine(network).run(workload()))


@pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="needs an x86 build of torch")
def test_weights_are_stored_in_16_bits_only_when_nothing_is_lost():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 48).requires_grad_(False), torch.randn(5, 64)
    with pytest.raises(NotImplementedError):
        CompactLinear(linear)
    linear.weight.copy_((linear.weight * 1e-4).bfloat16())  # below float16's own range
    linear.bias.mul_(1e-4)
    torch.testing.assert_close(CompactLinear(linear)(inputs), linear(inputs), rtol=1e-5, atol=1e-10)


@pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="needs an x86 build of torch")
def test_bfloat16_without_hardware_for_it_rounds_as_the_native_kernel_does():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 48).requires_grad_(False).bfloat16(), torch.randn(50, 64).bfloat16()
    assert (CompactLinear(linear)(inputs) == linear(inputs)).float().mean() > 0.99


@pytest.mark.parametrize(
    ("features", "dtype"), [({"avx512_f": True}, torch.float32), ({"avx512_bf16": True}, torch.bfloat16)]
)
def test_precision_follows_the_processor(monkeypatch, features, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert hardware.choose_dtype(None, torch.device("cpu")) == dtype


def test_a_containers_limit_counts_as_the_memory(tmp_path):
    (tmp_path / "memory.stat").write_text("anon 300\nfile 600\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert hardware._container_room(tmp_path) == 700


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("architecture", sorted(ARCHITECTURES))
def test_on_cuda(architecture):
    network = tiny(architecture).cuda()
    assert replies_of(Engine(network, max_rows=4).run(workload())) == one_at_a_time(network)
    sampled = [replies_of(Engine(network, rows).run(workload(temperature=1.0))) for rows in (1, 8)]
    assert sampled[0] == sampled[1]
    assert all(job.finish_reason for job in Engine(network.bfloat16()).run(workload()))


def test_drafts_never_crowd_out_a_prefix_that_the_next_row_copies():
    engine = Engine(tiny())
    engine.step_tokens = 24
    looping = _Row(Job(0, [2], 99, generated=[3] * 20), cached=20, draft_limit=engine_module.LONGEST_DRAFT)
    source, sharer = _Row(Job(1, [4] * 20, 9), cached=0), _Row(Job(2, [4] * 21, 9), cached=20, prefix_from=1)
    feeds = engine._feeds({0: looping, 1: source, 2: sharer}, length=128, draft_room=2)
    assert len(feeds[0].tokens) > 4
    assert feeds[1].end == feeds[2].start


def test_in_bfloat16_a_lone_query_gives_the_logits_of_a_plain_pass():
    network, tokens = tiny(num_key_value_heads=4).bfloat16(), [5, 9, 3, 7]
    engine, cache = Engine(network), torch.zeros(2, 2, 1, 4, 8, 8, dtype=torch.bfloat16)
    engine._forward(Step([Feed(0, 0, tokens[:3])], cache), [0])
    ours = engine._forward(Step([Feed(0, 3, tokens[3:])], cache), [0])[0]
    plain = network(torch.tensor([tokens])).logits[0, -1]
    assert (ours - plain).std() < 0.1 * plain.std()
