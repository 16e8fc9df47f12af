"""Limits, bills, signals and shared folders, with the mock's own account of what it billed."""

import io
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import pytest

from cotlab import Completion, Request, load_model, run
from cotlab.errors import LimitReached, ServiceError
from cotlab.models.collecting import Collector
from cotlab.models.store import CompletionStore
from support.fakes import Scripted
from support.service import DRIP, DRIP_HEADERS, HANG_UP, PASSING_FAULTS, chat, error
from support.waiting import wait_until

posix = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")


def numbered(count, start=0):
    return [Request(str(number)) for number in range(start, start + count)]


def collector(folder, **limits):
    return Collector(CompletionStore(folder / "completions"), progress=False, **limits)


def lines(folder, name="completions"):
    return [json.loads(line) for file in folder.glob(f"{name}/*") for line in file.read_text().splitlines()]


def served(service, **options):
    service.reply = lambda body: chat("#### 2")
    return load_model("openrouter:a/b", base_url=service.url, **options)


@pytest.mark.parametrize("limit", ["max_cost", "max_total_tokens"])
@pytest.mark.parametrize("concurrency", [1, 64])
def test_a_tenfold_price_passes_a_limit_by_at_most_one_reply(service, tmp_path, limit, concurrency):
    def price(number):
        return 10 if number <= 20 else 100

    def usage(number):
        return {"cost": price(number), "prompt_tokens": price(number) - 1, "completion_tokens": 1}

    service.fault, service.latency = lambda number, body: (200, chat("2", usage=usage(number))), 0.01
    asking = collector(tmp_path, **{limit: 850})
    asking.collect(served(service, concurrency=concurrency), numbered(200))
    billed = sum(map(price, range(1, len(service.bodies) + 1)))
    assert isinstance(asking.stopped, LimitReached) and 750 < billed <= 850 + 100
    assert asking.usage.cost == billed and len(lines(tmp_path)) == len(service.bodies)


def test_it_starts_with_one_request_also_on_a_resume_and_then_widens(service, tmp_path):
    model, service.latency = served(service), 0.05
    collector(tmp_path).collect(model, numbered(20))
    service.times.clear()
    service.most_busy = 0
    collector(tmp_path, max_cost=100).collect(model, numbered(60))
    assert service.times[1] - service.times[0] >= 0.05 and service.most_busy > 2


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("rise_at", [1, 7, 30])
def test_a_users_own_model_is_held_to_the_same_bound(tmp_path, streams, rise_at):
    prices = []

    def reply(request):
        prices.append(1 if len(prices) < rise_at else 10)
        return Completion("2", cost=prices[-1], error="lost" if len(prices) % 3 == 0 else None)

    model = Scripted(reply)
    if streams:
        model.stream = lambda requests: map(reply, requests)
    for _ in range(2):
        collector(tmp_path, max_cost=100).collect(model, numbered(200))
    assert 90 < sum(prices) <= 110


@pytest.mark.parametrize("billed", [(200, chat(None)), (502, error() | {"usage": {"cost": 0.01}}), HANG_UP])
def test_billed_failures_are_stored_apart_and_count_again(service, tmp_path, billed):
    service.fault = lambda number, body: number > 1 and billed
    model = served(service)
    for _ in range(2):
        asking = collector(tmp_path, max_cost=0.05)
        replies = asking.collect(model, numbered(3))
        assert isinstance(asking.stopped, LimitReached) and len(service.bodies) == 5
        assert [reply.error is None for reply in replies] == [True, False, False]
        assert asking.usage.cost == pytest.approx(0.01 if billed == HANG_UP else 0.05)
    assert (len(lines(tmp_path)), len(lines(tmp_path, "completions-billed"))) == (1, 4)


def test_a_resume_counts_what_later_steps_paid_before_it_asks_again(tmp_path):
    solver = Scripted(lambda request: Completion("2", cost=1, error=None if request.prompt < "2" else "lost"))
    judge = Scripted(lambda request: Completion("yes", cost=1), name="judge")
    for _ in range(2):
        asking = collector(tmp_path, max_cost=10)
        asking.collect(solver, numbered(5))
        asking.collect(judge, numbered(20))
        assert (len(solver.asked), len(judge.asked), asking.usage.cost) == (5, 5, 10)
    asking = collector(tmp_path, max_cost=15)
    asking.collect(solver, numbered(5))
    asking.collect(judge, numbered(20))
    assert (len(solver.asked), len(judge.asked)) == (8, 7)


