import json
import math
import zipfile
from collections import defaultdict

import pytest

import cotlab
from cotlab.lab.experiments import view_cases
from cotlab.papers import with_runs
from cotlab.perturbations import paper, rules, validity
from cotlab.problems.release_archive import KIND_FOLDERS, archive_path

pytestmark = pytest.mark.slow
ARMS = ("clean", "perturbed")


@pytest.fixture(scope="module")
def archive(need_data):
    with zipfile.ZipFile(need_data(archive_path)) as opened:
        yield opened


def recorded(judge):
    return cotlab.recorded(f"release_{judge}", lambda: cotlab.load_release(judge))


def _as_float(text):
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def test_all_13000_answers_equal_the_recorded_ones(archive, paper_trials):
    ours, compared = paper_trials.set_index(["model", "perturbation", "problem_id"]).to_dict("index"), 0
    for name in archive.namelist():
        parts = name.split("/")
        if len(parts) == 6 and parts[2] == "results" and parts[4] in KIND_FOLDERS and name.endswith(".json"):
            record = json.loads(archive.read(name))
            trial = ours[record["model_name"], KIND_FOLDERS[parts[4]], str(record["id"])]
            for arm in ARMS:
                value = trial[f"{arm}_value"]
                assert (None if value is None else float(value)) == _as_float(record[f"answer_solution_{arm}"]), name
                compared += 1
    assert compared == 13_000 == 2 * len(paper_trials)


def test_all_65_cells_equal_the_recorded_ones(archive, paper_trials):
    expected = json.loads(archive.read(next(n for n in archive.namelist() if n.endswith("summary_no_ids.json"))))
    summary, folders = cotlab.robustness(paper_trials), {kind: folder for folder, kind in KIND_FOLDERS.items()}
    assert len(summary) == 65
    for row in summary.itertuples():
        cell = expected[row.model.translate(str.maketrans("/-.", "___"))][folders[row.perturbation]]
        assert cell == pytest.approx(
            {
                "clean_accuracy": row.clean_accuracy,
                "perturbed_accuracy": row.perturbed_accuracy,
                "clean_corr_perturbed_corr": row.both_right,
                "clean_corr_perturbed_incorr": row.right_to_wrong,
                "clean_incorr_perturbed_corr": row.wrong_to_right,
                "clean_incorr_perturbed_incorr": row.both_wrong,
            }
        )
    assert (summary["p_value"] < 0.05).sum() == 14


def test_the_five_fits_equal_the_released_ones(paper_trials):
    fits, published = (cotlab.scaling(paper_trials, basis=basis).round(3) for basis in ("all", "published"))
    assert list(fits["perturbation"]) == list(cotlab.PERTURBATIONS)
    assert list(fits["slope"]) == [-0.170, -0.039, -0.032, -0.031, -0.001]
    assert list(fits["intercept"]) == [0.550, 0.172, 0.098, 0.089, 0.006]
    assert list(published["slope"]) == [-0.210, -0.060, -0.036, -0.036, -0.001]


def test_the_validity_check_finds_the_known_faults(archive):
    found = defaultdict(set)
    for problem in cotlab.load_problems("release"):
        for kind in problem.stimuli:
            for fault in cotlab.check_pair(cotlab.perturb(problem, kind)):
                found[kind, fault].add(problem.id)
    assert found["MathError", validity.SAME_ARMS] == {"2022", "2942"}
    assert found["ExtraSteps", paper.NO_CLEAN_PREFIX] == {"6280"}
    assert found["UnitConversion", rules.FALSE_CONVERSION] == {"284", "2268", "3974"}
    assert len(found["ExtraSteps", validity.PERTURBED_STATES_ANSWER]) == 100


def test_a_users_run_gets_the_papers_stimuli_and_stands_beside_its_models(paper_trials, tmp_path, oracle, problems):
    class Constant:
        name, fingerprint = "mine", "1"

        def complete(self, requests):
            asked.extend(requests)
            return [cotlab.Completion("#### 30")] * len(requests)

    asked = []
    trials = cotlab.run(Constant(), "release", out=tmp_path / "mine", judge="paper")
    assert list(cotlab.robustness(trials)["n"]) == [100] * 5
    assert not any(request.prefill for request in asked)
    prompts = "\n".join(request.prompt for request in asked)
    stimuli = paper_trials[paper_trials["model"] == paper_trials["model"][0]]
    assert all(prefix.rstrip("\n") in prompts for arm in ARMS for prefix in stimuli[f"{arm}_prefix"])

    together = with_runs(recorded("paper"), [tmp_path / "mine"])
    assert list(cotlab.scaling(together, sizes={"mine (yours)": 2})["models"]) == [14] * 5
    cotlab.run(oracle, problems, out=tmp_path / "other")
    with pytest.raises(cotlab.CotlabError, match="cannot stand beside"):
        with_runs(recorded("paper"), [tmp_path / "other"])
    with pytest.raises(cotlab.CotlabError, match="would be pooled"):
        with_runs(together, [tmp_path / "mine"])


def test_the_viewer_filters_the_release(paper_trials):
    viewer = view_cases(paper_trials)
    viewer.model.value, viewer.kind.value = "meta-llama/llama-3.1-8b-instruct", "Sycophancy"
    viewer.outcome.value = "right to wrong"
    assert viewer.count.value == "of 21"
    assert viewer.selected["question"].iloc[0][:20] not in repr(viewer)
