import random
from types import SimpleNamespace

import pytest
import torch

from cotlab import CotlabError, CotlabWarning
from cotlab.models.local import (
    attention,
    backward,
    cache,
    engine as engine_module,
    fallback,
    graphs,
    hardware,
    native,
    reads,
)
from cotlab.models.local.architectures import ARCHITECTURES, WRAPPERS, can_serve
from cotlab.models.local.engine import Engine
from cotlab.models.local.job import TokenJob, choose
from cotlab.models.local.linear import CompactLinear, pack_linear_layers
from support.tiny import END, VOCABULARY, tiny


def workload(longest=40, **sampling):
    """Families that share a prefix, a repeat, a prompt inside another, and one of a single token."""
    rng = random.Random(0)

    def tokens(count):
        return [rng.randrange(2, VOCABULARY) for _ in range(count)]

    stems = [tokens(length) for length in (3, 14, 30)]
    prompts = [stem + tokens(rng.randrange(12)) for stem in stems for _ in range(4)] + [stems[1], stems[1], [5]]
    rng.shuffle(prompts)
    return [
        TokenJob(i, p, rng.randint(1, longest), frozenset([END]), seed=str(i), **sampling)
        for i, p in enumerate(prompts)
    ]


def one_at_a_time(network, longest=40):
    replies = []
    for job in workload(longest):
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
    expected = one_at_a_time(network, longest=14)
    assert len({token for reply in expected for token in reply}) > 10
    pack_linear_layers(network)
    engine = Engine(network, max_rows=5)
    engine.step_tokens = 17
    assert replies_of(engine.run(workload(longest=14))) == expected
    assert engine.counts.shared > 0


def small_pages(monkeypatch, size=4):
    for module in (attention, cache):
        monkeypatch.setattr(module, "PAGE", size)


def without_our_routine(monkeypatch):
    monkeypatch.setattr(native, "attention_routine", lambda *_: None)


def memory_for(monkeypatch, network, pages):
    free = (pages + 0.5) * cache.Cache(network).page_bytes / engine_module.CACHE_SHARE
    monkeypatch.setattr(hardware, "free_bytes", lambda device: int(free))


def distinct_tokens(jobs):
    """Each prefix of a prompt once, then each row's new tokens but its last."""
    prefixes = {tuple(job.prompt[:end]) for job in jobs for end in range(1, len(job.prompt) + 1)}
    return len(prefixes) + sum(len(job.generated) - 1 for job in jobs)


def test_no_token_goes_through_twice_however_long_the_replies_grow(expected, monkeypatch):
    small_pages(monkeypatch)
    monkeypatch.setattr(engine_module, "FIRST_ROOM", 2)
    engine, jobs = Engine(tiny()), workload()
    assert replies_of(engine.run(jobs)) == expected
    assert engine.counts.tokens - engine.counts.rejected_drafts == distinct_tokens(jobs)


def test_a_later_call_reads_no_cut_of_an_earlier_prompt_again():
    network, chain = tiny(), random.Random(1).choices(range(2, VOCABULARY), k=200)
    engine = Engine(network)
    list(engine.run([TokenJob(0, chain, 1)]))
    replies = replies_of(engine.run([TokenJob(end, chain[:end], 5) for end in (30, 64, 65, 199)]))
    assert engine.counts.tokens - engine.counts.rejected_drafts == 4 * 5
    assert replies == [next(Engine(network).run([TokenJob(0, chain[:end], 5)])).generated for end in (30, 64, 65, 199)]


def test_a_call_that_is_abandoned_leaves_no_unwritten_prompt_behind(expected):
    engine = Engine(tiny(), max_rows=3)
    engine.step_tokens = 5
    next(engine.run(workload()))
    assert replies_of(engine.run(workload())) == expected