@pytest.mark.parametrize("has_store", [True, False])
def test_a_request_that_comes_again_is_paid_and_counted_once(tmp_path, has_store):
    model = Scripted(lambda request: Completion("2", cost=1, error="lost" if len(model.asked) == 2 else None))
    asking = collector(tmp_path) if has_store else Collector(progress=False)
    for _ in range(3):
        asking.collect(model, numbered(2))
    assert (len(model.asked), asking.usage.cost, asking.usage.replies, asking.failures) == (4, 4, 2, {})
    dry = Collector(progress=False, dry_run=True)
    for _ in range(2):
        dry.collect(model, numbered(2))
    assert sum(need.requests for need in dry.needs) == 2


@pytest.mark.parametrize("cost", [float("nan"), -1, "free"])
def test_a_cost_that_is_no_amount_cannot_switch_the_limit_off(tmp_path, cost):
    model, asking = Scripted(lambda request: Completion("2", cost=cost)), collector(tmp_path, max_cost=1)
    asking.collect(model, numbered(5))
    assert "reports no cost" in str(asking.stopped) and len(model.asked) == 1


@pytest.mark.parametrize("count", [1, 30])
def test_refusals_that_come_first_neither_stop_a_run_nor_widen_it(service, tmp_path, count):
    refusal = 403, error(metadata={"error_type": "refusal"})
    service.fault = lambda number, body: refusal if number <= count else time.sleep(0.05)
    asking = collector(tmp_path, max_cost=0.05)
    asking.collect(served(service), numbered(99))
    assert "at its limit" in str(asking.stopped) and len(service.bodies) == count + 5


def test_a_stored_reply_with_no_price_does_not_block_a_resume(service, tmp_path):
    service.fault = lambda number, body: number == 1 and (200, chat("2") | {"usage": None})
    runs = [collector(tmp_path, max_cost=1) for _ in range(2)]
    for asking in runs:
        asking.collect(served(service), numbered(4))
    assert "reports no cost" in str(runs[0].stopped) and runs[1].stopped is None and len(service.bodies) == 4


@pytest.mark.parametrize("limit", ["max_cost", "max_total_tokens"])
def test_attempts_that_break_off_before_any_price_is_known_stop_a_run(service, tmp_path, limit):
    service.fault = lambda number, body: number <= 5 and HANG_UP
    runs = [collector(tmp_path, **{limit: 1000}) for _ in range(2)]
    runs[0].collect(served(service), numbered(9))
    assert "before any price" in str(runs[0].stopped) and len(service.bodies) == 5
    runs[1].collect(served(service), numbered(9))
    assert runs[1].usage.replies == 9


@pytest.mark.parametrize("limit", [{"max_cost": 0.1}, {"max_total_tokens": 550}])
@pytest.mark.parametrize("priced", [0, 1])
@pytest.mark.parametrize(
    "answer",
    [
        *((200, chat(*said) | {"usage": None}) for said in [[None], [""], ["So", "aborted"], [None, "content_filter"]]),
        (200, error(code=502)),
        (504, error()),
    ],
)
def test_what_comes_with_no_account_counts_at_the_dearest_price(service, tmp_path, limit, priced, answer):
    service.fault = lambda number, body: number > priced and answer
    asking = collector(tmp_path, **limit)
    asking.collect(served(service), numbered(99))
    assert isinstance(asking.stopped, LimitReached) and len(service.bodies) <= 10


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        (Completion("x" * 3500, prompt_tokens=0, completion_tokens=0), 2),
        (Completion("", "length"), 2),
        (Completion(error="lost", cost=1), 5),
        (Completion("So", "aborted"), 5),
    ],
)
def test_tokens_that_are_not_counted_do_not_escape_their_limit(tmp_path, reply, requests):
    model = Scripted(lambda request: reply)
    collector(tmp_path, max_total_tokens=2500).collect(model, numbered(99))
    assert len(model.asked) == requests


def test_a_free_failure_does_not_set_the_price_of_later_ones(service, tmp_path):
    service.fault = lambda number, body: (200, chat(None, usage={"cost": 0})) if number == 1 else HANG_UP
    collector(tmp_path, max_cost=1).collect(served(service), numbered(99))
    assert len(service.bodies) == 6


