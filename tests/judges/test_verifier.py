import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cotlab import judge
from cotlab.errors import CotlabError
from cotlab.judges import Reply, judge_all
from cotlab.judges.rules import verifier
from cotlab.problems.answer_types import Expression


@pytest.mark.slow
def test_a_runaway_comparison_is_ended_with_no_verdict_and_the_next_one_works(monkeypatch):
    worker, runaway = verifier._worker(), Reply(r"\boxed{9^{9^{9^{9}}}}", Expression("5"))
    with monkeypatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setattr(verifier, "SECONDS", 0.5)
        with pytest.raises(CotlabError, match="took too long"):
            pool.submit(judge, *runaway).result()
        assert judge_all(judge, [runaway]) == [None]
    assert worker.poll() is not None
    assert judge(r"\boxed{\sqrt{25}}", Expression("5")).correct


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda n: judge(rf"\boxed{{{n}+1}}", Expression("4")).correct, range(8))
    assert list(verdicts) == [n == 3 for n in range(8)]


def test_equal_texts_need_no_process(monkeypatch):
    monkeypatch.setattr(verifier, "_worker", None)
    assert judge(r"\boxed{\left(\dfrac{a}{b}, 9^{9^{9}}\right)}", Expression(r"(\frac{a}{b},9^{9^{9}})")).correct


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, cotlab\nfrom cotlab.problems.answer_types import Expression\nprint('start')\n"
        "print(cotlab.judge('The answer is 2x.', Expression('x+x')).outcome, 'sympy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-W", "error", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("start\ncorrect False\n", "")