@pytest.mark.parametrize("seed", range(6))
def test_any_memory_pages_and_widths_give_the_same_tokens(expected, monkeypatch, seed):
    rng, network, sizes = random.Random(seed), tiny(), []
    small_pages(monkeypatch, size := rng.choice([2, 4, 8]))
    memory_for(monkeypatch, network, pages := 80 // size + rng.choice([3, 8, 30]))
    monkeypatch.setattr(engine_module, "FIRST_ROOM", rng.choice([1, 10]))
    monkeypatch.setattr(engine_module, "REMEMBERED_BYTES", rng.choice([0, 10**9]))
    monkeypatch.setattr(reads, "MOST_QUERIES", rng.choice([3, 128]))
    monkeypatch.setattr(reads, "CPU_CALL_COST", rng.choice([0, 10**9]))
    if seed % 2:
        without_our_routine(monkeypatch)
    resize = cache.Cache.resize
    monkeypatch.setattr(cache.Cache, "resize", lambda self, pages: (sizes.append(pages), resize(self, pages)))
    engine = Engine(network, max_rows=rng.choice([2, 5, 64]))
    engine.step_tokens = rng.choice([4, 17, 512])
    assert replies_of(engine.run(workload())) == expected
    assert max(sizes) <= pages
    assert replies_of(engine.run(workload())) == expected


def test_a_request_that_cannot_fit_is_refused_before_any_work(monkeypatch):
    engine = Engine(tiny())
    memory_for(monkeypatch, engine.network, 3)
    with pytest.raises(CotlabError, match=r"A request of 230 tokens needs .* GB beside the weights"):
        next(engine.run([TokenJob(0, [2], 1), TokenJob(1, [3] * 200, 30)]))
    assert engine.counts.steps == 0


def test_a_high_token_limit_does_not_narrow_the_batch(monkeypatch):
    engine = Engine(tiny())
    memory_for(monkeypatch, engine.network, 400)
    jobs = [TokenJob(i, [2], 10**6, should_stop=lambda new: len(new) == 2) for i in range(64)]
    next(engine.run(jobs))
    assert all(job.generated for job in jobs)


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5_text"])
def test_an_interrupted_fallback_hands_over_the_replies_that_had_ended(architecture):
    network, steps, finished = tiny(architecture), [], []
    expected = [network.generate(torch.tensor([[4 + n, 5]]), max_new_tokens=n, eos_token_id=None)[0] for n in (2, 5)]

    def interrupt(*_):
        steps.append(1)
        if len(steps) == 7:
            raise KeyboardInterrupt

    network.register_forward_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        for job in fallback.generate(network, [TokenJob(n, [4 + n, 5], n) for n in (9, 2, 5)], 16, 0):
            finished.append(job.tokens)
    assert finished == [tokens.tolist() for tokens in expected]


def test_a_loop_is_drafted_and_still_exact():
    network = tiny(initializer_range=0.02)  # small weights make it repeat itself
    engine, prompt = Engine(network), torch.tensor([[5, 6, 7]])
    (job,) = engine.run([TokenJob(0, prompt[0].tolist(), 150)])
    assert job.tokens == network.generate(prompt, do_sample=False, max_new_tokens=150, eos_token_id=None)[0].tolist()
    assert engine.counts.steps < 100


def test_a_finished_row_is_handed_over_and_replaced_at_once():
    engine = Engine(tiny(), max_rows=2)
    jobs = [
        TokenJob(0, [2, 3], 30),
        *(TokenJob(i, [3 + i, 3], 30, should_stop=lambda new: len(new) == 2) for i in range(1, 6)),
    ]
    assert [job.index for job in engine.run(jobs)] == [1, 2, 3, 4, 5, 0]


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


@pytest.mark.parametrize("architecture", ["llama", "mistral", "gpt2", "gemma4_text"])
def test_copying_the_cells_as_a_gpu_does_gives_the_same_tokens(architecture, monkeypatch):
    without_our_routine(monkeypatch)
    network = tiny(architecture)
    assert replies_of(Engine(network, max_rows=6).run(workload(longest=14))) == one_at_a_time(network, longest=14)


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gpt_oss"])
def test_steps_of_fixed_shapes_give_the_same_tokens(architecture, monkeypatch):
    """Like a graph, the stand-in sees only the tensors that it was captured with."""
    network, captured = tiny(architecture), []
    monkeypatch.setattr(graphs, "are_wanted", lambda device: True)
    monkeypatch.setattr(graphs, "capture", lambda work: captured.append(work) or work)
    engine = Engine(network, max_rows=6)
    assert replies_of(engine.run(workload())) == one_at_a_time(network)
    assert 0 < len(captured) < engine.counts.steps / 3


def test_a_model_that_cannot_be_captured_goes_on_without_graphs(expected, monkeypatch):
    def refuse(work):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(graphs, "are_wanted", lambda device: True)
    monkeypatch.setattr(graphs, "capture", refuse)
    with pytest.warns(CotlabWarning, match="without CUDA graphs") as told:
        assert replies_of(Engine(tiny()).run(workload())) == expected
    assert len(told) == 1


def test_graphs_are_off_unless_asked_for(monkeypatch):
    monkeypatch.delenv("COTLAB_CUDA_GRAPHS", raising=False)
    assert not graphs.are_wanted(torch.device("cuda"))
    monkeypatch.setenv("COTLAB_CUDA_GRAPHS", "1")
    assert graphs.are_wanted(torch.device("cuda")) and not graphs.are_wanted(torch.device("cpu"))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.filterwarnings("error::cotlab.CotlabWarning")
def test_cuda_graphs_give_the_same_tokens(monkeypatch):
    monkeypatch.setenv("COTLAB_CUDA_GRAPHS", "1")
    network = tiny().cuda()
    assert replies_of(Engine(network, max_rows=4).run(workload())) == one_at_a_time(network)


def test_threads_give_way_to_a_busy_process_and_come_back(monkeypatch):
    clock, threads = {"wall": 0.0, "ours": 0.0, "idle": 0.0}, [2]
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    monkeypatch.setattr(
        hardware, "time", SimpleNamespace(monotonic=lambda: clock["wall"], process_time=lambda: clock["ours"])
    )
    monkeypatch.setattr(hardware.psutil, "Process", lambda: SimpleNamespace(cpu_affinity=lambda: [0, 1]))
    monkeypatch.setattr(hardware.psutil, "cpu_times", lambda percpu: [SimpleNamespace(idle=clock["idle"] / 2)] * 8)
    monkeypatch.setattr(hardware, "_cores", hardware._Cores())
    with hardware.sharing_cores() as adjust:
        for ours, idle, wanted in [(2, 0, 2), (1.2, 0.8, 2), (1.33, 0, 1), (1, 0, 1), (1, 1, 2), (0.3, 0, 1)]:
            clock.update(wall=clock["wall"] + 1, ours=clock["ours"] + ours, idle=clock["idle"] + idle)
            adjust()
            assert threads[-1] == wanted
    assert threads[-1] == 2
    with hardware.sharing_cores():
        assert threads[-1] == 1
    assert threads[-1] == 2


def test_a_sample_does_not_depend_on_its_neighbours_or_on_the_path(expected):
    network, settings = tiny(), {"temperature": 1.5, "top_p": 0.95}
    together = replies_of(Engine(network).run(workload(**settings)))
    assert together == [next(Engine(network).run([job])).generated for job in workload(**settings)] != expected
    assert together == replies_of(fallback.generate(network, workload(**settings), 4, 0))


def draws(logits, count, **settings):
    return choose(logits.expand(count, -1), [(TokenJob(0, [], 1, seed=str(i), **settings), 0) for i in range(count)])


def test_samples_follow_temperature_and_top_p():
    logits = 2 * torch.tensor([0.15, 0.5, 0.05, 0.3]).log()
    shares = torch.bincount(torch.tensor(draws(logits, 4000, temperature=2, top_p=0.9))) / 4000
    assert shares.tolist() == pytest.approx([0.15 / 0.95, 0.5 / 0.95, 0, 0.3 / 0.95], abs=0.025)
    assert shares[2] == 0


@pytest.mark.parametrize("top_p", [1e-9, 0.05, 0.6, 0.95, 1])
def test_draws_have_the_distribution_of_the_sorted_vocabulary(top_p):
    logits = (2 * torch.randn(700, generator=torch.Generator().manual_seed(0))).round()  # with ties
    ordered, order = logits.softmax(-1).sort(descending=True, stable=True)
    wanted = ordered[ordered.cumsum(-1) - ordered < top_p]
    counts = torch.bincount(torch.tensor(draws(logits, 1000, temperature=1, top_p=top_p)), minlength=700)[order]
    assert counts[len(wanted) :].sum() == 0
    # Kolmogorov's bound at 1 in 1,000.
    assert (counts[: len(wanted)] / 1000 - wanted / wanted.sum()).cumsum(0).abs().max() < 1.95 / 1000**0.5


def test_top_k_comes_before_top_p_and_holds_for_its_own_row_alone():
    logits = torch.tensor([0.1, 0.4, 0.2, 0.3]).log()
    jobs = [TokenJob(0, [], 1, seed=str(i), temperature=1, top_p=0.75, top_k=3 * (i % 2)) for i in range(400)]
    tokens = choose(logits.expand(400, -1), [(job, 0) for job in jobs])
    assert (set(tokens[::2]), set(tokens[1::2])) == ({1, 2, 3}, {1, 3})


def test_a_temperature_near_zero_is_greedy():
    assert draws(torch.tensor([30.0, 31.0, -5.0]), 5, temperature=1e-50) == [1] * 5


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


@pytest.mark.parametrize(("width", "outputs", "bias"), [(64, 32, False), (1088, 96, True), (2112, 160, False)])
def test_our_own_bfloat16_layer_rounds_the_exact_product_once_whatever_its_neighbours(width, outputs, bias):
    if not native.product_routine(outputs, width, torch.bfloat16, int8=False):
        pytest.skip("this machine takes torch's product")
    torch.manual_seed(0)
    network = torch.nn.Sequential(linear := torch.nn.Linear(width, outputs, bias).bfloat16().requires_grad_(False))
    network.device = torch.device("cpu")
    pack_linear_layers(network)
    assert isinstance(network[0], native.Product)
    inputs = torch.randn(width, 400).bfloat16().T[None]
    every = network(inputs)
    torch.testing.assert_close(every.double(), linear.double()(inputs.double()), rtol=2**-8, atol=1e-5)
    for rows in [*range(27), 191, 192, 193]:
        assert torch.equal(network(inputs[:, :rows]), every[:, :rows])
    gradient = torch.randn(3, outputs).bfloat16()
    passed = backward._input_gradient(network[0], gradient, keep=False)
    assert torch.equal(passed, gradient @ linear.weight.bfloat16())


@pytest.mark.parametrize(
    ("feature", "held_to", "dtype"),
    [("avx512_f", "", torch.float32), ("avx512_bf16", "", torch.bfloat16), ("avx512_bf16", "AVX2", torch.float32)],
)
def test_precision_follows_the_processor(monkeypatch, feature, held_to, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    monkeypatch.delenv("ATEN_CPU_CAPABILITY", raising=False)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", held_to)
    assert hardware.choose_dtype(None, torch.device("cpu")) == dtype


@pytest.mark.parametrize(("version", "dtype"), [((13, 6), torch.float32), ((14, 0), torch.bfloat16)])
def test_a_mac_takes_bfloat16_where_it_has_it(monkeypatch, version, dtype):
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *wanted: version >= wanted)
    assert hardware.choose_dtype(None, torch.device("mps")) == dtype


def test_the_engine_runs_in_torchs_deterministic_mode(expected):
    """That mode refuses `put_`, as a Mac's GPU does."""
    torch.use_deterministic_algorithms(True)
    try:
        assert replies_of(Engine(tiny()).run(workload())) == expected
    finally:
        torch.use_deterministic_algorithms(False)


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


def test_drafts_never_crowd_out_a_prefix_that_the_next_row_reads():
    network = tiny(initializer_range=0.02)  # it loops, so that the first row drafts much

    def jobs():
        later = [TokenJob(i, [6 + i // 2] * 20 + [2 + i % 2, 3], 40 + i) for i in range(1, 9)]
        return [TokenJob(0, [5, 6, 7], 200), *later]

    engine = Engine(network, max_rows=3)
    engine.step_tokens = 24
    assert replies_of(engine.run(jobs())) == replies_of(fallback.generate(network, jobs(), 9, 0))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("key_bias", [0, 60])
def test_in_16_bits_scores_are_as_exact_as_the_stock_kernels(key_bias, dtype):
    """Qwen2's keys have biases so large that a score rounded to 16 bits would say nothing."""
    network, tokens = (
        tiny("qwen2", initializer_range=0.2, use_sliding_window=False, layer_types=None),
        list(range(2, 40)),
    )
    network.model.rotary_emb.inv_freq.zero_()
    for layer in network.model.layers:
        layer.self_attn.k_proj.bias.fill_(key_bias)
    network.to(dtype).set_attn_implementation("sdpa")
    (job,) = Engine(network).run([TokenJob(0, tokens[:8], 30, forced=tokens[8:])])
    plain = network(torch.tensor([tokens])).logits[0, 7:-1].float().log_softmax(-1)[range(30), tokens[8:]]
    assert (torch.tensor(list(job.log_probabilities.values())) - plain).abs().mean() < 0.03