def test_a_model_that_never_charges_leaves_the_limit_to_its_judge(service, tmp_path):
    free, asking = Scripted(lambda request: "2"), collector(tmp_path, max_cost=0.03)
    free.charges = False
    asking.collect(free, numbered(9))
    asking.collect(served(service), numbered(9))
    assert (len(free.asked), len(service.bodies)) == (9, 3)


def test_a_judge_that_charges_and_reports_no_cost_stops_a_run_under_max_cost(service, tmp_path):
    asking = collector(tmp_path, max_cost=1)
    asking.collect(served(service), numbered(2))
    service.reply = lambda body: chat("yes", usage={"cost": None})
    asking.collect(load_model("openai:judge", base_url=service.url), numbered(5))
    assert "openai:judge reports no cost" in str(asking.stopped) and len(service.bodies) == 3


@pytest.mark.parametrize("fault", [DRIP, DRIP_HEADERS])
def test_a_dripping_reply_is_given_up_and_its_connection_closed(service, fault):
    service.fault = lambda number, body: fault
    (reply,) = served(service, timeout=0.5, attempts=1).complete(numbered(1))
    assert "Timeout" in reply.error and service.given_up.wait(10)


def test_a_fatal_fault_waits_for_the_replies_under_way(service, tmp_path):
    def fault(number, body):
        wait_until(lambda: len(service.bodies) == 4)
        return (402, error()) if number == 1 else time.sleep(0.3)

    service.fault, asking = fault, collector(tmp_path)
    asking.collect(served(service, concurrency=4), numbered(9))
    assert isinstance(asking.stopped, ServiceError) and (len(service.bodies), len(lines(tmp_path))) == (4, 3)


@posix
def test_the_first_ctrl_c_waits_for_what_is_paid_and_says_so(service, tmp_path, capsys, usual_ctrl_c):
    def fault(number, body):
        wait_until(lambda: len(service.bodies) == 4)
        if number == 4:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3)

    service.fault = fault
    with pytest.raises(KeyboardInterrupt):
        collector(tmp_path).collect(served(service, concurrency=4), numbered(9))
    assert len(service.bodies) == len(lines(tmp_path)) == 4 and "Ctrl-C again" in capsys.readouterr().err


@posix
def test_the_second_ctrl_c_closes_what_is_under_way(service, tmp_path, usual_ctrl_c):
    def fault(number, body):
        for _ in range(2):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.3)
        return DRIP

    service.fault = fault
    with pytest.raises(KeyboardInterrupt):
        collector(tmp_path).collect(served(service), numbered(1))
    assert service.given_up.wait(10) and len(service.bodies) == 1


@pytest.mark.parametrize("streams", [False, True])
def test_ctrl_c_while_a_users_reply_is_being_stored_does_not_lose_it(tmp_path, streams, usual_ctrl_c):
    model, asking = Scripted(lambda request: "2"), collector(tmp_path)
    if streams:
        model.stream = lambda requests: (model.complete([request])[0] for request in requests)
    add = asking.store.add

    def interrupted(*record):
        asking.store.add = add
        signal.raise_signal(signal.SIGINT)
        add(*record)

    asking.store.add = interrupted
    with pytest.raises(KeyboardInterrupt):
        asking.collect(model, numbered(20))
    assert 0 < len(model.asked) == len(lines(tmp_path)) < 20


COLLECT = """
import sys, pathlib, cotlab.models
from cotlab.models.collecting import Collector
from cotlab.models.store import CompletionStore
model = cotlab.models.load_model("openrouter:a/b", base_url=sys.argv[1], concurrency=2)
Collector(CompletionStore(pathlib.Path(sys.argv[2]))).collect(model, [cotlab.Request(str(n)) for n in range(6)])
"""


@posix
@pytest.mark.slow
@pytest.mark.parametrize(("stop", "paid_twice"), [("SIGTERM", 0), ("SIGKILL", 2)])
def test_sigterm_loses_nothing_and_a_killed_run_blocks_nobody(service, tmp_path, stop, paid_twice):
    model, signalled = served(service), threading.Event()
    service.fault = lambda number, body: number <= 2 and signalled.wait(60) and time.sleep(0.2)
    process = subprocess.Popen([sys.executable, "-c", COLLECT, service.url, tmp_path / "completions"])
    wait_until(lambda: len(service.bodies) == 2)
    with ThreadPoolExecutor() as pool:
        second = pool.submit(collector(tmp_path).collect, model, numbered(6))
        process.send_signal(getattr(signal, stop))
        signalled.set()
        assert process.wait(60) == -getattr(signal, stop)
        assert [reply.text for reply in second.result(60)] == ["#### 2"] * 6
    assert len(service.bodies) == 6 + paid_twice


