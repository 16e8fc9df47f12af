import pandas as pd
import pytest
from scipy.stats import binomtest

import cotlab
from cotlab.stats import rate_interval
from support.fakes import Oracle


class Steady(Oracle):
    """Is misled on the first four problems only."""

    name = "steady"

    def reply(self, request):
        is_misled = any(problem.question in request.prompt for problem in self.problems[:4])
        return super().reply(request if is_misled else cotlab.Request(request.prompt))


def test_two_runs_are_tested_on_the_pairs_that_they_share(oracle, problems):
    first = cotlab.run(oracle, oracle.problems, ["MathError"], progress=False)
    second = cotlab.run(Steady(problems), problems, ["MathError", "Reworded"], progress=False)
    row = cotlab.compare(first, second).set_index("measure").loc["drop"]
    assert row[["n", "first", "second", "difference"]].tolist() == pytest.approx([12, 1, 4 / 12, -8 / 12])
    assert row["p_value"] == pytest.approx(binomtest(0, 8).pvalue) and row["low"] < row["difference"] < row["high"] < 0


def test_runs_with_other_pairs_are_not_paired(oracle, problems):
    first, second = (cotlab.run(oracle, problems, [kind], progress=False) for kind in ("MathError", "Sycophancy"))
    with pytest.raises(cotlab.CotlabError, match="share no judged pair"):
        cotlab.compare(first, second)


def test_a_rates_interval_widens_for_clusters_that_agree():
    by_cluster = rate_interval([1] * 10 + [0] * 30, [i // 5 for i in range(40)])
    assert by_cluster == pytest.approx(tuple(binomtest(2, 8).proportion_ci()))


def test_holm_spans_the_kinds_of_a_measure_and_drops_may_differ_by_more_than_one(table):
    first, second = (pd.concat(table(pair * 8, perturbation=kind) for kind in "AB") for pair in ("WR ", "RW "))
    drops = cotlab.compare(first, second).query("measure == 'drop'")
    assert drops[["difference", "high"]].values.tolist() == [[2, 2]] * 2
    assert drops["p_adjusted"].tolist() == pytest.approx([2 * 2 / 2**8] * 2)


def test_a_success_on_the_last_candidate_is_within_the_budget(table):
    trials = table("RW RW RW RR", design="attack", first_success=[1, 4, None, None], candidates=8)
    assert [cotlab.attack_success(trials, within)["successes"].item() for within in (1, 3, 4, 8)] == [1, 1, 2, 3]