@pytest.mark.parametrize(("start", "distinct"), [(0, 8), (4, 12)])
def test_two_runs_on_one_folder_take_turns_and_pay_once(service, tmp_path, monkeypatch, start, distinct):
    monkeypatch.setattr("cotlab.models.locking.SILENT_WAIT_SECONDS", 0)
    model, told = served(service), io.StringIO()
    monkeypatch.setattr(sys, "stderr", told)
    service.fault = lambda number, body: wait_until(lambda: "Another run is writing" in told.getvalue())
    runs = [(collector(tmp_path), numbered(8, first)) for first in (0, start)]
    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(asking.collect, model, requests) for asking, requests in runs]
        assert [reply.text for each in replies for reply in each.result(60)] == ["#### 2"] * 16
    assert len(service.bodies) == len(lines(tmp_path)) == distinct
    assert [asking.usage.replies for asking, _ in runs] == [8, 8]


class Market:
    """Bills random prices, all within a factor of ten, and brings random faults and interruptions."""

    def __init__(self, service, folder, rng):
        self.service, self.folder, self.rng, self.lock = service, folder, rng, threading.Lock()
        self.prices, self.asked_again = [], []
        self.unit = 10 ** rng.uniform(-4, 1)
        self.stop_in = self.rises_at = None

    def __call__(self, number, body):
        with self.lock:
            if any(Request(**line["request"]).messages() == body["messages"] for line in self.stored):
                self.asked_again.append(body)
            self.stop_in -= 1
            if self.stop_in == 0 and self.rng.random() < 0.5:
                return 402, error()
            if self.stop_in == 0:
                os.kill(os.getpid(), signal.SIGINT)
            luck = self.rng.random()
            if luck < 0.15:
                return PASSING_FAULTS[self.rng.choice(["500", "429", "page", "error body"])]
            self.prices.append(self.unit * self.rng.uniform(1, 2) * (5 if len(self.prices) >= self.rises_at else 1))
            reply = chat(None) if luck < 0.35 else self.service.reply(body)
            reply["usage"]["cost"] = self.prices[-1]
            return 200, reply


@posix
@pytest.mark.filterwarnings("ignore::cotlab.CotlabWarning")
@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_the_bill_is_bounded_nothing_is_paid_twice_and_the_table_is_a_clean_runs(
    service, problems, tmp_path, seed, usual_ctrl_c
):
    rng = random.Random(seed)
    model = load_model("openrouter:a/b", base_url=service.url, concurrency=rng.choice([1, 3, 64]), attempts=3)
    clean = run(model, problems, ["MathError"], progress=False)
    service.fault = market = Market(service, tmp_path, rng)
    market.rises_at, limit, trials, stops = rng.randrange(30), 0, None, 0
    while trials is None or len(lines(tmp_path)) < 24:
        limit += market.unit * rng.uniform(0, 50 + 10 * stops)
        market.stop_in, market.stored = rng.randrange(1, 20 + 5 * stops), lines(tmp_path)
        stops += 1
        with suppress(LimitReached, ServiceError, KeyboardInterrupt):
            trials = run(model, problems, ["MathError"], out=tmp_path, max_cost=limit, progress=False)
        assert sum(market.prices) <= limit + max(market.prices, default=0)
        recorded = [line.get("cost", 0) for line in lines(tmp_path) + lines(tmp_path, "completions-billed")]
        assert sum(recorded) == pytest.approx(sum(market.prices))
    assert market.asked_again == [] and stops > 1
    pd.testing.assert_frame_equal(trials, clean)


def test_texts_that_one_pass_scores_count_once_against_the_limit(tmp_path):
    model = Scripted(lambda request: "")
    model.score = lambda requests, continuations: [-1.0] * len(requests)
    model.count_tokens = lambda request: len(request.prefill)
    requests = [Request("Count.", "x" * length) for length in range(400)]  # 80,200 tokens if each is read alone
    paying = collector(tmp_path, max_total_tokens=50_000)
    assert paying.score(model, requests, ["x"] * 400) == [-1.0] * 400
    assert 400 <= paying.usage.prompt_tokens <= 50_000
